import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { namespace, service } from '../../scripts/lab/objects.js';
import { AGENT_FLAGS, withEnvironment } from '../../src/cli/flags.js';
import { agentSettings } from '../../src/cli/settings.js';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { validate } from '../support/configs.js';
import { examplesOf } from '../support/docs.js';
import { CHART, dryRunOf, helmIn, objectsOf } from '../support/helm.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const DIGEST = `sha256:${'ab'.repeat(32)}`;

const { valuesFile, helm, render } = helmIn(lab);

const podOf = (object) => object.spec.template.spec;
const agentOf = (objects, name = 'node-local-dns') => podOf(objects[`DaemonSet ${name}`]).containers[0];
const configOf = (objects, name = 'node-local-dns-config') => objects[`ConfigMap ${name}`].data['localdnsconfig.json'];

const forWorkload = (name) => ({
  tolerations: [{ key: name, operator: 'Exists' }],
  podAnnotations: { 'example.org/retries': 3, 'prometheus.io/scrape': null },
  podLabels: { tier: name },
  priorityClassName: 'platform',
  extraEnv: [{ name: 'NEARDNS_CLUSTER_DOMAIN', value: 'orchard.internal' }],
});
const POOLS = ['a', 'b'].map((pool) => ({ matchExpressions: [{ key: 'pool', operator: 'In', values: [pool] }] }));
const inPools = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } });
const A_TEAMS_VALUES = {
  fullnameOverride: 'dns',
  commonLabels: { team: 'platform', 'cost-centre': 42 },
  image: { repository: 'registry.example/neardns', digest: DIGEST, pullSecrets: [{ name: 'registry' }] },
  agent: { ...forWorkload('agent'), affinity: { nodeAffinity: inPools(POOLS) }, updateStrategy: { type: 'OnDelete' } },
  resolver: {
    ...forWorkload('resolver'),
    affinity: { nodeAffinity: inPools(POOLS) },
    updateStrategy: { rollingUpdate: { maxUnavailable: 0 } },
    clusterIP: '10.96.0.53',
    autoscaling: { enabled: true, maxReplicas: 6 },
    topologySpreadConstraints: [{ topologyKey: 'rack', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }],
  },
};

test('the values that every team sets reach the objects, and leave the selectors alone', async () => {
  const objects = await render(A_TEAMS_VALUES);
  const { 'DaemonSet dns': agent, 'Deployment dns-resolver': resolver } = objects;
  for (const [name, { spec }] of Object.entries({ agent, resolver })) {
    expect(spec.template.metadata.labels).toMatchObject({ tier: name, team: 'platform', ...spec.selector.matchLabels });
    expect(spec.template.metadata.annotations).toMatchObject({ 'example.org/retries': '3' });
    expect(Object.keys(spec.template.metadata.annotations)).not.toContain('prometheus.io/scrape');
    expect(spec.template.spec).toMatchObject({ tolerations: [{ key: name }], priorityClassName: 'platform' });
    const { env } = spec.template.spec.containers[0];
    expect(env.filter((it) => it.name === 'NEARDNS_CLUSTER_DOMAIN')).toEqual(forWorkload(name).extraEnv);
  }
  for (const { kind, metadata, spec } of Object.values(objects)) {
    expect(metadata).toMatchObject({ name: expect.stringMatching(/^dns/), labels: { 'cost-centre': '42' } });
    const pod = kind === 'Pod' ? spec : spec?.template?.spec;
    if (pod)
      expect([pod.imagePullSecrets, pod.containers[0].image]).toEqual([
        [{ name: 'registry' }],
        `registry.example/neardns@${DIGEST}`,
      ]);
  }
  expect([agent.spec.selector, resolver.spec.selector]).toEqual([
    { matchLabels: { 'k8s-app': 'node-local-dns' } },
    { matchLabels: { 'app.kubernetes.io/name': 'node-local-dns-resolver' } },
  ]);
  const excluded = [
    { key: 'eks.amazonaws.com/compute-type', operator: 'NotIn', values: ['fargate'] },
    { key: 'type', operator: 'NotIn', values: ['virtual-kubelet'] },
  ];
  expect(podOf(agent).affinity.nodeAffinity).toEqual(
    inPools(POOLS.map(({ matchExpressions }) => ({ matchExpressions: [...matchExpressions, ...excluded] }))),
  );
  expect(agent.spec.updateStrategy).toEqual({ type: 'OnDelete' });
  expect(resolver.spec.strategy.rollingUpdate).toEqual({ maxSurge: '50%', maxUnavailable: 0 });
  expect(podOf(resolver).affinity.nodeAffinity).toEqual(inPools(POOLS));
  expect(podOf(resolver).topologySpreadConstraints).toMatchObject([
    { topologyKey: 'rack', labelSelector: resolver.spec.selector },
  ]);
  expect([resolver.spec.replicas, objects['PriorityClass dns-resolver']]).toEqual([undefined, undefined]);
  expect(objects['HorizontalPodAutoscaler dns-resolver'].spec).toMatchObject({
    scaleTargetRef: { name: 'dns-resolver' },
    maxReplicas: 6,
  });
  expect(objects['Service dns-resolver'].spec.clusterIP).toBe('10.96.0.53');
});

