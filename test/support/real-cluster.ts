import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, inject } from 'vitest';
import { IMAGES } from '../../scripts/lab/images.js';
import { SECOND_NODE, startKubernetes } from '../../scripts/lab/kubernetes.js';
import { Lab, until } from '../../scripts/lab/lab.js';
import { list } from '../../scripts/lab/objects.js';
import { RELEASE } from '../../scripts/lab/releases.js';
import { OUTSIDE_ZONE, repoPath } from './fixtures.js';

export const AGENTS = 'k8s-app=node-local-dns';
export const RESOLVERS = 'app.kubernetes.io/name=node-local-dns-resolver';
export const SYSTEM = ['-n', 'kube-system'];

/** Every name is new to the cache and must be fetched from cluster DNS, so the whole path is tested. */
export const POD_NAMES = { '10-$round-$high-$low.default.pod.cluster.local.': '10.$round.$high.$low' };

const PROBE = '/app/build/neardns-probe';

export const PATIENCE_MS = 180_000;
export const TIMEOUT = `--timeout=${PATIENCE_MS}ms`;

export const withNameserver = (nameserver) => ({
  dnsPolicy: 'None',
  dnsConfig: {
    nameservers: [nameserver],
    searches: ['default.svc.cluster.local', 'svc.cluster.local'],
    options: [{ name: 'ndots', value: '5' }],
  },
});

/** Makes a step that runs only the first time that a test needs it. */
export function once(step) {
  let done: Promise<unknown> | undefined;
  return () => {
    done ??= step();
    return done;
  };
}

/** A shell loop that looks these names up through glibc, with its usual retries, and logs each result beside the right one. */
const askingScript = (names) => `round=$1 count=0
until [ -e /lab/stop-$round ]; do
  count=$((count + 1)) high=$((count / 256)) low=$((count % 256)) now=$(busybox date +%T)
  ${Object.entries(names)
    .map(([name, address]) => `echo "${address} $(lookup-glibc ${name}) for ${name} at $now" >>/lab/lookups-$round`)
    .join('\n')}
  busybox usleep 200000
done`;

