import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { sumOf } from '../../scripts/lab/client.js';
import { IMAGES } from '../../scripts/lab/images.js';
import { SECOND_NODE } from '../../scripts/lab/kubernetes.js';
import { until } from '../../scripts/lab/lab.js';
import { service } from '../../scripts/lab/objects.js';
import { RELEASES } from '../../scripts/lab/releases.js';
import { untimedReport } from '../support/doctor.js';
import { fixture, repoPath } from '../support/fixtures.js';
import { CHART } from '../support/helm.js';
import { paste } from '../support/paste.js';
import {
  AGENTS,
  once,
  PATIENCE_MS,
  POD_NAMES,
  RESOLVERS,
  realCluster,
  SYSTEM,
  TIMEOUT,
  withNameserver,
} from '../support/real-cluster.js';

// The tests follow one cluster's life under Helm, from NodeLocal DNSCache to neardns and out again. Each begins by
// asking for the installation that it needs, so it also passes alone. The other files here have the overlays.

const scene = realCluster({ proxyMode: 'iptables', secondNode: true });
const { cluster, kubectl, helm, tryHelm, rolledOut, exec, inAgent, pods, scrape, settled, startPods } = scene;
const { agentStatus, eventually, fallsBackTo, agentServes } = scene;

const expectAnswersThroughout = (pod, action) => scene.keepAsking(pod, POD_NAMES, action);
const uidsOf = async (selector) => (await pods(selector)).map(({ metadata }) => metadata.uid);
const allSettled = () =>
  Promise.all([
    settled('daemonset/node-local-dns', AGENTS, 1),
    settled('deployment/node-local-dns-resolver', RESOLVERS, 2),
  ]);

async function clusterFindings() {
  const flags = ['--only', 'cluster', '--kubeconfig', cluster.kubeconfig, '--json'];
  return JSON.parse((await cluster.network.neardns(['doctor', ...flags])).stdout).findings;
}

const INSTALL = ['install', 'neardns', CHART, ...SYSTEM, '-f', repoPath('manifests/overlays/nodelocaldns/values.yaml')];
const UPGRADE = ['upgrade', 'neardns', CHART, ...SYSTEM, '--reuse-values'];

const installStockCache = once(async () => {
  await kubectl('apply', '-f', fixture('stock/node-local-dns.yaml'));
  await agentServes();
  for (const pod of ['on-kube-dns', 'on-old-cache']) {
    const lookup = () => exec(pod, 'lookup-glibc', 'hello', 'edge.example.net');
    await eventually('kube-proxy', async () => (await lookup()) === '10.96.7.7\n203.0.113.80');
  }
});

const OLD_CACHE = fixture('stock/node-cache-imitation.yaml');

/** Only the imitation of NodeLocal DNSCache knows this name. */
const oldCacheAnswers = () =>
  Promise.all(
    ['on-kube-dns', 'on-old-cache'].map((pod) =>
      eventually('the old cache', () => exec(pod, 'lookup-glibc', 'old-cache.example.')),
    ),
  );

const installChart = once(async () => {
  await helm(...INSTALL, '-f', repoPath('manifests/overlays/nodelocaldns/handover.yaml'));
  await allSettled();
  await helm('upgrade', ...INSTALL.slice(1));
  await scene.refreshVolumes(AGENTS);
  await eventually('the mode Required', async () => (await agentStatus()).configuration.mode === 'Required');
});

