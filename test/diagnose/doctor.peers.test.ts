import { readFileSync } from 'node:fs';
import { load, loadAll } from 'js-yaml';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { pathOf, startApiServer } from '../../scripts/lab/api-server.js';
import { ask, freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { namespace, pod, service } from '../../scripts/lab/objects.js';
import { breakAndMend } from '../support/doctor.js';
import { readFixture, repoPath } from '../support/fixtures.js';
import { paste } from '../support/paste.js';
import { CILIUM_CASES, CILIUM_KINDS, KUBERNETES_CASES, networkPolicy } from '../support/policies.js';
import { always } from '../support/replies.js';
import { mockUpstream, sharedLab, startAgent } from '../support/servers.js';

const KUBE_DNS = { 'k8s-app': 'kube-dns' };
const RESOLVER = { 'app.kubernetes.io/name': 'node-local-dns-resolver' };

const lab = sharedLab();
let api = {};
beforeAll(async () => {
  api = await startApiServer(lab);
  await api.create(['kube-system', 'dns', 'shop'].map((name) => namespace(name)));
});

const kubectl = (args, input) =>
  lab.run(['kubectl', '--kubeconfig', api.kubeconfig, ...args], { input, env: { HOME: lab.root } });

const planted = [];
async function plant(objects) {
  planted.push(...objects.filter(({ kind }) => kind !== 'Namespace'));
  await api.create(objects);
}

afterEach(async () => {
  const made = ['/apis/networking.k8s.io/v1/networkpolicies', '/apis/policy/v1/poddisruptionbudgets'].map(
    async (path) => {
      const { apiVersion, kind, items } = await api.send('GET', path);
      return items.map(({ metadata }) => ({ apiVersion, kind: kind.replace(/List$/, ''), metadata }));
    },
  );
  const paths = new Set([...planted.splice(0), ...(await Promise.all(made)).flat()].map(pathOf));
  // A test may have deleted an object itself.
  const unlessGone = (error) => {
    if (error.status !== 404) throw error;
  };
  await Promise.all([...paths].map((path) => api.send('DELETE', `${path}?gracePeriodSeconds=0`).catch(unlessGone)));
});

async function doctor(...args) {
  const flags = ['--kubeconfig', api.kubeconfig, '--state-dir', lab.root, '--json'];
  const { stdout, status } = await lab.neardns(['doctor', ...flags, ...args]);
  const report = JSON.parse(stdout);
  expect(status).toBe(report.findings.length > 0 ? 1 : 0);
  return report;
}

const codesOf = ({ findings }) => findings.map(({ code }) => code).sort();
const skipsOf = ({ unchecked }) => unchecked.map(({ check, reason }) => `${check}: ${reason}`).join('\n');

function objectOf(apiVersion, kind, id, fields) {
  const [space, name] = id.split('/');
  return { apiVersion, kind, metadata: { namespace: space, name }, ...fields };
}
const configMap = (id, data) => objectOf('v1', 'ConfigMap', id, { data });
const budget = (id, matchLabels) =>
  objectOf('policy/v1', 'PodDisruptionBudget', id, { spec: { maxUnavailable: 1, selector: { matchLabels } } });
const replicas = (id, labels) =>
  [1, 2].map((n) => pod(`${id}-${n}`, `10.244.${n}.9`, { labels, spec: { nodeName: `node-${n}` } }));

describe('policies', () => {
  /** Each case has a namespace of its own, so that one run of doctor judges them all. */
  async function judgeAndMend(cases, apply) {
    const spaces = cases.map(([name]) => name);
    await api.create(spaces.map((name) => namespace(name)));
    await apply(cases.flatMap(([name, , build]) => build(name)));
    const outcomes = ({ findings, unchecked }) =>
      spaces.map((name) => {
        const names = (text) => new RegExp(` ${name}(/| |$)`).test(text);
        const skipped = unchecked.filter(({ check }) => names(check)).map(() => 'skipped');
        return [name, [...findings.filter(({ message }) => names(message)).map(({ code }) => code), ...skipped].join()];
      });
    const before = await doctor();
    expect(outcomes(before)).toEqual(cases.map(([name, outcome]) => [name, outcome]));
    const denials = before.findings.filter(({ code }) => code === 'policy-denies-dns');
    await paste(
      lab,
      before.findings.filter((finding) => !denials.includes(finding)),
    );
    // Only its author can mend a denial. This editor takes the advice about its ports.
    const editor = `sed -i 's/port: "53"/port: "54"/'`;
    await paste(lab, denials, { KUBE_EDITOR: editor });
    const after = await doctor();
    expect(after.findings).toEqual([]);
    expect(outcomes(after)).toEqual(cases.map(([name, outcome]) => [name, outcome === 'skipped' ? outcome : '']));
  }

  test("Kubernetes's own are judged, and each fix works when it is pasted", () =>
    judgeAndMend(KUBERNETES_CASES, plant));

  test("Cilium's are judged, and each fix works when it is pasted", async () => {
    await plant(CILIUM_KINDS);
    await until('the kinds', () =>
      kubectl(['get', '-o', 'json', CILIUM_KINDS.map(({ metadata }) => metadata.name).join()]),
    );
    try {
      await judgeAndMend(CILIUM_CASES, (items) =>
        kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),
      );
      const specOf = async (path) => (await api.send('GET', `/apis/cilium.io/v2/${path}`)).spec;
      const limited = await specOf('namespaces/few-names/ciliumnetworkpolicies/egress-neardns');
      expect(limited.egress.map(({ toPorts }) => toPorts[0].rules.dns)).toEqual(
        Array(4).fill([{ matchPattern: '*.example.com' }]),
      );
      expect((await specOf('namespaces/watching/ciliumnetworkpolicies/egress-neardns')).enableDefaultDeny).toEqual({
        egress: false,
      });
    } finally {
      await kubectl(['delete', 'customresourcedefinitions', '--all']);
    }
  });
});

