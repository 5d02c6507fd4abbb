import { beforeAll, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { until } from '../../scripts/lab/lab.js';
import { namespace, pod, service, slice } from '../../scripts/lab/objects.js';
import { untimedReport } from '../support/doctor.js';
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
    ...Object.entries({ wrong: 80, misnamed: 'web', right: 'http' }).flatMap(([name, targetPort], index) => [
      service(`shop/${name}`, {
        clusterIP: `10.99.1.${index + 1}`,
        selector: { app: 'api' },
        ports: [{ port: 80, targetPort }],
      }),
      slice(`shop/${name}`, ['10.244.0.8']),
    ]),
    pod('shop/api-0', '10.244.0.8', {
      labels: { app: 'api' },
      spec: { containers: [{ name: 'app', image: 'app', ports: [{ name: 'http', containerPort: 8080 }] }] },
    }),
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
  return untimedReport({ stdout }).findings;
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

test.each(['wrong', 'misnamed'])(
  'explain finds that no pod declares the target port of the Service %s',
  async (name) => {
    expect(await findings('explain', name, '--namespace', 'shop', '--server', resolver.dns)).toMatchObject([
      { code: 'target-port', fix: expect.stringContaining('8080 (http)') },
    ]);
  },
);

test.each(['web-0.web', 'right'])('explain finds nothing wrong with %s', async (name) => {
  expect(await findings('explain', name, '--namespace', 'shop', '--server', resolver.dns)).toEqual([]);
});