beforeAll(async () => {
  // The second node poses as one that cannot run the agent, and takes other pods only for the drain.
  await kubectl('label', 'node', SECOND_NODE, 'eks.amazonaws.com/compute-type=fargate');
  await kubectl('cordon', SECOND_NODE);
  await kubectl('apply', '-f', fixture('stock/coredns.yaml'));
  const labels = { app: 'web' };
  await scene.apply([
    service('default/hello', '10.96.7.7'),
    service('default/web', { clusterIP: 'None', selector: labels }),
    // Through this Service the stock NodeLocal DNSCache layout finds CoreDNS's pods.
    service('kube-system/kube-dns-upstream-pods', { clusterIP: 'None', selector: { 'k8s-app': 'kube-dns' } }),
    {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name: 'web' },
      spec: {
        serviceName: 'web',
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: scene.clientSpec({}) },
      },
    },
  ]);
  await startPods({
    'on-kube-dns': withNameserver('10.96.0.10'),
    'on-old-cache': withNameserver('169.254.20.10'),
    'cluster-first': {},
    default: { dnsPolicy: 'Default' },
    'host-network': { dnsPolicy: 'ClusterFirstWithHostNet', hostNetwork: true },
    none: withNameserver('169.254.10.10'),
  });
  await rolledOut('deployment/coredns');
  await rolledOut('statefulset/web', []);
});

test("the stock NodeLocal DNSCache layout works with only the image changed, and clears the old agent's rules", async () => {
  const leftover = [
    'PREROUTING',
    '-d',
    '169.254.20.10',
    '-p',
    'udp',
    '--dport',
    53,
    '-m',
    'comment',
    '--comment',
    'NodeLocal DNS Cache: skip conntrack',
    '-j',
    'NOTRACK',
  ];
  await cluster.node.run(['iptables', '-t', 'raw', '-I', ...leftover]);
  await installStockCache();
  const metrics = () => scrape('127.0.0.1:9253');
  // An answer alone proves little, because the fallback gives it whenever the agent has no lease.
  for (const [pod, address] of Object.entries({ 'on-kube-dns': '10.96.0.10', 'on-old-cache': '169.254.20.10' })) {
    await eventually(`the agent to count a query to ${address}`, async () => {
      await exec(pod, 'lookup-glibc', 'hello', 'edge.example.net');
      return sumOf(await metrics(), 'coredns_dns_requests_total', { server: `dns://${address}:53` }) > 0;
    });
  }
  expect(await metrics()).toContain('zones="example.net."');
  await until(
    'the old rule to go',
    async () => !(await cluster.node.run(['iptables', '-t', 'raw', '-S'])).includes('NOTRACK'),
  );
  expect((await cluster.node.run(['iptables', '-S'])).match(/allow DNS traffic/g)).toHaveLength(8);
  await fallsBackTo((await pods('k8s-app=kube-dns'))[0].status.podIP);
});

test('Helm names the steps for replacing NodeLocal DNSCache, and pods on both its addresses resolve through them', async () => {
  // The test before may have left our image in that layout, and with it our rules.
  await kubectl('delete', '-f', fixture('stock/node-local-dns.yaml'), '--ignore-not-found', '--cascade=foreground');
  await cluster.network.neardns(['teardown']);
  await kubectl('apply', '-f', OLD_CACHE);
  await oldCacheAnswers();
  expect((await tryHelm(...INSTALL)).stderr).toContain('follow "From NodeLocal DNSCache"');
  await expectAnswersThroughout('on-kube-dns', () =>
    expectAnswersThroughout('on-old-cache', async () => {
      await kubectl(...SYSTEM, 'delete', 'daemonset,serviceaccount', 'node-local-dns', '--cascade=orphan');
      await kubectl(...SYSTEM, 'label', 'pods', '-l', AGENTS, 'pod-template-generation-');
      await installChart();
      await kubectl(...SYSTEM, 'delete', 'service/kube-dns-upstream', 'configmap/node-local-dns');
    }),
  );
  const agents = (await pods(AGENTS)).map(({ spec }) => [spec.nodeName, spec.containers.map(({ name }) => name)]);
  expect(agents).toEqual([['lab-node', ['agent']]]);
});