describe('an installation under another name, in another namespace', () => {
  async function install(...values) {
    const settings = ['fullnameOverride=edge', 'kubeDns.clusterIP=10.96.0.10', ...values].join();
    const rendered = await lab.run([
      'helm',
      'template',
      'x',
      repoPath('manifests/chart'),
      '-n',
      'dns',
      '--set',
      settings,
    ]);
    const objects = loadAll(rendered).filter((object) => object && !object.metadata.annotations?.['helm.sh/hook']);
    await plant([...objects, ...replicas('dns/edge-resolver', RESOLVER), ...replicas('kube-system/dns', KUBE_DNS)]);
    return objects;
  }

  test('is found with its own addresses, resolver and configuration', async () => {
    await install('agent.clusterListen={169.254.7.7}');
    const shipped = load(readFileSync(repoPath('manifests/policies/network-policy.yaml'), 'utf8'));
    await plant([
      { ...shipped, metadata: { namespace: 'shop', name: 'shipped' } },
      networkPolicy('dns/closed', { policyTypes: ['Ingress'], ingress: [{ from: [{ namespaceSelector: {} }] }] }),
    ]);
    const before = await doctor();
    expect(before.findings.map(({ message }) => message)).toEqual([
      'the NetworkPolicy shop/shipped blocks DNS to 169.254.7.7',
      expect.stringContaining('dns/closed blocks DNS from nodes to dns/edge-resolver'),
    ]);
    await paste(lab, before.findings);
    const after = await doctor();
    expect([after.findings, after.passed]).toEqual([
      [],
      expect.arrayContaining([
        'the 2 replicas of edge-resolver are on 2 nodes',
        'edge-resolver has a disruption budget',
      ]),
    ]);

    const status = { desiredNumberScheduled: 3, currentNumberScheduled: 2, numberMisscheduled: 0, numberReady: 2 };
    await api.send('PATCH', '/apis/apps/v1/namespaces/dns/daemonsets/edge/status', { status });
    await api.send('DELETE', '/api/v1/namespaces/dns/services/edge-resolver');
    await plant([configMap('dns/edge-config', { 'localdnsconfig.json': '{"mode": "Requried"}' })]);
    const broken = await doctor();
    expect(codesOf(broken)).toEqual(['agent-absent', 'cluster-dns-missing', 'config-rejected']);
    await paste(
      lab,
      broken.findings.filter(({ code }) => code !== 'cluster-dns-missing'),
      { KUBE_EDITOR: 'sed -i s/Requried/Disabled/' },
    );
    expect(codesOf(await doctor())).not.toContain('config-rejected');
  });

  test('each ok line goes when its thing is broken, and returns with the fix', async () => {
    const objects = await install();
    const scheduled = (count) =>
      api.send('PATCH', '/apis/apps/v1/namespaces/dns/daemonsets/edge/status', {
        status: { desiredNumberScheduled: 3, currentNumberScheduled: count, numberMisscheduled: 0, numberReady: 2 },
      });
    const remove = (path) => () => api.send('DELETE', `${path}?gracePeriodSeconds=0`);
    const pasted = (findings) => paste(lab, findings);
    await scheduled(3);
    await breakAndMend('coverage', doctor, {
      code: 'agent-absent',
      damage: () => scheduled(2),
      mend: () => scheduled(3),
    });
    await breakAndMend('replicas', doctor, {
      code: 'replicas-on-one-node',
      damage: remove('/api/v1/namespaces/dns/pods/edge-resolver-2'),
      mend: () => plant([replicas('dns/edge-resolver', RESOLVER)[1]]),
    });
    await breakAndMend('replicas', doctor, {
      code: 'cluster-dns-missing',
      damage: remove('/api/v1/namespaces/dns/services/edge-resolver'),
      mend: () =>
        plant(objects.filter(({ kind, metadata }) => kind === 'Service' && metadata.name === 'edge-resolver')),
    });
    await breakAndMend('budget', doctor, {
      code: 'no-disruption-budget',
      damage: remove('/apis/policy/v1/namespaces/dns/poddisruptionbudgets/edge-resolver'),
      mend: pasted,
    });
    await breakAndMend('policies', doctor, {
      code: 'network-policy',
      damage: () =>
        plant([
          networkPolicy('shop/closed', { policyTypes: ['Egress'], egress: [{ to: [{ namespaceSelector: {} }] }] }),
        ]),
      mend: pasted,
    });
  });

  const SANDBOXES = ['name=sandboxes', 'namespaces={sandbox-*}', 'allow={a.example}'].map(
    (it) => `agent.filters[0].${it}`,
  );
  const MALWARE = ['name=malware', 'deny={evil.example}'].map((it) => `agent.filters[1].${it}`);

  test("a fix for a new address leaves open what a filtered namespace's policy has left open", async () => {
    const shipped = load(readFileSync(repoPath('manifests/policies/filtered-namespace.yaml'), 'utf8'));
    shipped.metadata.namespace = 'sandbox-1';
    await install(...SANDBOXES, 'agent.clusterListen={169.254.7.7}');
    await plant([namespace('sandbox-1'), shipped]);
    const { findings } = await doctor();
    expect(codesOf({ findings })).toEqual(['network-policy']);
    await paste(lab, findings);
    expect((await api.send('GET', pathOf(shipped))).spec).toEqual(shipped.spec);
    expect((await doctor()).findings).toEqual([]);
  });

  test('a filtered namespace needs a policy that keeps its pods from other servers', async () => {
    const [shipped, forOthers] = ['filtered-namespace', 'network-policy'].map((file) => ({
      ...load(readFileSync(repoPath(`manifests/policies/${file}.yaml`), 'utf8')),
      metadata: { namespace: 'sandbox-1', name: file },
    }));
    await install(...SANDBOXES);
    await plant([namespace('sandbox-1'), shipped]);
    const remove = (name) => kubectl(['-n', 'sandbox-1', 'delete', 'networkpolicy', name]);
    await breakAndMend('confinement', doctor, {
      code: 'filter-lacks-policy',
      damage: () => remove('filtered-namespace'),
      mend: (findings) => paste(lab, findings),
    });
    const { spec } = await api.send(
      'GET',
      pathOf({ ...shipped, metadata: { namespace: 'sandbox-1', name: 'dns-only-through-neardns' } }),
    );
    expect(spec).toEqual(shipped.spec);

    await plant([forOthers, pod('sandbox-1/debug', '10.0.0.5', { spec: { hostNetwork: true } })]);
    expect((await doctor()).findings.map(({ message }) => message).sort()).toEqual([
      'the NetworkPolicy sandbox-1/network-policy lets the filtered pods of sandbox-1 ask kube-system/kube-dns, in spec.egress[0]',
      'the filtered namespace sandbox-1 has pods on the host network, which count as their node',
    ]);

    // The policy that is offered beside another one must not open what that has closed.
    await kubectl(['-n', 'sandbox-1', 'delete', 'networkpolicy', '--all']);
    await plant([
      networkPolicy('sandbox-1/db', { podSelector: { matchLabels: { app: 'db' } } }),
      pod('sandbox-1/db', '10.244.0.6', { labels: { app: 'db' } }),
    ]);
    const { fix } = (await doctor()).findings.find(({ code }) => code === 'filter-lacks-policy');
    expect(fix).not.toContain('endPort');
  });

  test('each fallback that would not apply a filter for everyone is reported', async () => {
    const objects = await install(...SANDBOXES, ...MALWARE, 'agent.filters[0].action=Audit');
    const lapses = async () =>
      (await doctor()).findings.flatMap(({ code, message }) => (code === 'fallback-does-not-filter' ? message : []));
    expect(await lapses()).toEqual([
      'while no agent answers, the fallback dns/edge-resolver does not apply the filter malware',
      expect.stringContaining("the node listener's fallback"),
    ]);

    const { spec } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
    const containers = [{ name: 'resolver', image: 'pause', env: spec.containers[0].env }];
    await kubectl(['-n', 'dns', 'delete', 'pods', '--all', '--force']);
    await plant([pod('dns/following', '10.244.1.9', { labels: RESOLVER, spec: { containers } })]);
    const setEnv = (variable) => () => kubectl(['-n', 'dns', 'set', 'env', 'daemonset/edge', variable]);
    await setEnv('NEARDNS_NODE_LISTEN=none')();
    await breakAndMend('fallbackFilters', doctor, {
      code: 'fallback-does-not-filter',
      damage: setEnv('NEARDNS_CLUSTER_DNS=$(COREDNS_SERVICE_HOST)'),
      mend: setEnv('NEARDNS_CLUSTER_DNS=$(EDGE_RESOLVER_SERVICE_HOST)'),
    });
  });

  test('what the user may not read is named, and never called ok', async () => {
    await install();
    const rules = [{ apiGroups: ['', 'apps'], resources: ['pods', 'services', 'daemonsets'], verbs: ['get', 'list'] }];
    const rbac = 'rbac.authorization.k8s.io';
    await plant([
      objectOf(`${rbac}/v1`, 'Role', 'dns/reader', { rules }),
      objectOf(`${rbac}/v1`, 'RoleBinding', 'dns/reader', {
        roleRef: { apiGroup: rbac, kind: 'Role', name: 'reader' },
        subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: 'dns' }],
      }),
    ]);
    const token = (await kubectl(['-n', 'dns', 'create', 'token', 'default'])).trim();
    const report = await doctor('--kubeconfig', api.kubeconfigFor({ token }), '--agent-namespace', 'dns');
    expect(report.passed).toEqual(['the 2 replicas of edge-resolver are on 2 nodes']);
    for (const right of [
      '"list" the resource "networkpolicies"',
      '"poddisruptionbudgets"',
      '"get" the resource "configmaps"',
    ])
      expect(skipsOf(report)).toContain(right);
  });
});

