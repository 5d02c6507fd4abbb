import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { SECOND_NODE } from '../../scripts/lab/kubernetes.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { externalName, namespace, service } from '../../scripts/lab/objects.js';
import { OUTSIDE_ZONE } from '../support/fixtures.js';
import { CHART } from '../support/helm.js';
import { clusterWithCorefile, STUB } from '../support/installations.js';
import { AGENTS, once, RESOLVERS, SYSTEM, TIMEOUT, withNameserver } from '../support/real-cluster.js';

// A careful operator's steps on two nodes, whose pods all name kube-dns. The commands run on a third host.

const outsideZone = `${OUTSIDE_ZONE}*.shop.example. 60 IN A 192.0.2.80\n`;
const scene = clusterWithCorefile({ proxyMode: 'nftables', secondNode: true, outsideZone });
const { lab, cluster, kubectl, helm, tryHelm, rolledOut, pods, eventually, keepAsking } = scene;

const FIRST_NODE = 'lab-node';
const WRONG = '192.0.2.99';
/** No cache holds these names. One goes to CoreDNS, and the other to the node's servers. */
const NAMES = { 'n$round-$count.corp.example.': '10.1.0.5', 'n$round-$count.shop.example.': '192.0.2.80' };
const UPGRADE = ['upgrade', 'neardns', CHART, ...SYSTEM, '--reuse-values'];
const setJson = (key, value) => ['--set-json', `${key}=${JSON.stringify(value)}`];

const neardns = (...args) =>
  cluster.laptop.neardns([...args, '--request-timeout=120s'], {
    env: { KUBECONFIG: cluster.laptop.kubeconfig, HOME: lab.root },
  });
async function json(...args) {
  const { stdout, stderr } = await neardns(...args, '--json');
  expect(stdout, stderr).not.toBe('');
  return JSON.parse(stdout);
}
const onBothNodes = (action) => keepAsking('first', NAMES, () => keepAsking('second', NAMES, action));
const everyNodeServes = () => eventually('both agents', async () => (await json('status', '-A')).counts.serving === 2);

/** A busy machine may stall an agent, which then holds no lease and is not compared. */
const comparedOn = (nodes, ...flags) =>
  eventually('a comparison of every path', async () => {
    const report = await json('compare', ...flags);
    if (report.comparisons.filter(({ paths }) => paths[0].kind === 'agent').length === nodes) return report;
    throw new Error(JSON.stringify(report));
  });

const switchOver = once(async () => {
  await helm(...UPGRADE, '--set', 'agent.holdKubeDnsIP=true');
  await rolledOut('daemonset/node-local-dns');
  await scene.settled('deployment/node-local-dns-resolver', RESOLVERS, 2);
  await Promise.all(['first', 'second'].map((pod) => scene.agentAnswers(pod)));
});

beforeAll(async () => {
  await scene.apply([service('default/hello', '10.96.7.7'), externalName('default/registry', 'ghcr.io')]);
  await kubectl(...SYSTEM, 'create', 'configmap', 'lists', '--from-literal=bad.txt=0.0.0.0 evil.shop.example');
  const on = (nodeName) => ({ ...withNameserver(ADDRESS.kubeDns), nodeName });
  await Promise.all([
    scene.startPods({ first: on(FIRST_NODE), second: on(SECOND_NODE) }),
    helm('install', 'neardns', CHART, ...SYSTEM, '--set', 'agent.filterLists.configMap.name=lists'),
  ]);
  await rolledOut('deployment/node-local-dns-resolver');
  await rolledOut('daemonset/node-local-dns');
  await everyNodeServes();
});