test('glibc, musl and busybox resolve under each dnsPolicy, and the bundled resolver answers', async () => {
  await installChart();
  const webAddress = await kubectl('get', 'pod', 'web-0', '-o', 'jsonpath={.status.podIP}');
  const answered = async () => {
    const all = await Promise.all((await pods(RESOLVERS)).map(({ status }) => scrape(`${status.podIP}:9153`)));
    return sumOf(all.join('\n'), 'coredns_dns_responses_total', { plugin: 'kubernetes' });
  };
  const before = await answered();
  for (const pod of ['cluster-first', 'host-network', 'none']) {
    for (const libc of ['glibc', 'musl']) {
      expect(await exec(pod, `lookup-${libc}`, 'hello', 'web-0.web', 'ghcr.io')).toBe(
        `10.96.7.7\n${webAddress}\n192.0.2.34`,
      );
    }
    expect(await exec(pod, 'busybox', 'nslookup', 'web-0.web.default.svc.cluster.local')).toContain(webAddress);
  }
  for (const program of [['lookup-glibc'], ['lookup-musl'], ['busybox', 'nslookup']]) {
    expect(await exec('default', ...program, 'ghcr.io')).toContain('192.0.2.34');
  }
  expect(await answered()).toBeGreaterThan(before);
});

test('the diagnostic commands run beside the agent, and find nothing wrong with the node', async () => {
  await installChart();
  await eventually('the subscription', async () => (await agentStatus()).subscription.state === 'current');
  // On a busy machine, one run may miss a reply.
  const doctor = async () => untimedReport(await inAgent('neardns', 'doctor', '--json'));
  await expect
    .poll(doctor, { timeout: PATIENCE_MS })
    .toMatchObject({ findings: [], passed: expect.arrayContaining([expect.stringContaining('iptables')]) });
  expect((await inAgent('neardns', 'explain', 'hello')).stdout).toContain('10.96.7.7');
  expect((await agentStatus()).io.path).toBe('batched');
  await eventually('pods to keep their addresses', async () =>
    (await agentStatus()).host.listeners.every(({ sources }) => sources === 'kept'),
  );
  // With one node uncordoned, the replicas cannot be anywhere else.
  expect((await clusterFindings()).map(({ code }) => code)).toEqual(['replicas-on-one-node']);
  expect((await pods(AGENTS))[0].status.containerStatuses[0].restartCount).toBe(0);
});

test('helm test reaches the agent on each of its addresses', async () => {
  await installChart();
  const log = await helm('test', 'neardns', ...SYSTEM, '--logs');
  for (const address of ['169.254.10.11', '169.254.20.10']) {
    expect(log).toContain(`kubernetes.default.svc.cluster.local from ${address}: 10.96.0.1`);
    expect(log).toContain(`An agent answers on ${address}`);
  }
});

test('a plain drain evicts the resolver, and fails no lookup', async () => {
  await installChart();
  await expectAnswersThroughout('cluster-first', async () => {
    // The fix that doctor prints moves one replica to the second node.
    await kubectl('uncordon', SECOND_NODE);
    await paste(cluster.network, await clusterFindings());
    await eventually('a replica on the second node', async () =>
      (await pods(RESOLVERS)).some(
        ({ spec, status }) => spec.nodeName === SECOND_NODE && status.containerStatuses[0].ready,
      ),
    );
    expect(await clusterFindings()).toEqual([]);
    expect(await kubectl('drain', SECOND_NODE, '--ignore-daemonsets', TIMEOUT)).toMatch(/resolver-\S+ evicted/);
    await settled('deployment/node-local-dns-resolver', RESOLVERS, 2);
  });
});