describe('disruption budgets', () => {
  const coredns = replicas('kube-system/coredns', KUBE_DNS);
  const behindKubeDns = replicas('kube-system/resolver', { ...KUBE_DNS, ...RESOLVER });
  const ours = budget('kube-system/ours', RESOLVER);
  const theirs = budget('kube-system/kube-dns', KUBE_DNS);
  const usingCoreDns = ['--cluster-corefile', 'none'];

  /** The API server itself says whether a pod is under no budget, one, or several. */
  async function evictionOf(target) {
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: target.metadata };
    const refusal = await api.send('POST', `${pathOf(target)}/eviction?dryRun=All`, eviction).then(
      () => '',
      ({ message }) => message,
    );
    if (refusal.includes('more than one')) return 'several';
    return refusal.includes('disruption budget') ? 'one' : refusal || 'none';
  }

  test.each([
    ['no budget', [], [], 'no-disruption-budget'],
    ["CoreDNS's pods beside ours, which have one", [ours], usingCoreDns, 'no-disruption-budget'],
    ['two budgets that overlap', [ours, theirs], [], 'several-disruption-budgets'],
    ['two that are alike', [theirs, budget('kube-system/again', KUBE_DNS)], usingCoreDns, 'several-disruption-budgets'],
  ])('with %s, the fix leaves every pod under exactly one', async (_, budgets, flags, code) => {
    await plant([...coredns, ...behindKubeDns, ...budgets]);
    const before = await doctor(...flags);
    expect(codesOf(before)).toEqual([code]);
    await paste(lab, before.findings);
    expect(await Promise.all([...coredns, ...behindKubeDns].map(evictionOf))).toEqual(Array(4).fill('one'));
    expect(codesOf(await doctor(...flags))).toEqual([]);
  });
});