test("the agent's resources merge with the defaults, which give way to a value that they would cross", async () => {
  const merged = async (resources) => agentOf(await render({ agent: { resources } })).resources;
  const { requests, limits } = await merged({});
  expect(await merged({ requests: { cpu: '75m' } })).toEqual({ requests: { ...requests, cpu: '75m' }, limits });
  expect(await merged({ limits: { memory: null } })).toEqual({ requests, limits: {} });
  expect(await merged({ limits: null })).toEqual({ requests });
  expect(await merged({ limits: { cpu: 1, memory: '1G' } })).toEqual({ requests, limits: { cpu: 1, memory: '1G' } });
  expect((await merged({ requests: { memory: '0.5Gi' } })).limits).toEqual({ memory: '0.5Gi' });
  expect((await merged({ limits: { cpu: '1m', memory: '32Mi' } })).requests).toEqual({ cpu: '1m', memory: '32Mi' });
});

test('agent.cniCache moves or removes the mount, and agent.auditLog gives flags that the agent accepts', async () => {
  const moved = await render({ agent: { cniCache: '/data/cni: results', auditLog: { enabled: true, limit: 20_000 } } });
  expect(podOf(moved['DaemonSet node-local-dns']).volumes).toContainEqual({
    name: 'cni-cache',
    hostPath: { path: '/data/cni: results', type: 'DirectoryOrCreate' },
  });
  const agent = agentOf(moved);
  expect(agent.volumeMounts).toContainEqual({ name: 'cni-cache', mountPath: '/var/lib/cni/results', readOnly: true });
  for (const { name, value } of agent.env.filter((each) => /AUDIT|CNI/.test(each.name))) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(agentSettings(withEnvironment(AGENT_FLAGS))).toMatchObject({
    cniCache: '/var/lib/cni/results',
    audit: { intervalMs: 300_000, limit: 20_000 },
  });
  expect(JSON.stringify(await render({ agent: { cniCache: '' } }))).not.toMatch(/cni.cache|AUDIT/i);
});

test('agent.zones adds to the shipped zones of the cluster listener, in any spelling that the agent accepts', async () => {
  const zones = {
    'corp.example': { forwardTo: ['192.0.2.53'] },
    'Cluster.Local.': { serve_stale: 'Disable', cacheDuration: '10s' },
    '10.in-addr.arpa': { forwardTo: ['192.0.2.54'] },
    'hosts.example': { hosts: { 'a.hosts.example': ['192.0.2.32'] } },
    'removed.example': null,
  };
  const config = configOf(await render({ agent: { zones } }));
  const shipped = builtInAgentFile('cluster.local.');
  const stale = { serveStale: 'IfSlow', serveStaleDurationInSeconds: 3600, defaultCacheDurationInSeconds: 30 };
  expect(config).toEqual({
    ...shipped,
    kubeDNSOverrides: {
      ...shipped.kubeDNSOverrides,
      'corp.example': { ...zones['corp.example'], ...stale },
      'cluster.local': {
        ...zones['Cluster.Local.'],
        forwardDestination: 'ClusterCoreDNS',
        protocol: 'ForceTCP',
        defaultCacheDurationInSeconds: 30,
        negativeCacheDurationInSeconds: 5,
        serveStaleDurationInSeconds: 3600,
      },
      '10.in-addr.arpa': {
        ...zones['10.in-addr.arpa'],
        ...stale,
        negativeCacheDurationInSeconds: 5,
      },
      'hosts.example': {
        ...zones['hosts.example'],
        ...stale,
        protocol: 'PreferUDP',
      },
    },
  });
  expect(await validate(JSON.stringify(config))).toMatchObject({ errors: [], warnings: [] });
});