test('on a full node, an upgrade, a refused upgrade and a rollback preempt nothing and fail no lookup', async () => {
  await installChart();
  const millicores = (amount = '0') => (amount.endsWith('m') ? Number.parseInt(amount, 10) : amount * 1000);
  const allocatable = await kubectl('get', 'node', 'lab-node', '-o', 'jsonpath={.status.allocatable.cpu}');
  const requests = (await pods('')).flatMap(({ spec }) => spec.containers.map((it) => it.resources.requests?.cpu));
  const free = requests.reduce((left, request) => left - millicores(request), millicores(allocatable));
  const [container] = scene.clientSpec({}).containers;
  await startPods({ filler: { containers: [{ ...container, resources: { requests: { cpu: `${free}m` } } }] } });
  // Deleting the pod fails if it was preempted.
  onTestFinished(() => kubectl('delete', 'pod', 'filler'));
  const registry = async () =>
    (await cluster.tryKubectl(['exec', 'cluster-first', '--', 'lookup-musl', 'registry.example.org.'])).stdout.trim();
  const zones = (zone) => ['--set-json', `agent.zones=${JSON.stringify({ 'example.org': zone })}`];

  await expectAnswersThroughout('cluster-first', async () => {
    const before = await uidsOf(AGENTS);
    const hosts = zones({ hosts: { 'registry.example.org': ['192.0.2.32'] } });
    await helm(...UPGRADE, ...hosts, '--set', 'commonLabels.team=platform', '--wait');
    await allSettled();
    expect(await uidsOf(AGENTS)).not.toEqual(before);
    expect(await registry()).toBe('192.0.2.32');

    const refused = await tryHelm(...UPGRADE, ...zones({ forwardTo: ['dns.corp.example'] }));
    expect(refused.output).toMatch(/dns\.corp\.example\S+ is not a server/);
    expect(refused.status).toBe(1);
    expect(await kubectl(...SYSTEM, 'get', 'configmap', 'node-local-dns-config', '-o', 'yaml')).not.toContain(
      'dns.corp',
    );

    await helm('rollback', 'neardns', '2', ...SYSTEM);
    await allSettled();
    expect(await registry()).not.toBe('192.0.2.32');
  });
  expect(await kubectl('get', 'events', '-A', '--field-selector=reason=Preempted', '-o', 'name')).toBe('');
});

test('the loss of a resolver replica, and an OOM kill of the agent, fail no lookup', async () => {
  await installChart();
  const container = async () => (await pods(AGENTS))[0].status.containerStatuses[0];
  const { restartCount } = await container();
  await expectAnswersThroughout('cluster-first', async () => {
    await scene.killContainerOf(RESOLVERS);
    // The agent is made the kernel's first choice, and another process fills the container's memory.
    const fill = "fs.writeFileSync('/proc/1/oom_score_adj', '1000'); Buffer.alloc(400e6, 1)";
    expect((await inAgent('node', '--eval', fill)).status).not.toBe(0);
    await eventually('the restart', async () => {
      const present = await container();
      if (present.restartCount > restartCount) return true;
      throw new Error(JSON.stringify(present));
    });
    await agentServes();
    const restarted = await container();
    expect(restarted, JSON.stringify(restarted)).toMatchObject({
      restartCount: restartCount + 1,
      lastState: { terminated: { exitCode: 137 } },
    });
  });
});

test("the agent follows the resolver's Service to a new address", async () => {
  await installChart();
  const before = await uidsOf(AGENTS);
  await fallsBackTo((await pods(RESOLVERS))[0].status.podIP);
  await expectAnswersThroughout('cluster-first', async () => {
    await kubectl(...SYSTEM, 'delete', 'service', 'node-local-dns-resolver');
    await helm(...UPGRADE, '--set', 'resolver.clusterIP=10.96.0.53', '--no-hooks');
    await fallsBackTo('10.96.0.53');
  });
  expect(await uidsOf(AGENTS)).toEqual(before);
});

test("Helm's teardown lists exactly the pods to recycle, and leaves NodeLocal DNSCache its own when that is put back", async () => {
  await installChart();
  const dependents = ['cluster-first', 'host-network', 'none', 'web-0'];
  const listed = (...names) => names.sort().map((name) => `default/${name}`);
  await expectAnswersThroughout('on-kube-dns', () =>
    expectAnswersThroughout('on-old-cache', async () => {
      await helm(...UPGRADE, '--set', 'teardown=true');
      expect(await scene.podsToRecycle()).toEqual(listed(...dependents, 'on-old-cache'));
      await kubectl('apply', '-f', OLD_CACHE);
      await expect.poll(scene.podsToRecycle, { timeout: PATIENCE_MS, interval: 1500 }).toEqual(listed(...dependents));
      await kubectl('delete', 'statefulset/web', ...dependents.slice(0, -1).map((name) => `pod/${name}`));
      await rolledOut('daemonset/node-local-dns-teardown');
      await helm('uninstall', 'neardns', ...SYSTEM);
      await oldCacheAnswers();
    }),
  );
  expect(await cluster.node.run(['ip', 'address'])).not.toContain('169.254.10.');
  expect(await cluster.node.run(['nft', 'list', 'tables'])).not.toContain('neardns');
  // Deleting these fails if the uninstall has taken any of them.
  await kubectl('delete', '-f', OLD_CACHE, '--cascade=foreground');
  const kinds = 'daemonset,deployment,service,serviceaccount,pdb,clusterrole,clusterrolebinding,priorityclass';
  expect(await kubectl('get', kinds, '-A', '-l', 'app.kubernetes.io/part-of=neardns', '-o', 'name')).toBe('');
});