test("a lone replica under RKE2's names is found, and the fix scales its Deployment", async () => {
  const labels = { ...KUBE_DNS, 'pod-template-hash': 'abc' };
  const [lone, second] = replicas('kube-system/rke2-coredns-abc', labels);
  lone.metadata.ownerReferences = [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'rke2-coredns-abc', uid: '1' }];
  const template = { metadata: { labels }, spec: { containers: lone.spec.containers } };
  const deployment = objectOf('apps/v1', 'Deployment', 'kube-system/rke2-coredns', {
    spec: { selector: { matchLabels: KUBE_DNS }, template },
  });
  const dns = service('kube-system/rke2-coredns', { selector: KUBE_DNS }, { labels: KUBE_DNS });
  await plant([lone, deployment, dns, budget('kube-system/coredns', KUBE_DNS)]);
  const { findings } = await doctor();
  expect(findings.map(({ message }) => message)).toEqual(['every replica of rke2-coredns is on one node, node-1']);
  await paste(lab, findings);
  expect((await api.send('GET', pathOf(deployment))).spec.replicas).toBe(2);
  // No controller runs here, so the test adds the pods.
  await plant([pod('kube-system/rke2-coredns-abc-3', '10.244.1.8', { labels, spec: { nodeName: 'node-1' } })]);
  await paste(lab, (await doctor()).findings);
  const { items } = await api.send('GET', '/api/v1/namespaces/kube-system/pods');
  expect(items.filter(({ metadata }) => metadata.deletionTimestamp)).toHaveLength(1);
  await plant([second]);
  expect(codesOf(await doctor())).toEqual([]);
});