/** A real cluster that lives as long as the present file or group of tests, and the ways to work on it. */
export function realCluster(options) {
  const lab = new Lab();
  const cluster = {};
  const kubectl = (...args) => cluster.kubectl(args);
  const apply = (objects) => cluster.kubectl(['apply', '-f', '-'], JSON.stringify(list(objects)));
  const tryHelm = (...args) =>
    cluster.node.attempt(['helm', '--kubeconfig', cluster.kubeconfig, ...args], { env: { HOME: lab.root } });
  async function helm(...args) {
    const { status, stdout, output } = await tryHelm(...args);
    expect(status, output).toBe(0);
    return stdout;
  }
  const rolledOut = (what, namespace = SYSTEM) => kubectl(...namespace, 'rollout', 'status', what, TIMEOUT);
  const exec = (pod, ...command) => kubectl('exec', pod, '--', ...command);
  const inAgent = (...command) => cluster.tryKubectl([...SYSTEM, 'exec', 'daemonset/node-local-dns', '--', ...command]);
  const pods = async (selector) => JSON.parse(await kubectl('get', 'pods', '-A', '-l', selector, '-o', 'json')).items;
  const scrape = async (address) => (await cluster.network.call('client.ts', 'get', `http://${address}/metrics`)).body;

  const agentStatus = async () => JSON.parse((await inAgent('neardns', 'status', '--json')).stdout);
  // A check through kubectl costs up to half a second of CPU, which the cluster needs more.
  const eventually = (what, check) => until(what, check, PATIENCE_MS, 1500);
  const fallsBackTo = (address) =>
    eventually(`a fallback at ${address}`, async () =>
      (await agentStatus()).host.listeners.some(({ fallbacks }) =>
        fallbacks.some((each) => each.address === `${address}:53` && each.selfTest === 'ok'),
      ),
    );

  const agentServes = () => eventually('the agent', async () => (await inAgent(PROBE)).status === 0);

  async function settled(workload, selector, count) {
    await rolledOut(workload);
    await eventually(`only the new pods of ${workload}`, async () => (await pods(selector)).length === count);
  }

  function clientSpec(spec) {
    const container = { name: 'client', image: IMAGES.client, volumeMounts: [{ name: 'lab', mountPath: '/lab' }] };
    return {
      terminationGracePeriodSeconds: 0,
      containers: [container],
      volumes: [{ name: 'lab', hostPath: { path: lab.root } }],
      ...spec,
    };
  }

  async function startPods(specs) {
    const items = Object.entries(specs).map(([name, spec]) => ({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name },
      spec: clientSpec(spec),
    }));
    await apply(items);
    await kubectl('wait', '--for=condition=Ready', TIMEOUT, ...Object.keys(specs).map((name) => `pod/${name}`));
  }

  let rounds = 0;

  /**
   * The pod looks up names for as long as the action takes, and every lookup must give the right address. `names` maps
   * each name to its address. Both may hold $round, $high and $low, which make each lookup a new name.
   */
  async function keepAsking(pod, names, action) {
    const round = ++rounds;
    const log = lab.file(`lookups-${round}`, '');
    const lookups = () => readFileSync(log, 'utf8').split('\n').slice(0, -1);
    const someMore = () => {
      const count = lookups().length;
      return until('more lookups', () => lookups().length > count + 10, PATIENCE_MS);
    };
    const asking = exec(pod, 'busybox', 'sh', '-c', askingScript(names), 'sh', round);
    try {
      await someMore();
      await action(someMore);
      await someMore();
    } finally {
      lab.file(`stop-${round}`, '');
      await asking;
    }
    // The test goes on after a wrong lookup, so that it leaves the cluster as the next test needs it.
    expect.soft(lookups().filter((line) => !/^(\S+) \1 /.test(line))).toEqual([]);
  }

  /** Kills the container of one pod, and waits until kubelet has started it again. */
  async function killContainerOf(selector) {
    const [{ spec, status }] = await pods(selector);
    const id = status.containerStatuses[0].containerID.split('/').pop();
    const { node } = cluster.nodes[spec.nodeName === SECOND_NODE ? 1 : 0];
    await node.run(['ctr', '-n', 'k8s.io', 'tasks', 'kill', '-s', 'SIGKILL', id]);
    const hasRestarted = (pod) =>
      pod.status.containerStatuses[0].restartCount > status.containerStatuses[0].restartCount;
    await eventually('the container to restart', async () => (await pods(selector)).some(hasRestarted));
  }

  /** Annotating a pod makes kubelet refresh its ConfigMap volumes at once. */
  const refreshVolumes = (selector, namespace = SYSTEM) =>
    kubectl(...namespace, 'annotate', 'pods', '-l', selector, '--overwrite', `edited=${Date.now()}`);

  async function editConfig(edit) {
    const config = JSON.parse(readFileSync(repoPath('manifests/base/agent/localdnsconfig.json'), 'utf8'));
    edit(config);
    await kubectl(
      ...SYSTEM,
      'patch',
      'configmap',
      'node-local-dns-config',
      '-p',
      JSON.stringify({ data: { 'localdnsconfig.json': JSON.stringify(config) } }),
    );
    await refreshVolumes(AGENTS);
  }

  /** Reads the teardown's log as the docs say to, once the agent has gone. */
  async function podsToRecycle(namespace = SYSTEM) {
    const lastLine = ['logs', '-l', 'k8s-app=node-local-dns-teardown', '-c', 'teardown', '--tail=1'];
    const [, names] = await eventually('the list of pods', async () =>
      /must be recycled: (\S+(?:, \S+)*)\.$/.exec(await kubectl(...namespace, ...lastLine)),
    );
    return names.split(', ');
  }

  async function nodeIsClean(teardown = 'node-local-dns-teardown', namespace = SYSTEM) {
    await rolledOut(`daemonset/${teardown}`, namespace);
    expect(await cluster.node.run(['ip', 'address'])).not.toMatch(/nodelocaldns|169\.254/);
    expect(await cluster.node.run(['nft', 'list', 'tables'])).not.toContain('neardns');
    expect(await cluster.node.run(['iptables', '-S'])).not.toContain('NodeLocal');
    expect(await cluster.node.run(['ls', '-A', '/var/lib/neardns'])).toBe('');
  }

  /** Returns a directory with a release's manifests. The tag that they name is given to today's image. */
  async function releasedManifests(commit = RELEASE) {
    const directory = lab.directory();
    const archive = `${directory}/release.tar`;
    await lab.run(['git', '-C', repoPath('.'), 'archive', '--output', archive, commit, 'manifests', 'package.json']);
    await lab.run(['tar', '-C', directory, '-xf', archive]);
    const { version } = JSON.parse(readFileSync(`${directory}/package.json`, 'utf8'));
    const released = IMAGES.neardns.replace(/[^:]+$/, version);
    for (const { node } of cluster.nodes)
      await node.run(['ctr', '-n', 'k8s.io', 'images', 'tag', '--force', IMAGES.neardns, released]);
    return `${directory}/manifests`;
  }

  beforeAll(async () => {
    Object.assign(
      cluster,
      await startKubernetes(lab, { archives: inject('archives'), outsideZone: OUTSIDE_ZONE, ...options }),
    );
  });
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    const logs = (await pods('')).flatMap(({ metadata: { namespace, name } }) =>
      namespace === 'default'
        ? []
        : [['logs', '-n', namespace, name, '--all-containers', '--timestamps', '--prefix', '--tail=40']],
    );
    const warnings = ['get', 'events', '-A', '--field-selector=type=Warning'];
    for (const args of [['get', 'pods', '-A', '-o', 'wide'], warnings, ...logs])
      console.error((await cluster.tryKubectl(args)).output);
  });
  afterAll(() => lab.close());

  return {
    lab,
    cluster,
    kubectl,
    apply,
    helm,
    tryHelm,
    rolledOut,
    exec,
    inAgent,
    pods,
    scrape,
    agentStatus,
    eventually,
    fallsBackTo,
    agentServes,
    settled,
    clientSpec,
    startPods,
    refreshVolumes,
    editConfig,
    podsToRecycle,
    nodeIsClean,
    releasedManifests,
    killContainerOf,
    keepAsking,
  };
}
