import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { SECOND_NODE } from '../../scripts/lab/kubernetes.js';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { service } from '../../scripts/lab/objects.js';
import { BIN } from '../../scripts/setup.mjs';
import { fixture, repoPath } from '../support/fixtures.js';
import { objectsOf } from '../support/helm.js';
import { AGENTS, PATIENCE_MS, RESOLVERS, realCluster, SYSTEM, TIMEOUT } from '../support/real-cluster.js';

// Every command here runs on a third host, which has a kubeconfig and nothing else.
const { lab, cluster, kubectl, apply, pods, rolledOut, clientSpec, editConfig, refreshVolumes, eventually } =
  realCluster({
    proxyMode: 'nftables',
    secondNode: true,
  });
const plugins = lab.linkCommands();
const environment = () => ({
  env: { KUBECONFIG: cluster.laptop.kubeconfig, HOME: lab.root, PATH: `${plugins}:${process.env.PATH}` },
});
const neardns = (...args) =>
  cluster.laptop.attempt(['kubectl', 'neardns', ...args, '--request-timeout=120s'], environment());
const json = async (...args) => {
  const { stdout, stderr } = await neardns(...args, '--json');
  expect(stdout, stderr).not.toBe('');
  return JSON.parse(stdout);
};
let crawler = '';
const inCrawler = (...command) => kubectl('-n', 'shop', 'exec', crawler, '--', ...command);

/** Returns the flags that make a command run as the default ServiceAccount of a namespace. */
async function asAccountOf(namespace) {
  const config = JSON.parse(readFileSync(cluster.laptop.kubeconfig, 'utf8'));
  config.users.push({ name: 'on-call', user: { token: await kubectl('-n', namespace, 'create', 'token', 'default') } });
  config.contexts.push({ name: 'on-call', context: { cluster: 'lab', user: 'on-call' } });
  return ['--kubeconfig', lab.file(`on-call-${namespace}`, config), '--context', 'on-call'];
}

beforeAll(async () => {
  // With this Corefile every name takes a shortcut, so no CoreDNS has to run.
  const stock = objectsOf(readFileSync(fixture('stock/coredns.yaml'), 'utf8'));
  await apply([stock['ConfigMap coredns']]);
  await kubectl('apply', '-k', repoPath('manifests/base/resolver'));
  await kubectl('apply', '-k', repoPath('manifests'));
  const labels = { app: 'crawler' };
  await apply([
    ...['shop', 'bank'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    service('bank/ledger', '10.96.7.7'),
    service('shop/cart', { clusterIP: '10.96.7.8', selector: { app: 'cart' } }),
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace: 'shop', name: 'crawler' },
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: clientSpec({ nodeName: SECOND_NODE }) },
      },
    },
  ]);
  await rolledOut('deployment/node-local-dns-resolver');
  await rolledOut('daemonset/node-local-dns');
  await kubectl('-n', 'shop', 'rollout', 'status', 'deployment/crawler', TIMEOUT);
  crawler = await kubectl('-n', 'shop', 'get', 'pods', '-o', 'jsonpath={.items[0].metadata.name}');
  await eventually(
    'cluster DNS on the second node',
    async () => (await inCrawler('lookup-glibc', 'cart')) === '10.96.7.8',
  );
});

