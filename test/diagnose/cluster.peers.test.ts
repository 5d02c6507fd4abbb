import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { beforeAll, expect, test } from 'vitest';
import { pathOf, startApiServer } from '../../scripts/lab/api-server.mjs';
import { until } from '../../scripts/lab/lab.mjs';
import { namespace, pod, service, slice } from '../../scripts/lab/objects.mjs';
import { readFixture, repoPath } from '../support/fixtures.js';
import { outsideZone } from '../support/outside.js';
import { mockUpstream, sharedLab, startResolver } from '../support/servers.js';

const lab = sharedLab();
let api = {};
let resolver = {};
beforeAll(async () => {
  api = await startApiServer(lab);
  await api.create([
    ...['shop', 'bank', 'kube-system'].map((name) => namespace(name)),
    service('bank/ledger', '10.99.0.1'),
    service('shop/orphan', { clusterIP: 'None', selector: { app: 'nobody' } }),
    service('shop/starting', { clusterIP: 'None', selector: { app: 'starting' } }),
    pod('shop/starting-0', '10.244.0.5', { labels: { app: 'starting' }, ready: false }),
    service('shop/unnamed', { clusterIP: '10.99.0.2', ports: [{ port: 80 }] }),
    service('shop/web', 'None'),
    slice('shop/web', ['web-0=10.244.0.6']),
  ]);
  resolver = await startResolver(lab, [
    '--kubeconfig',
    api.kubeconfig,
    '--upstream',
    (await mockUpstream(lab, outsideZone)).address,
  ]);
  await until('readiness', resolver.ready);
});

async function findings(...args) {
  const { stdout, status } = await lab.neardns([
    ...args,
    '--kubeconfig',
    api.kubeconfig,
    '--state-dir',
    lab.root,
    '--json',
  ]);
  const report = JSON.parse(stdout);
  expect(status).toBe(report.findings.length > 0 ? 1 : 0);
  return report.findings;
}

test.each([
  ['wbe', 'no-such-service', 'did you mean web'],
  ['ledger', 'other-namespace', 'ledger.bank'],
  ['ledger.shop', 'other-namespace', 'ledger.bank'],
  ['orphan', 'selector-matches-no-pod', '--show-labels'],
  ['starting-0.starting', 'no-ready-pod', 'app=starting'],
  ['_http._tcp.unnamed', 'port-unnamed', 'name: http'],
  ['_grpc._tcp.web', 'port-mismatch', '_http._tcp'],
  ['web-1.web', 'no-such-endpoint', 'web-0'],
  ['10.244.0.6.shop.pod.cluster.local', 'pod-address-dots', '10-244-0-6.shop.pod'],
])('explain says why %s has no records', async (name, code, fix) => {
  expect(await findings('explain', name, '--namespace', 'shop', '--server', resolver.dns)).toEqual([
    expect.objectContaining({ code, fix: expect.stringContaining(fix) }),
  ]);
});

test('explain finds nothing wrong with a name that resolves', async () => {
  expect(await findings('explain', 'web-0.web', '--namespace', 'shop', '--server', resolver.dns)).toEqual([]);
});

test('doctor names each planted fault, and nothing once its fixes are applied', async () => {
  const labels = { 'k8s-app': 'kube-dns' };
  const replica = (name, nodeName) => pod(`kube-system/${name}`, '10.244.0.9', { labels, spec: { nodeName } });
  const configMap = (name, data) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace: 'kube-system', name },
    data,
  });
  const allowing = load(readFileSync(repoPath('manifests/policies/network-policy.yaml'), 'utf8'));
  allowing.metadata.namespace = 'shop';
  const onlyKubeDns = {
    ...allowing,
    metadata: { namespace: 'shop', name: 'only-kube-dns' },
    spec: { ...allowing.spec, egress: [{ to: allowing.spec.egress[0].to.slice(2) }] },
  };
  await api.create([
    replica('coredns-a', 'node-1'),
    replica('coredns-b', 'node-1'),
    onlyKubeDns,
    configMap('coredns', { Corefile: readFixture('samples/k3s-imports.Corefile'), NodeHosts: '192.0.2.7 node-1.lan' }),
    configMap('coredns-custom', {
      'corp.server': 'corp.example:53 {\nforward . 192.0.2.53\n}',
      'x.override': 'rewrite name regex (.*)\\.apps\\.example\\.org {1}.shop.svc.cluster.local',
    }),
  ]);
  const found = await findings('doctor');
  const blocks = found.filter(({ code }) => code === 'corefile-bypassed').map(({ fix }) => fix.split('\n')[1]);
  expect(new Set(found.map(({ code }) => code))).toEqual(
    new Set(['replicas-on-one-node', 'no-disruption-budget', 'network-policy', 'corefile-bypassed']),
  );
  const zones = JSON.parse(`{${blocks.join(',')}}`);
  expect(Object.keys(zones).sort()).toEqual([
    'apps.example.org',
    'corp.example',
    'node-1.lan',
    'pear.example',
    'shop.pear.example',
  ]);

  const budget = {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { namespace: 'kube-system', name: 'coredns' },
    spec: { maxUnavailable: 1, selector: { matchLabels: labels } },
  };
  await api.send('DELETE', pathOf(replica('coredns-b')));
  await api.create([replica('coredns-c', 'node-2'), budget, allowing]);
  const config = lab.file('mended.json', {
    mode: 'Required',
    kubeDNSOverrides: { '.': { forwardDestination: 'VnetDNS' }, ...zones },
  });
  expect(await findings('doctor', '--config', config)).toEqual([]);
});