test('a clean install gives the answers of CoreDNS by both paths, and the switch then fails no lookup', async () => {
  const report = await comparedOn(2, '--all-nodes');
  expect(report).toMatchObject({ same: true, failures: [] });
  expect(report.comparisons[0]).toMatchObject({
    paths: [{ kind: 'agent' }, { kind: 'fallback' }],
    questions: { corefile: expect.any(Number), records: expect.any(Number) },
    unanswered: 0,
    savings: [{ names: 'outside' }, { names: 'services', queriesLeaving: { repeat: 0 } }],
  });
  const log = (await helm('test', 'neardns', ...SYSTEM, '--logs')).replace(/\s+/g, ' ');
  expect(log).toMatch(/from the Corefile, .* on the cluster's records.*No differences/s);
  expect(log).not.toContain("the cluster's Services");

  await onBothNodes(switchOver);
  expect(await comparedOn(1)).toMatchObject({ same: true });
});

test('a wrong forwardTo fails the upgrade; pushed to every node by hand, it fails no lookup', async () => {
  await switchOver();
  await onBothNodes(async (someMore) => {
    const refused = await tryHelm(...UPGRADE, ...setJson('agent.zones', { '.': { forwardTo: [WRONG] } }));
    expect([refused.status, refused.output]).toEqual([1, expect.stringContaining('give no answer where the present')]);

    await scene.editConfig((config) => Object.assign(config.kubeDNSOverrides, { '.': { forwardTo: [WRONG] } }));
    await scene.refreshVolumes(RESOLVERS);
    const waited = await neardns('status', '-A', '--wait');
    expect([waited.status, waited.stdout]).toEqual([1, expect.stringContaining(WRONG)]);
    const haveRefused = async () => {
      const { nodes, resolvers } = await json('status', '-A');
      return [...nodes, ...resolvers].every(({ uptake }) => uptake === 'refused');
    };
    await eventually('every pod to refuse', haveRefused);
    await scene.killContainerOf(AGENTS);
    await eventually('the restarted agent to refuse', haveRefused);
    await someMore();

    await scene.editConfig(() => {});
    await scene.refreshVolumes(RESOLVERS);
    expect((await json('status', '-A', '--wait')).wait).toBe('served');
  });
});

test('a canary pool serves a new zone that the other node never does, and moving a node fails no lookup', async () => {
  const canary = { nodeSelector: { dns: 'canary' }, zones: { 'later.example': { forwardTo: [STUB] } } };
  const agentsAre = (pool) =>
    eventually('one agent on each node', async () => {
      const found = (await pods(AGENTS)).map(({ spec, metadata }) => [spec.nodeName, metadata.labels['neardns-pool']]);
      expect(found.sort()).toEqual([
        [FIRST_NODE, undefined],
        [SECOND_NODE, pool],
      ]);
      return (await json('status', '-A')).counts.serving === 2;
    });
  const lookUp = async () =>
    (await cluster.tryKubectl(['exec', 'second', '--', 'lookup-glibc', 'db.later.example.'])).stdout.trim();

  await switchOver();
  await keepAsking('first', { ...NAMES, 'db.later.example.': 'error:' }, () =>
    keepAsking('second', NAMES, async () => {
      // The pool has no node yet, and the upgrade must not wait for one. The edit by hand has to be overruled.
      await helm(...UPGRADE, ...setJson('agent.pools', { canary }), '--force-conflicts');
      await kubectl('label', 'node', SECOND_NODE, 'dns=canary');
      await rolledOut('daemonset/node-local-dns');
      await agentsAre('canary');
      await eventually('the new zone', async () => (await lookUp()) === '10.1.0.5');
      expect(await json('status', '-A')).toMatchObject({
        pools: [{ name: 'canary', nodes: [SECOND_NODE] }],
        withoutAgent: [],
      });

      const { same, comparisons } = await comparedOn(2, '--settle', '1s');
      expect([same, comparisons.map(({ pool, differences }) => [pool, differences])]).toEqual([
        false,
        [
          [undefined, []],
          ['canary', [expect.objectContaining({ code: 'route', line: expect.stringContaining('/canary/') })]],
        ],
      ]);

      const refused = await tryHelm(
        ...UPGRADE,
        ...setJson('agent.pools', { canary: { ...canary, zones: { '.': { forwardTo: [WRONG] } } } }),
      );
      expect([refused.status, refused.output]).toEqual([1, expect.stringContaining('pool-canary-check')]);

      await kubectl('label', 'node', SECOND_NODE, 'dns-');
      await agentsAre(undefined);
      expect(await lookUp()).toContain('error:');
    }),
  );
});

/** Counts the queries that reach any outside server for names whose first label is `leak`, or `seen`. */
const LEAK_COUNTERS = `table ip leaks {
  chain input {
    type filter hook input priority 0
    ip daddr != { ${ADDRESS.outside}, ${STUB} } return
    udp dport 53 @th,160,40 0x046c65616b counter
    udp dport 53 @th,160,40 0x047365656e counter
  }
}`;
const LEAKING = `while true; do
  count=$((count + 1))
  for name in leak.n$count.shop.example. leak.n$count.corp.example. hello.default ok.shop.example.; do
    (echo "$name $(lookup-glibc $name)" >>/lab/$HOSTNAME) &
  done
  busybox usleep 500000
done`;

// This test comes last, because it ends with the uninstall.
test('a sandboxed pod leaks no name through a kill, a freeze and a rollout, and an uninstall must lift its filter', async () => {
  const filters = [
    { name: 'malware', denyFiles: ['/etc/neardns/lists/bad.txt'] },
    { name: 'sandboxes', namespaces: ['sandbox-*'], allow: ['ok.shop.example'], seeNamespaces: [] },
  ];
  await switchOver();
  await Promise.all([scene.apply([namespace('sandbox-1')]), cluster.network.nft(LEAK_COUNTERS)]);
  await helm(...UPGRADE, ...setJson('agent.filters', filters), '--force-conflicts');
  await Promise.all([AGENTS, RESOLVERS].map((selector) => scene.refreshVolumes(selector)));
  expect((await json('status', '-A', '--wait')).wait).toBe('served');

  const { nodeName } = (await pods(AGENTS))[0].spec;
  const [neighbour, { node }] = nodeName === FIRST_NODE ? ['first', cluster.nodes[0]] : ['second', cluster.nodes[1]];
  const lookupsOf = (name) => readFileSync(`${lab.root}/${name}`, 'utf8');
  async function startSandbox(name) {
    lab.file(name, '');
    const spec = scene.clientSpec({ ...withNameserver(ADDRESS.kubeDns), nodeName });
    spec.containers[0].command = ['busybox', 'sh', '-c', LEAKING];
    await scene.apply([{ apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'sandbox-1', name }, spec }]);
    await kubectl('-n', 'sandbox-1', 'wait', '--for=condition=Ready', TIMEOUT, `pod/${name}`);
  }
  function resolvesAgain(name, line = 'ok.shop.example. 192.0.2.80') {
    const { length } = lookupsOf(name);
    return eventually(`${line} in ${name}`, () => lookupsOf(name).includes(line, length));
  }
  async function signalAgent(signal) {
    const { status } = (await pods(AGENTS)).find(({ spec }) => spec.nodeName === nodeName);
    await node.run([
      'ctr',
      '-n',
      'k8s.io',
      'tasks',
      'kill',
      '-s',
      signal,
      status.containerStatuses[0].containerID.split('/').pop(),
    ]);
  }

  await keepAsking(
    neighbour,
    { 'seen.n$count.shop.example.': '192.0.2.80', 'seen.evil.shop.example.': 'error:' },
    async (someMore) => {
      await startSandbox('job');
      await resolvesAgain('job');
      await scene.killContainerOf(AGENTS);
      await resolvesAgain('job');
      await signalAgent('SIGSTOP');
      await Promise.all([startSandbox('unseen'), someMore()]);
      await signalAgent('SIGCONT');
      await resolvesAgain('unseen');
      await kubectl(...SYSTEM, 'rollout', 'restart', 'daemonset/node-local-dns');
      await rolledOut('daemonset/node-local-dns');
      await resolvesAgain('job');
    },
  );
  // The node's nft is older than the image's.
  expect(await node.run(['nft', 'list', 'table', 'inet', 'neardns'])).toMatch(/open_pods4 \{[^}]*elements/);
  const counts = (await cluster.network.run(['nft', 'list', 'table', 'ip', 'leaks'])).match(/packets \d+/g);
  expect(counts).toEqual(['packets 0', expect.stringMatching(/packets [1-9]/)]);
  expect(lookupsOf('job') + lookupsOf('unseen')).not.toMatch(/^(leak|hello)\S+ \d/m);

  const [explained, history] = await Promise.all([
    json('explain', 'hello.default', '--pod', 'sandbox-1/job'),
    json('history', '-A', '--namespace', 'sandbox-1'),
  ]);
  expect(explained.findings[0].message).toMatch(
    /hello\.default\.svc.* by the filter sandboxes: .*localdnsconfig\.json:\d+/,
  );
  expect(history.lookups).toContainEqual(
    expect.objectContaining({ kind: 'blocked', pod: 'job', filters: ['sandboxes'] }),
  );

  expect((await tryHelm(...UPGRADE, '--set', 'enabled=false')).output).toContain('first upgrade with teardown=true');
  const refused = await tryHelm('uninstall', 'neardns', ...SYSTEM);
  expect([refused.status, refused.output]).toEqual([1, expect.stringContaining('Nothing was removed')]);
  for (const [, command] of refused.output.matchAll(/'helm ([^']+)'/g))
    await helm(...command.replace('CHART', CHART).split(' '));
  await resolvesAgain('job', 'hello.default 10.96.7.7');
  await helm('uninstall', 'neardns', ...SYSTEM);
});