test('top finds a flooding pod on the second node by name, and tail and flush follow it up', async () => {
  lab.file('flood', 'xxxxxxxx.crawl.example 1 un\n');
  const flood = ['load', '169.254.10.11', 53, '/lab/flood', 'count=600', 'rate=600', 'seconds=120', 'exact=0'];
  const restarts = async () => (await pods(AGENTS)).map(({ status }) => status.containerStatuses[0].restartCount);
  const restartsBefore = await restarts();
  let sent = 0;
  // On a busy machine the agent may stall, so that the flood takes the fallback or `top` finds the agent frozen.
  const top = await eventually('top to show the flood', async () => {
    sent += JSON.parse(await inCrawler(...flood)).sent;
    const report = await json('top');
    if (report.failures.length === 0 && report.names[0]?.group) return report;
    throw new Error(JSON.stringify(report));
  });
  expect(top.clients[0]).toMatchObject({
    node: SECOND_NODE,
    pod: { namespace: 'shop', name: crawler, uid: expect.any(String), workload: 'Deployment/crawler' },
  });
  expect(top.names[0].key).toBe('*.crawl.example.');
  expect(top.names[0].count).toBeLessThanOrEqual(sent);
  expect(await restarts()).toEqual(restartsBefore);

  const tail = cluster.laptop.start(
    [process.execPath, BIN, 'tail', '--pod', `shop/${crawler}`, '--request-timeout=120s'],
    environment(),
  );
  await tail.waitFor(/from 1 agent/, PATIENCE_MS);
  const isShown = (type) => tail.output.includes(`${SECOND_NODE} shop/${crawler} udp ${type} ghcr.io. NOERROR`);
  await eventually('tail to show a lookup', async () => {
    await inCrawler('lookup-glibc', 'ghcr.io.');
    return ['A', 'AAAA'].every(isShown);
  });
  // The relay is the native probe, because Node would count against the agent's memory limit.
  const relay = '/app/build/neardns-probe --send {"command":"tail"';
  const tailsOnNode = async () => (await cluster.nodes[1].node.run(['ps', '-eww', '-o', 'args'])).includes(relay);
  expect(await tailsOnNode()).toBe(true);
  await tail.stop('SIGKILL');
  await until('the remote tail to end', async () => !(await tailsOnNode()), PATIENCE_MS, 300);
  expect((await json('flush', '--all-nodes', 'ghcr.io')).nodes).toMatchObject([
    { removed: 0 },
    { node: SECOND_NODE, removed: 2 },
  ]);
});

test("explain gives a live pod's failing lookup and its reason in one report", async () => {
  // The client's image has no cat, through which the pod's own resolv.conf is read.
  await inCrawler('busybox', 'ln', '-s', 'busybox', '/bin/cat');
  const report = await json('explain', 'ledger', '--pod', `shop/${crawler}`);
  expect(report).toMatchObject({
    node: SECOND_NODE,
    resolved: false,
    unchecked: [],
    findings: [{ code: 'other-namespace' }],
  });
  expect(report.steps[0]).toMatchObject({
    name: 'ledger.shop.svc.cluster.local.',
    result: 'NXDOMAIN',
    listener: '169.254.10.11:53',
  });
  expect(await neardns('explain', 'cart', '--pod', `shop/${crawler}`)).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/10\.96\.7\.8[\s\S]*resolves, but it has no ready endpoint/),
  });
});

test('status sees one node refuse a configuration that the other takes, and waits for the mended one', async () => {
  // Only the first node runs etcd, which holds this port.
  const forward = `forward . ${ADDRESS.outside}`;
  const corefile = `. {\n  ${forward}\n}\ncorp.example:2379 {\n  bind 127.0.0.1\n  ${forward}\n}\n`;
  const patch = JSON.stringify({ data: { 'localdnsconfig.json': corefile } });
  await kubectl(...SYSTEM, 'patch', 'configmap', 'node-local-dns-config', '-p', patch);
  await Promise.all([AGENTS, RESOLVERS].map((selector) => refreshVolumes(selector)));
  // The resolver takes the agents' zones only from JSON, so it refuses this file too.
  await eventually('every pod to read the file', async () => {
    const { nodes, resolvers } = await json('status');
    return [...nodes, ...resolvers].map(({ uptake }) => uptake).join() === 'refused,served,refused,refused';
  });
  const { status, stdout } = await neardns('status', '--wait');
  expect(stdout).toMatch(/^2 nodes: 2 serving[\s\S]*1 of 2 REFUSED its file: lab-node\n/);
  expect(stdout).toContain('  lab-node: refused the configuration, because cannot listen on 127.0.0.1:2379');
  expect([status, stdout]).toEqual([1, expect.stringMatching(/was refused by lab-node, \S+-resolver-/)]);

  await editConfig(() => {});
  await refreshVolumes(RESOLVERS);
  const validated = await lab.neardns(['validate', '--json', repoPath('manifests/base/agent/localdnsconfig.json')]);
  expect(await json('status', '--wait')).toMatchObject({
    wait: 'served',
    configurations: [{ hash: JSON.parse(validated.stdout).hash, nodes: ['lab-node', SECOND_NODE] }],
  });
});

