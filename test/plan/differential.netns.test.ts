import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { loadAll } from 'js-yaml';
import { beforeAll, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { agentOf, COREDNS, LAYOUTS, PODS, resolverOf, SERVERS, SIDECAR } from '../../scripts/lab/differential.js';
import { Namespace } from '../../scripts/lab/netns.js';
import { externalName, list, namespace, pod, service, slice } from '../../scripts/lab/objects.js';
import { clusters } from '../support/corefile-grammar.js';
import { DEFAULT_COREFILES } from '../support/default-corefiles.js';
import { repoPath } from '../support/fixtures.js';
import { factor, seed } from '../support/properties.js';
import { sharedLab } from '../support/servers.js';

// Each Corefile runs in a real CoreDNS, which watches a real API server. Our engine reads the same objects from a file.

const lab = sharedLab();
const COUNT = factor > 1 ? 100 * factor : 64;
const BATCH = 200;
const OBJECTS = [
  namespace('demo', { tier: 'open' }),
  namespace('bank'),
  service('demo/web', { clusterIP: '10.96.1.1', externalIPs: ['192.0.2.80'] }, { labels: { app: 'web' } }),
  service('bank/vault', '10.96.1.2'),
  service('demo/peers', 'None'),
  slice('demo/peers', ['one=10.244.3.1', 'two=10.244.3.2']),
  externalName('demo/ext', 'db.corp.example'),
  ...['demo', 'bank'].map((space) => ({
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { namespace: space, name: 'default' },
  })),
  ...PODS.map((address, index) => pod(`demo/client${index}`, address)),
];
const QUESTIONS = [
  ...[
    'www',
    'db.corp',
    'x.lab',
    'shop',
    'registry',
    'secret',
    'web.apps',
    'web.demo.apps',
    'nope',
    'alias',
    'dangling',
  ].map((name) => `${name}.example`),
  ...['web.demo', 'vault.bank', 'web.bank', 'old.demo', 'peers.demo', 'one.peers.demo', 'ext.demo', 'web.nowhere'].map(
    (name) => `${name}.svc.cluster.local`,
  ),
  ...['10-244-0-2.demo.pod', '10-1-2-3.demo.pod', '10-1-2-3.bank.pod', 'www.example.demo.svc', 'www.example'].map(
    (name) => `${name}.cluster.local`,
  ),
  ...['1.1.96.10', '2.1.96.10', '1.3.244.10', '5.0.1.10'].map((name) => `${name}.in-addr.arpa PTR`),
  ...['node1', 'localhost', 'www.example AAAA', 'www.example TXT', 'web.demo.svc.cluster.local AAAA'],
  ...['astray.example', 'www.example SOA', 'alias.example A +do', 'nope.example A +do', 'shop.example A +ad'],
  ...['dns.cluster.local', 'tcp.web.demo.svc.cluster.local'],
  ...['WWW.Example', 'Shop.Example', 'Web.Demo.svc.cluster.local', 'bank.svc.cluster.local'],
  ...['_http._tcp.web.demo', '_http._tcp.peers.demo'].map((name) => `${name}.svc.cluster.local SRV`),
];

function shippedVariables(path) {
  const workload = loadAll(readFileSync(repoPath(`manifests/base/${path}`), 'utf8')).find(({ spec }) => spec?.template);
  return Object.fromEntries(workload.spec.template.spec.containers[0].env.map(({ name, value }) => [name, value]));
}

let compare = async () => [];
beforeAll(async () => {
  const [node, coredns] = ['node', 'coredns'].map((role) => new Namespace(lab, role));
  const own = [
    ...Object.values(SERVERS),
    ...PODS,
    ...LAYOUTS.flatMap((_, index) => [agentOf(index), resolverOf(index)]),
  ];
  node.ip(
    ...own.map((address) => `address add ${address}/32 dev lo`),
    `link add coredns type veth peer name eth0 netns ${coredns.name}`,
    'address add 10.244.1.1/24 dev coredns',
    'link set coredns up',
  );
  coredns.ip(`address add ${COREDNS}/24 dev eth0`, 'link set eth0 up', 'route add default via 10.244.1.1');
  node.setResolvConf(`nameserver ${SERVERS.node}\n`);
  const sidecar = `.:${SIDECAR.split(':')[1]} {\nbind 127.0.0.1\nforward . ${SERVERS.sidecar}\n}`;
  coredns.start(['coredns', '-conf', lab.file('sidecar', sidecar)]);
  const api = await startApiServer(coredns);
  await api.create(OBJECTS);
  const account = lab.directory();
  lab.file(`${account}/ca.crt`, readFileSync(api.access.caFile));
  lab.file(`${account}/token`, JSON.parse(readFileSync(api.kubeconfig, 'utf8')).users[0].user.token);
  const { hostname, port } = new URL(api.access.url);
  const surroundings = {
    prefix: coredns.prefix,
    account,
    apiVariables: { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
    records: lab.file('records.json', list(OBJECTS.filter(({ kind }) => kind !== 'ServiceAccount'))),
    agentConfig: repoPath('manifests/base/agent/localdnsconfig.json'),
    shipped: { agent: shippedVariables('agent/agent.yaml'), resolver: shippedVariables('resolver/resolver.yaml') },
    questions: QUESTIONS,
  };
  compare = (all) => node.call('differential.ts', 'compareAll', all, surroundings);
});

test("the distributions' Corefiles keep both shortcuts, and every answer", async () => {
  // This CoreDNS is older than the option `disable`.
  const texts = Object.values(DEFAULT_COREFILES).map((text) =>
    text.replace(/disable .*/g, '').replaceAll('/etc/coredns', 'DIR'),
  );
  const results = await compare(
    texts.map((Corefile) => ({ layout: 'base', shared: { Corefile, NodeHosts: '10.1.0.1 node1\n' } })),
  );
  expect(results).toEqual(texts.map(() => ({ differences: [], shortcuts: 2 })));
});

test(`${COUNT} generated Corefiles give CoreDNS's answers, with the agent alive and dead`, async () => {
  const all = fc.sample(clusters, { seed, numRuns: COUNT, unbiased: true });
  const results = [];
  for (let start = 0; start < COUNT; start += BATCH) results.push(...(await compare(all.slice(start, start + BATCH))));
  const wrong = results.flatMap(({ differences }, index) =>
    differences.length > 0
      ? [[all[index].layout, all[index].shared.Corefile, ...differences.slice(0, 4)].join('\n')]
      : [],
  );
  const run = results.filter(({ isRefused }) => !isRefused);
  const counts = [0, 1, 2].map((count) => run.filter(({ shortcuts }) => shortcuts === count).length);
  if (factor > 1)
    console.log(`CoreDNS ran ${run.length} Corefiles, of which ${counts.join(', ')} had 0, 1, 2 shortcuts`);
  expect(wrong.slice(0, 8).join('\n\n'), `${wrong.length} Corefiles differ`).toBe('');
  // The grammar must go on reaching CoreDNS, and both sides of each proof.
  expect(run.length).toBeGreaterThan(0.5 * COUNT);
  expect(Math.min(...counts)).toBeGreaterThan(0.05 * COUNT);
});