test('the commands for pods that do not run show those pods', async () => {
  const stopped = { ready: false, spec: { nodeName: 'node-1' } };
  await plant([
    pod('kube-system/coredns-1', '10.244.1.9', { ...stopped, labels: KUBE_DNS }),
    pod('dns/agent-1', '192.0.2.1', { ...stopped, labels: { 'k8s-app': 'node-local-dns' } }),
    budget('kube-system/coredns', KUBE_DNS),
  ]);
  const report = await doctor();
  expect(codesOf(report)).toEqual(['agent-not-running', 'no-ready-replica']);
  expect(await paste(lab, report.findings)).toMatch(/^Name: +coredns-1$.*^Name: +agent-1$/ms);
});

test("with following off, the zones that doctor prints cover the Corefile's names", async () => {
  await plant([
    configMap('kube-system/coredns', {
      Corefile: readFixture('samples/k3s-imports.Corefile'),
      NodeHosts: '192.0.2.7 node-1.lan',
    }),
    configMap('kube-system/coredns-custom', {
      'corp.server': 'corp.example:53 {\nforward . 192.0.2.53\n}',
      'x.override': 'rewrite name regex (.*)\\.apps\\.example\\.org {1}.shop.svc.cluster.local',
    }),
  ]);
  expect(codesOf(await doctor())).toEqual([]);
  const { findings } = await doctor('--cluster-corefile', 'none');
  const zones = JSON.parse(`{${findings.map(({ fix }) => fix.split('\n')[1]).join(',')}}`);
  expect(Object.keys(zones).sort()).toEqual([
    'apps.example.org',
    'corp.example',
    'node-1.lan',
    'pear.example',
    'shop.pear.example',
  ]);
  const config = lab.file('mended.json', {
    mode: 'Required',
    kubeDNSOverrides: { '.': { forwardDestination: 'VnetDNS' }, ...zones },
  });
  expect(codesOf(await doctor('--cluster-corefile', 'none', '--config', config))).toEqual([]);
});