test('the rights that the docs list are enough, and a missing one is named', async () => {
  const docs = readFileSync(repoPath('docs/recipes.md'), 'utf8');
  await cluster.kubectl(
    ['apply', '-f', '-'],
    /```yaml\n(apiVersion[^`]*)```/.exec(docs)[1].replaceAll('YOUR-USER', 'system:serviceaccount:shop:default'),
  );
  const asOnCall = await asAccountOf('shop');
  await eventually('the rights', async () => (await json('status', ...asOnCall)).counts.unknown === 0);
  expect((await json('status', ...asOnCall)).unchecked).toEqual([]);
  expect(JSON.stringify(await json('doctor', '--only', 'cluster', ...asOnCall))).not.toContain('lacks the right');
  await kubectl(...SYSTEM, 'delete', 'rolebinding', 'neardns-operator');
  await eventually('the refusal', async () =>
    (await neardns('status', ...asOnCall)).stdout.includes(
      'lacks the right to "get" the resource "pods/exec" in the namespace "kube-system"',
    ),
  );
});

test('with only the role view, history finds the failed lookup of a finished Job after its agent was replaced', async () => {
  await kubectl('create', 'clusterrolebinding', 'on-call', '--clusterrole=view', '--serviceaccount=bank:default');
  const asViewer = await asAccountOf('bank');
  const resolves = () => inCrawler('lookup-glibc', 'ledger.bank').then((address) => address === '10.96.7.7');
  await eventually('the Service', resolves);
  await kubectl('-n', 'bank', 'delete', 'service', 'ledger');
  await eventually('the denial', async () => !(await resolves().catch(() => false)));
  const spec = clientSpec({ nodeName: SECOND_NODE, restartPolicy: 'Never' });
  // On a busy machine the agent may stall for one lookup, so the Job makes several.
  spec.containers[0].command = [
    'busybox',
    'sh',
    '-c',
    'for try in 1 2 3; do lookup-glibc ledger; busybox sleep 1; done',
  ];
  await apply([
    {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace: 'bank', name: 'report' },
      spec: { template: { spec } },
    },
  ]);
  await kubectl('-n', 'bank', 'wait', '--for=condition=Complete', 'job/report', TIMEOUT);
  await kubectl(...SYSTEM, 'delete', 'pods', '-l', AGENTS, `--field-selector=spec.nodeName=${SECOND_NODE}`);
  await rolledOut('daemonset/node-local-dns');

  const history = await eventually('the end of failing open', async () => {
    const report = await json('history', '-n', 'bank', ...asViewer);
    return report.events.some(({ detail, until }) => detail === 'the agent was stopped' && until) && report;
  });
  expect(history.nodes).toMatchObject(Array(2).fill({ failure: { kind: 'forbidden' } }));
  const denied = history.lookups.filter(({ kind }) => kind === 'denied');
  expect(denied[0]).toMatchObject({
    name: 'ledger.bank.svc.cluster.local.',
    node: SECOND_NODE,
    pod: expect.stringMatching(/^report-/),
    workload: 'Job/report',
  });
  expect(denied.filter(({ name }) => name !== denied[0].name)).toEqual([]);
  const { stdout } = await neardns('status', ...asViewer);
  expect(stdout).toMatch(/^2 nodes: \d serving[\s\S]*Resolvers +2 of 2[\s\S]*Read from logs, as last written: /);
});
