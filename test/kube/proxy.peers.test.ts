import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { makeCertificate } from '../../scripts/lab/certificate.js';
import { readAll } from '../../src/kube/body.js';
import { ApiClient } from '../../src/kube/client.js';
import { FakeClock } from '../support/fake-clock.js';
import { testLab } from '../support/servers.js';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

test.each([
  ['proxy-url', 'own', 'Bearer secret'],
  ['HTTPS_PROXY', 'own', 'Bearer secret'],
  ['proxy-url', 'other', expect.stringMatching(/self.signed certificate/)],
])('through %s, a TLS tunnel that trusts its %s authority ends with %s', async (setting, trusted, outcome) => {
  const lab = testLab();
  const make = () => makeCertificate(lab, lab.directory(), 'api.invalid', 'DNS:api.invalid');
  const [key, certificate] = await make();
  const tls = { key: readFileSync(key), cert: readFileSync(certificate) };
  const port = await listen(createSecureServer(tls, ({ headers }, response) => response.end(headers.authorization)));
  const seen = { requests: [], bytes: '' };
  const proxy = createServer().on('connect', ({ url, headers }, socket) => {
    seen.requests.push([url, atob(headers['proxy-authorization'].slice('Basic '.length))]);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.on('data', (chunk) => Object.assign(seen, { bytes: seen.bytes + chunk })).on('error', () => {});
    socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket);
  });
  const proxyUrl = `http://me:word@127.0.0.1:${await listen(proxy)}`;
  vi.stubEnv('HTTPS_PROXY', setting === 'HTTPS_PROXY' ? proxyUrl : '');
  vi.stubEnv('NO_PROXY', 'elsewhere.invalid');
  onTestFinished(() => void vi.unstubAllEnvs());
  const cluster = {
    server: 'https://api.invalid:6443',
    'certificate-authority': trusted === 'own' ? certificate : (await make())[1],
    ...(setting === 'proxy-url' && { 'proxy-url': proxyUrl }),
  };
  const kubeconfig = lab.file('kubeconfig', {
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'c', user: { token: 'secret' } }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    'current-context': 'c',
  });
  const api = await ApiClient.connect({ kubeconfig }, new FakeClock());
  expect(await api.open('/', 60_000).then(readAll, (error) => error.message)).toEqual(outcome);
  expect(seen.requests).toEqual([['api.invalid:6443', 'me:word']]);
  expect(seen.bytes).not.toContain('secret');
});