test.each([
  ['the defaults', {}, ''],
  [
    'a held address under another name',
    { nameOverride: 'cache', agent: { holdKubeDnsIP: true }, resolver: { ipv6Service: true } },
    '',
  ],
  ['a host name as a server', { agent: { zones: { a: { forwardTo: ['dns.corp.example'] } } } }, 'is not a server'],
  ['a whole file without a mode', { agent: { config: { kubeDNSOverrides: {} } } }, 'mode'],
  ['a wrong flag', { agent: { extraEnv: [{ name: 'NEARDNS_CACHE_SIZE', value: 'big' }] } }, 'NEARDNS_CACHE_SIZE'],
])('the check before an install judges %s as the agent would', async (_, values, complaint) => {
  const objects = await render(values);
  const job = Object.values(objects).find(({ kind }) => kind === 'Job');
  const { status, stderr } = await dryRunOf(lab, podOf(job).containers[0], configOf(objects, job.metadata.name), {
    KUBE_DNS_SERVICE_HOST: '10.96.0.10',
  });
  expect([status === 0, stderr]).toEqual([complaint === '', expect.stringContaining(complaint)]);
});

test('the cluster domain, the mode and a Corefile with verified pods take effect', async () => {
  const corefile = '. { kubernetes a { pods verified } }';
  const objects = await render({
    clusterDomain: 'orchard.internal',
    agent: { mode: 'Disabled' },
    resolver: { corefile },
  });
  const { config } = await validate(JSON.stringify(configOf(objects)), { clusterDomain: 'orchard.internal.' });
  expect(config.mode).toBe('Disabled');
  expect(JSON.parse(objects['Pod node-local-dns-test'].spec.containers[0].args[0])).toEqual({
    domain: 'orchard.internal',
    addresses: ['169.254.10.11'],
    ignored: [],
  });
  expect(objects['ClusterRole node-local-dns-resolver'].rules[0].resources).toEqual(['namespaces', 'services', 'pods']);
  // Agents follow the resolver's own Corefile, and the check reads it too.
  const { volumes } = podOf(objects['DaemonSet node-local-dns']);
  expect(volumes.find(({ name }) => name === 'coredns').projected.sources).toEqual([
    { configMap: { name: 'node-local-dns-resolver', optional: true } },
  ]);
  expect(JSON.stringify(objects['Deployment node-local-dns-resolver'])).not.toContain('CLUSTER_COREFILE');
  expect(objects['ConfigMap node-local-dns-check'].data.Corefile).toBe(corefile);
});

test("with following off, the chart mounts no Corefile, and all of it goes into the release's namespace", async () => {
  const objects = await render({ clusterCorefile: { follow: false } }, '-n', 'dns-system');
  expect(JSON.stringify(objects)).not.toMatch(/CLUSTER_COREFILE|\/etc\/coredns|kube-system/);
  const moved = await render({ namespace: 'kube-system' }, '-n', 'dns-system');
  expect(JSON.stringify(moved)).not.toContain('dns-system');
});

test('a copy of the chart works as a subchart, under an alias, and can be turned off', async () => {
  const parent = lab.directory();
  cpSync(CHART, join(parent, 'charts/neardns'), { recursive: true, verbatimSymlinks: true });
  const dependencies = [{ name: 'neardns', alias: 'dns', version: '*', condition: 'dns.enabled' }];
  lab.file(join(parent, 'Chart.yaml'), { apiVersion: 'v2', name: 'platform', version: '1.0.0', dependencies });
  const rendered = async (values) =>
    objectsOf(await lab.run(['helm', 'template', 'platform', parent, '--set', values]));
  const objects = await rendered('global.region=north,dns.nameOverride=cache,dns.monitoring.alerts.enabled=true');
  expect(Object.keys(objects)).toEqual(
    expect.arrayContaining(['DaemonSet platform-cache', 'PrometheusRule platform-cache']),
  );
  expect([await rendered('dns.enabled=false'), await render({ enabled: false })]).toEqual([{}, {}]);
});

