import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { namespace, service } from '../../scripts/lab/objects.js';
import { CHART, helmIn } from '../support/helm.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const { valuesFile, helm, template, render } = helmIn(lab);
const podOf = (object) => object.spec.template.spec;
const zone = (address) => ({ forwardTo: [address] });

function schedules({ nodeSelector, affinity }, labels) {
  const holds = ({ key, operator, values }) => values.includes(labels[key]) === (operator === 'In');
  const { nodeSelectorTerms } = affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution;
  return (
    Object.entries(nodeSelector).every(([key, value]) => labels[key] === value) &&
    nodeSelectorTerms.some(({ matchExpressions }) => matchExpressions.every(holds))
  );
}

test('whatever the pools select, each node has one agent: that of the pool with the most labels, and then the first name', async () => {
  const choices = [undefined, 'x', 'y'];
  const nodes = choices.flatMap((a) =>
    choices.flatMap((b) => choices.map((c) => JSON.parse(JSON.stringify({ a, b, c })))),
  );
  const selectors = fc.uniqueArray(fc.constantFrom(...nodes.slice(1)), { minLength: 2, maxLength: 6 });
  for (const chosen of fc.sample(selectors, { seed: 26, numRuns: 12 })) {
    const pools = chosen.map((nodeSelector, index) => [`p${index}`, { nodeSelector }]);
    const objects = await render({ agent: { pools: Object.fromEntries(pools) } }, '--no-hooks');
    const daemonSets = Object.values(objects).filter(({ kind }) => kind === 'DaemonSet');
    const size = ([, { nodeSelector }]) => Object.keys(nodeSelector).length;
    for (const labels of nodes) {
      const selects = ([, { nodeSelector }]) =>
        Object.entries(nodeSelector).every(([key, value]) => labels[key] === value);
      const [first] = pools.filter(selects).sort((left, right) => size(right) - size(left));
      const running = daemonSets.filter((each) => schedules(podOf(each), { ...labels, 'kubernetes.io/os': 'linux' }));
      expect(
        running.map(({ metadata }) => metadata.labels['neardns-pool']),
        JSON.stringify([pools, labels]),
      ).toEqual([first?.[0]]);
    }
  }
});

test("a pool's zones, file, mode and image reach its own agents, and neither others nor the resolver", async () => {
  const config = { mode: 'Required', kubeDNSOverrides: { '.': zone('192.0.2.9') } };
  const objects = await render({
    image: { digest: `sha256:${'ab'.repeat(32)}` },
    agent: {
      zones: { 'corp.example': zone('192.0.2.1'), 'lab.example': zone('192.0.2.1') },
      pools: {
        canary: {
          nodeSelector: { canary: true },
          zones: { 'Corp.Example.': zone('192.0.2.2'), 'new.example': zone('192.0.2.2') },
          image: { tag: 'next' },
        },
        aks: { nodeSelector: { agentpool: 'aks' }, config, mode: 'Disabled' },
        removed: null,
      },
    },
  });
  const fileOf = (workload, volume = 'config') => {
    const { configMap } = podOf(objects[workload]).volumes.find(({ name }) => name === volume);
    return objects[`ConfigMap ${configMap.name}`].data['localdnsconfig.json'];
  };
  const ownZonesOf = (...where) =>
    Object.entries(fileOf(...where).kubeDNSOverrides).flatMap(([name, { forwardTo }]) =>
      forwardTo ? `${name} ${forwardTo}` : [],
    );
  const shared = ['corp.example 192.0.2.1', 'lab.example 192.0.2.1'];
  expect([
    ownZonesOf('DaemonSet node-local-dns'),
    ownZonesOf('Deployment node-local-dns-resolver', 'agent-config'),
  ]).toEqual([shared, shared]);
  expect(ownZonesOf('DaemonSet node-local-dns-pool-canary')).toEqual([
    'corp.example 192.0.2.2',
    shared[1],
    'new.example 192.0.2.2',
  ]);
  expect(fileOf('DaemonSet node-local-dns-pool-aks')).toEqual({ ...config, mode: 'Disabled' });
  const imaged = Object.entries(objects).filter(([, { spec }]) =>
    spec?.template?.spec.containers[0].image.endsWith(':next'),
  );
  expect(imaged.map(([name]) => name)).toEqual([
    'DaemonSet node-local-dns-pool-canary',
    'Job node-local-dns-pool-canary-check',
  ]);
});