test('on a new node a refused file fails open, is not Ready, and recovers when it is mended', async () => {
  // The node has no link, no rules and no saved file here, whether or not the tests before have run.
  const overlay = repoPath('manifests/overlays/coredns');
  await cluster.kubectl(['apply', '-f', '-'], (await kubectl('kustomize', overlay)).replace('"VnetDNS"', '"VnetDSN"'));
  await startPods({ 'cluster-first': {} });
  const container = async () => (await pods(AGENTS))[0].status.containerStatuses[0];
  await eventually('a started agent', async () => (await container()).started);
  expect(await exec('cluster-first', 'lookup-glibc', 'hello', 'ghcr.io')).toBe('10.96.7.7\n192.0.2.34');
  expect((await agentStatus()).whyNotReady).toEqual([expect.stringContaining('refused')]);
  expect((await container()).ready).toBe(false);
  await scene.editConfig(() => {});
  await agentServes();
  expect((await container()).restartCount).toBe(0);
  await kubectl('delete', '-k', overlay);
});

test("the last release's chart is upgraded with its values, and a pod loses no lookup", async () => {
  await helm('install', 'neardns', `${await scene.releasedManifests()}/chart`, ...SYSTEM);
  await Promise.all([allSettled(), startPods({ 'cluster-first': {} })]);
  await eventually('the old release', () => exec('cluster-first', 'lookup-glibc', 'hello'));
  await expectAnswersThroughout('cluster-first', async () => {
    await helm(...UPGRADE);
    await allSettled();
  });
  expect((await pods(AGENTS))[0].spec.containers[0].image).toBe(IMAGES.neardns);
  await helm('uninstall', 'neardns', ...SYSTEM);
  await eventually('our pods to go', async () => (await pods(AGENTS)).length + (await pods(RESOLVERS)).length === 0);
});

test("the first release's chart is upgraded where it is, and a running pod outlasts a bare uninstall", async () => {
  // That chart put its objects into kube-system, whatever the release's namespace was.
  const release = ['neardns', '-n', 'dns-system'];
  await helm('install', ...release, `${await scene.releasedManifests(RELEASES[0])}/chart`, '--create-namespace');
  await Promise.all([rolledOut('daemonset/node-local-dns'), startPods({ 'cluster-first': {} })]);
  await rolledOut('deployment/node-local-dns-resolver');
  await eventually('the old release', () => exec('cluster-first', 'lookup-glibc', 'hello'));
  await expectAnswersThroughout('cluster-first', async () => {
    expect((await tryHelm('upgrade', ...release, CHART, '--reuse-values')).stderr).toContain(
      '--reset-then-reuse-values',
    );
    expect(await helm('upgrade', ...release, CHART, '--reset-then-reuse-values')).toContain(
      'in the namespace kube-system',
    );
    await allSettled();
    await fallsBackTo('10.96.0.10');
  });
  await helm('uninstall', ...release);
  await eventually('our pods to go', async () => (await pods(AGENTS)).length + (await pods(RESOLVERS)).length === 0);
  // The first queries may be lost, since they are how the kernel finds that the resolver has gone.
  await eventually('kube-dns to answer', () => exec('cluster-first', 'lookup-glibc', 'hello'));
  await expectAnswersThroughout('cluster-first', (someMore) => someMore());
});