test.each([
  ['clusterDns=coredns', 'clusterDns'],
  ['resolver.replicas=1', 'replicas'],
  ['agent.clusterListen={a;b}', 'clusterListen'],
  ['image.digest=latest', 'digest'],
  ['agent.resources.request.cpu=1', 'request'],
  ['clusterDNS=coredns,agent.holdKubeDnsIP=true', 'set clusterDNS to resolver or embedded'],
  ['clusterDNS=embedded,resolver.behindKubeDns=true', 'needs the resolver'],
  ['namespace=dns-system,resolver.behindKubeDns=true', 'selects pods of its own namespace only'],
  ['namespace=dns-system,agent.holdKubeDnsIP=true', 'set kubeDns.clusterIP'],
  ['namespace=dns-system,kubeDns.clusterIP=fd00:96::a', 'set kubeDns.secondClusterIP'],
  ['agent.zones.a.protocol=ForceTCP,agent.config.mode=Required', 'put all your zones in one of them'],
  ['agent.zones.a.protocol=ForceTCP,agent.zones.A.protocol=PreferUDP', 'the zone a twice'],
  ['agent.nodeListen={169.254.10.11}', 'give each its own address'],
  ['agent.updateStrategy.rollingUpdate.maxSurge=1', 'set maxUnavailable to 0'],
  ['agent.podLabels.k8s-app=dns', 'cannot set k8s-app'],
  ['resolver.autoscaling.enabled=true,resolver.autoscaling.minReplicas=20', 'raise maxReplicas'],
])('the chart refuses %s', async (values, reason) => {
  const { status, stderr } = await helm('template', 'neardns', CHART, '--set', values);
  expect([status, stderr]).toEqual([1, expect.stringContaining(reason)]);
});

describe("on a real API server, whose DNS Service has RKE2's name and selector", () => {
  const RKE2 = 'rke2-coredns-rke2-coredns';
  const selector = { 'k8s-app': 'kube-dns', 'app.kubernetes.io/name': 'rke2-coredns' };
  const holding = { kubeDns: { name: RKE2 }, agent: { holdKubeDnsIP: true } };
  const cluster = [];
  beforeAll(async () => {
    const api = await startApiServer(lab);
    await api.create([namespace('dns-system'), service(`kube-system/${RKE2}`, { clusterIP: '10.96.0.10', selector })]);
    cluster.push('--kubeconfig', api.kubeconfig);
  });

  test.each([
    ['kube-system', { RKE2_COREDNS_RKE2_COREDNS_SERVICE_HOST: '10.96.0.10' }],
    ['dns-system', {}],
  ])('an agent in %s holds its address', async (place, services) => {
    const objects = await render(holding, '-n', place, '--dry-run=server', ...cluster);
    const { status, output } = await dryRunOf(lab, agentOf(objects), configOf(objects), {
      NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST: '10.96.0.53',
      ...(place === 'kube-system' && { NODE_LOCAL_DNS_COREDNS_SERVICE_HOST: '10.96.0.54' }),
      ...services,
    });
    expect([status, output]).toEqual([0, expect.stringContaining('10.96.0.10:53 > 10.96.0.10:53')]);
    expect(objects['Service node-local-dns-coredns']).toMatchObject({
      metadata: { namespace: 'kube-system' },
      spec: { selector },
    });
  });

  test.each([
    [{ kubeDns: { name: 'other' }, agent: holding.agent }, 'no Service kube-system/other: set kubeDns.name'],
    [{ kubeDns: holding.kubeDns, resolver: { behindKubeDns: true } }, 'not k8s-app=kube-dns alone'],
  ])('%j is refused', async (values, reason) => {
    expect((await helm('install', 'neardns', CHART, ...valuesFile(values), ...cluster)).stderr).toContain(reason);
  });

  test("a team's values install, and so do their hooks", async () => {
    const values = { ...A_TEAMS_VALUES, kubeDns: holding.kubeDns };
    const release = ['neardns', '-n', 'dns-system', ...cluster];
    const { status, output } = await helm('install', ...release, CHART, ...valuesFile(values), '--no-hooks');
    expect([status, output]).toEqual([0, expect.stringContaining('in the namespace dns-system')]);
    const input = (await helm('get', 'hooks', ...release)).stdout;
    await lab.run(['kubectl', ...cluster, 'create', '--dry-run=server', '-f', '-'], { input });
  });
});

test('every example of values in the docs gives the agents a valid configuration', async () => {
  const examples = examplesOf('yaml').filter((text) => text.startsWith('agent:'));
  expect(examples.length).toBeGreaterThan(5);
  for (const example of examples) {
    const config = configOf(await render(load(example)));
    expect((await validate(JSON.stringify(config))).errors, example).toEqual([]);
  }
});