test("a teardown stops every pool's agents, and cleans their nodes too", async () => {
  const objects = await render({ teardown: true, agent: { pools: { gpu: { nodeSelector: { gpu: 'yes' } } } } });
  const daemonSets = Object.values(objects).filter(({ kind }) => kind === 'DaemonSet');
  expect(daemonSets.map(({ metadata }) => metadata.name)).toEqual(['node-local-dns-teardown']);
  expect(schedules(podOf(daemonSets[0]), { gpu: 'yes', 'kubernetes.io/os': 'linux' })).toBe(true);
});

const nodeSelector = { agentpool: 'gpu' };
const wide = (index) => [`p${index}`, { nodeSelector: { [`a${index}`]: 'x', [`b${index}`]: 'x' } }];
test.each([
  ['nodeSelector', { pools: { a: { mode: 'Disabled' } } }],
  ['nodeSelector', { pools: { a: { nodeSelector: {} } } }],
  ['zone', { pools: { a: { nodeSelector, zone: {} } } }],
  ['GPU', { pools: { GPU: { nodeSelector } } }],
  ['use at most 37 characters', { pools: { ['a'.repeat(38)]: { nodeSelector } } }],
  ['has the nodeSelector of the pool a', { pools: { a: { nodeSelector }, b: { nodeSelector } } }],
  ['wants another kubernetes.io/os', { pools: { a: { nodeSelector: { 'kubernetes.io/os': 'windows' } } } }],
  ["put the pool's whole file", { config: { mode: 'Required' }, pools: { a: { nodeSelector, zones: { b: {} } } } }],
  ['cannot remove b', { zones: { b: zone('192.0.2.1') }, pools: { a: { nodeSelector, zones: { b: null } } } }],
  ['select each pool by one label', { pools: Object.fromEntries([1, 2, 3, 4, 5, 6, 7].map(wide)) }],
])('the chart refuses a pool, and says "%s"', async (reason, agent) => {
  expect(await template({ agent })).toMatchObject({ status: 1, stderr: expect.stringContaining(reason) });
});

