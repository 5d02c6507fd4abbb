import { beforeAll, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { ask, freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { externalName, namespace, service, slice } from '../../scripts/lab/objects.js';
import { outsideZone } from '../support/outside.js';
import { always } from '../support/replies.js';
import { mockUpstream, sharedLab, startResolver } from '../support/servers.js';

// A real CoreDNS and our resolver watch one API server. No agent runs, so this is the form that works anywhere.

const lab = sharedLab();
const scene = {};
beforeAll(async () => {
  const api = await startApiServer(lab);
  await api.create([
    ...['shop', 'kube-system'].map((name) => namespace(name)),
    service('shop/cart', '10.99.0.1'),
    service('shop/db', 'None'),
    slice('shop/db', ['db-0=10.244.0.6', '10.244.0.7']),
    service('shop/idle', 'None'),
    externalName('shop/registry', 'ghcr.io'),
  ]);
  const [outside, stub, coredns] = await Promise.all([
    mockUpstream(lab, outsideZone),
    mockUpstream(lab, (query) => (query.questions[0].type === 'A' ? always('10.1.0.5')(query) : {})),
    freeAddress(),
  ]);
  const { host, port } = splitAddress(coredns);
  const kubernetes = `kubeconfig ${api.kubeconfig} lab\npods insecure\nfallthrough in-addr.arpa ip6.arpa`;
  const root = `kubernetes cluster.local in-addr.arpa ip6.arpa {\n${kubernetes}\n}\nforward . ${outside.address}`;
  const additions = `hosts /dev/null {\n10.1.0.8 registry.example\nfallthrough\n}\n`;
  const Corefile = `.:53 {\n${additions}${root}\n}\ncorp.example:53 {\nforward . ${stub.address}\n}\n`;
  lab.start(['coredns', '-conf', lab.file('Corefile', Corefile.replaceAll(':53 {', `:${port} {\nbind ${host}`))]);
  const resolver = await startResolver(lab, ['--kubeconfig', api.kubeconfig, '--upstream', outside.address]);
  await until('CoreDNS', async () => (await ask(coredns, 'db-0.db.shop.svc.cluster.local')).data.length > 0);
  await until('the resolver', resolver.ready);
  const flags = ['--server', resolver.dns, '--against', coredns, '--kubeconfig', api.kubeconfig, '--settle=0s'];
  scene.compare = (...more) => lab.neardns(['compare', ...flags, '--state-dir', lab.root, ...more]);
  scene.publish = () =>
    api.create([
      {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata: { namespace: 'kube-system', name: 'coredns' },
        data: { Corefile },
      },
    ]);
});

test('every kind of cluster record is the same as from CoreDNS', async () => {
  const { status, stdout } = await scene.compare('--json');
  const [{ differences, questions, unanswered }] = JSON.parse(stdout).comparisons;
  expect([status, differences, unanswered]).toEqual([0, [], 0]);
  expect(questions.records).toBeGreaterThan(30);
});

test("the Corefile's zones and hosts are found in the cluster, and grouped by their lines", async () => {
  await scene.publish();
  const { status, stdout } = await scene.compare('--json');
  const byLine = JSON.parse(stdout).comparisons[0].differences.map(({ corefileLine, questions }) => [
    corefileLine,
    [...new Set(questions.map(({ name }) => name))],
  ]);
  expect([status, byLine]).toEqual([
    1,
    expect.arrayContaining([
      ['/etc/coredns/Corefile:14', ['corp.example.', 'neardns-compare.corp.example.']],
      ['/etc/coredns/Corefile:2', ['registry.example.']],
    ]),
  ]);
});

test.each([
  [['--against', '127.0.0.1:1'], 1, 'gives no reply, so there is nothing to compare with'],
  [['--names', '/nonexistent'], 1, 'cannot read /nonexistent'],
  [['--cluster-corefile', '/nonexistent'], 1, '/nonexistent'],
  [['--rate', '0'], 2, '--rate'],
])('with %j it fails, and never says that all is well', async (flags, status, message) => {
  expect(await scene.compare(...flags)).toMatchObject({ status, stdout: '', stderr: expect.stringContaining(message) });
});