test('where CoreDNS is kept, what doctor prints makes the agent and its fallback agree when it is pasted', async () => {
  const [outside, stub, own] = await Promise.all(
    ['192.0.2.1', '192.0.2.2', '192.0.2.3'].map((address) =>
      mockUpstream(lab, (query) => (query.questions[0].type === 'A' ? always(address)(query) : {})),
    ),
  );
  const coredns = await freeAddress();
  const { host, port } = splitAddress(coredns);
  const Corefile = `.:53 {\nforward . /etc/resolv.conf\n}\nstub.example:53 {\nforward . ${stub.address}\n}\n`;
  const zones = {
    '.': { forwardDestination: 'VnetDNS', hosts: { 'pinned.example': '10.1.0.5' } },
    'own.example': { forwardTo: own.address },
  };
  const config = lab.file('kept.json', { mode: 'Required', kubeDNSOverrides: zones });
  const publish = (text) => plant([configMap('kube-system/coredns', { Corefile: text })]);
  const fixesFor = async (wanted) =>
    (await doctor('--cluster-corefile', 'none', '--config', config)).findings
      .filter(({ code }) => code === wanted)
      .map(({ fix }) => fix.slice(fix.indexOf('\n') + 1));

  /** Serves the Corefile and the agent's file, and returns both sides' answers with what the node's doctor finds. */
  async function serve(text) {
    const onLoopback = text
      .replaceAll(':53 {', `:${port} {\nbind ${host}`)
      .replaceAll('/etc/resolv.conf', outside.address);
    const server = lab.start(['coredns', '-conf', lab.file('kept.Corefile', onLoopback)]);
    await until('CoreDNS', async () => (await ask(coredns, 'up.example')).data.length > 0);
    const agent = await startAgent(lab, ['--config', config, '--upstream', outside.address, '--cluster-dns', coredns]);
    const answersOf = (address) =>
      Promise.all(
        ['x.stub.example', 'x.own.example', 'pinned.example'].map(async (name) => (await ask(address, name)).data[0]),
      );
    const { findings: found } = JSON.parse((await agent.ask('doctor', '--only', 'node', '--json')).stdout);
    const seen = [
      await answersOf(agent.dns),
      await answersOf(coredns),
      found.some(({ code }) => code === 'fallback-differs'),
    ];
    await Promise.all([agent.stop(), server.stop('SIGKILL')]);
    return seen;
  }

  await publish(Corefile);
  expect(await serve(Corefile)).toEqual([
    ['192.0.2.1', '192.0.2.3', '10.1.0.5'],
    ['192.0.2.2', '192.0.2.1', '192.0.2.1'],
    true,
  ]);
  const [pastedZones, pastedBlocks] = [await fixesFor('corefile-bypassed'), await fixesFor('fallback-differs')];
  lab.file(config, { mode: 'Required', kubeDNSOverrides: { ...zones, ...JSON.parse(`{${pastedZones}}`) } });
  const mended = [Corefile, ...pastedBlocks].join('\n');
  await publish(mended);
  const right = ['192.0.2.2', '192.0.2.3', '10.1.0.5'];
  expect(await serve(mended)).toEqual([right, right, false]);
  expect([await fixesFor('corefile-bypassed'), await fixesFor('fallback-differs')]).toEqual([[], []]);
});