describe('beside an installed release', () => {
  const cluster = ['-n', 'kube-system'];
  const values = { resolver: { corefile: '. {\nforward . 192.0.2.1\n}' } };
  beforeAll(async () => {
    const api = await startApiServer(lab);
    cluster.push('--kubeconfig', api.kubeconfig);
    await api.create([namespace('kube-system'), service('kube-system/kube-dns', '10.96.0.10')]);
    for (const [name, taint] of Object.entries({ gpu: 'example.org/gpu', off: 'node.kubernetes.io/unschedulable' })) {
      const labels = { agentpool: name, 'kubernetes.io/os': 'linux' };
      await api.create([{ apiVersion: 'v1', kind: 'Node', metadata: { name, labels } }]);
      await api.send('PATCH', `/api/v1/nodes/${name}`, { spec: { taints: [{ key: taint, effect: 'NoSchedule' }] } });
    }
    const { status, output } = await helm('install', 'neardns', CHART, ...valuesFile(values), '--no-hooks', ...cluster);
    expect(status, output).toBe(0);
  });
  const upgrade = (more) => render({ ...values, ...more }, '--is-upgrade', '--dry-run=server', ...cluster);
  const triedIn = (job) => podOf(job).containers.flatMap(({ name, args }) => (args.includes('--replaces') ? name : []));

  test('a second one is refused, under any name and of any variant', async () => {
    for (const clusterDNS of ['resolver', 'coredns']) {
      const second = valuesFile({ fullnameOverride: 'canary', clusterDNS, clusterCorefile: { follow: false } });
      expect(await helm('install', 'canary', CHART, ...second, '--no-hooks', ...cluster)).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/of the release neardns, and a second release would share.*agent\.pools/),
      });
    }
  });

  test("an upgrade tries the agent's file and the resolver's, unless that is switched off", async () => {
    const job = (await upgrade({}))['Job node-local-dns-check'];
    expect([triedIn(job), podOf(job).hostNetwork]).toEqual([['agent', 'resolver-trial'], true]);
    const untried = await upgrade({ tryEdits: false });
    expect(triedIn(untried['Job node-local-dns-check'])).toEqual([]);
    for (const workload of ['DaemonSet node-local-dns', 'Deployment node-local-dns-resolver'])
      expect(podOf(untried[workload]).containers[0].env).toContainEqual({ name: 'NEARDNS_NO_TRIAL', value: 'true' });
  });

  test("a pool's edit is tried on one of its nodes, and a pool with none to offer is only read", async () => {
    const pools = Object.fromEntries(
      ['gpu', 'off', 'empty'].map((name) => [name, { nodeSelector: { agentpool: name } }]),
    );
    const objects = await upgrade({ agent: { pools } });
    const gpu = objects['Job node-local-dns-pool-gpu-check'];
    expect([triedIn(gpu), podOf(gpu).nodeSelector.agentpool]).toEqual([['agent'], 'gpu']);
    expect(podOf(gpu).tolerations).toContainEqual({ key: 'example.org/gpu', operator: 'Exists' });
    for (const name of ['-pool-off', '-pool-empty']) {
      const job = objects[`Job node-local-dns${name}-check`];
      expect([triedIn(job), schedules(podOf(job), { 'kubernetes.io/os': 'linux' })]).toEqual([[], true]);
    }
  });
});

describe('agent.filters', () => {
  const MALWARE = { name: 'malware', denyFiles: ['/etc/neardns/lists/bad.txt'] };
  const SANDBOXES = { name: 'sandboxes', namespaces: ['sandbox-*'], allow: [] };
  const withPool = (config) => ({ pools: { aks: { nodeSelector: { a: 'x' }, config } } });

  test('reach every pool, and their lists every pod that reads them', async () => {
    const config = { localDNSProfile: { mode: 'Required', filters: [SANDBOXES] } };
    const filterLists = { configMap: { name: 'lists' } };
    const objects = await render({ agent: { filters: [MALWARE], filterLists, ...withPool(config) } });
    const configOf = (name) => objects[`ConfigMap ${name}-config`].data['localdnsconfig.json'];
    expect(configOf('node-local-dns').filters).toEqual([MALWARE]);
    expect(configOf('node-local-dns-pool-aks').localDNSProfile.filters).toEqual([MALWARE, SANDBOXES]);
    for (const id of [
      'DaemonSet node-local-dns',
      'Deployment node-local-dns-resolver',
      'Job node-local-dns-pool-aks-check',
    ]) {
      const { containers, volumes } = podOf(objects[id]);
      const { name } = containers[0].volumeMounts.find(({ mountPath }) => mountPath === '/etc/neardns/lists');
      expect(volumes).toContainEqual({ name, configMap: { name: 'lists', optional: true } });
    }
  });

  test.each([
    [{ agent: { filters: [SANDBOXES] } }, true],
    [{ agent: { filters: [{ name: 'all', see_namespaces: [] }] } }, true],
    [{ agent: withPool({ localDNS: { mode: 'Required', Filters: SANDBOXES } }) }, true],
    [{ agent: { filters: [MALWARE, { ...SANDBOXES, action: 'audit' }, { ...SANDBOXES, failOpen: true }] } }, false],
    [{ agent: { filters: [SANDBOXES] }, teardown: true }, false],
  ])('of %j refuse a bare uninstall: %s', async (values, isRefused) => {
    expect('Job node-local-dns-teardown-first' in (await render(values))).toBe(isRefused);
  });
});