describe("the cluster's Corefile", () => {
  const ROOT = '.:53 {\nkubernetes cluster.local\nforward . /etc/resolv.conf\n}\n';
  /** The stock NodeLocal DNSCache of our fixture has this zone of its own. */
  const MOVED = `${ROOT}example.net:53 {\nforward . 192.0.2.53\n}\n`;
  const publish = (text) => plant([configMap('kube-system/coredns', { Corefile: text })]);
  const textOf = ([{ fix }]) => fix.slice(fix.indexOf('\n') + 1);
  const withZones = (zones) =>
    lab.file('zones.json', {
      mode: 'Required',
      kubeDNSOverrides: { '.': { forwardDestination: 'VnetDNS' }, ...zones },
    });
  const notFollowing = () => doctor('--cluster-corefile', 'none', '--config', `${lab.root}/zones.json`);

  test('with a syntax error is found, and none of its routes is ok', async () => {
    await publish(ROOT);
    await breakAndMend('route', doctor, {
      code: 'corefile-invalid',
      damage: () => publish(ROOT.replace('}', '')),
      mend: () => publish(ROOT),
    });
  });

  test('with a zone that an agent would bypass', async () => {
    await Promise.all([publish(ROOT), withZones({})]);
    await breakAndMend('bypass', notFollowing, {
      code: 'corefile-bypassed',
      damage: () => publish(`${ROOT}corp.example:53 {\nforward . 192.0.2.53\n}`),
      mend: (findings) => withZones(JSON.parse(`{${textOf(findings)}}`)),
    });
  });

  test("without a zone of the agent's", async () => {
    await Promise.all([publish(ROOT), withZones({})]);
    await breakAndMend('coreDnsKnows', notFollowing, {
      code: 'fallback-differs',
      damage: () => withZones({ 'corp.example': { forwardTo: '192.0.2.53' } }),
      mend: (findings) => publish(ROOT + textOf(findings)),
    });
  });

  test.each([
    ['a stub domain', { stubDomains: '{"corp.example": ["192.0.2.53"]}' }, (text) => MOVED + text],
    ['upstreams', { upstreamNameservers: '["192.0.2.53"]' }, (text) => MOVED.replace(/forward.*/, text)],
  ])('without %s that only NodeLocal DNSCache has, while that is installed', async (_, data, mended) => {
    const stock = loadAll(readFixture('stock/node-local-dns.yaml'));
    await plant(stock.filter(({ kind }) => kind === 'ConfigMap' || kind === 'DaemonSet'));
    await publish(MOVED);
    await breakAndMend('nodeCacheZones', doctor, {
      code: 'stub-not-moved',
      damage: () => plant([configMap('kube-system/kube-dns', data)]),
      mend: (findings) => publish(mended(textOf(findings))),
    });
  });

  test('with a line that a resolver in the place of CoreDNS cannot run', async () => {
    const objects = loadAll(await kubectl(['kustomize', repoPath('manifests/overlays/kube-dns')]));
    const { metadata, spec } = objects.find(({ kind }) => kind === 'Deployment').spec.template;
    await plant([
      ...objects.filter(({ kind }) => ['ServiceAccount', 'DaemonSet', 'ConfigMap', 'Service'].includes(kind)),
      pod('kube-system/resolver', '10.244.1.9', { labels: metadata.labels, spec }),
    ]);
    await publish(ROOT.replace('forward', 'k8s_gateway gw.example\nforward'));
    expect(codesOf(await doctor())).toContain('corefile-unrunnable');
    await publish(ROOT);
    expect(codesOf(await doctor())).not.toContain('corefile-unrunnable');
  });
});
