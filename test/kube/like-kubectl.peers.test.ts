import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { beforeAll, expect, test } from 'vitest';
import { makeCertificate } from '../../scripts/lab/certificate.js';
import { freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { BIN } from '../../scripts/setup.mjs';
import { parseYaml } from '../../src/base/yaml.js';
import { readAll } from '../../src/kube/body.js';
import { ApiClient } from '../../src/kube/client.js';
import { FakeClock } from '../support/fake-clock.js';
import { sharedLab } from '../support/servers.js';

// A real kubectl and our commands use the same kubeconfig, against a server that notes who each says that it is.

const lab = sharedLab();
const API_VERSION = 'client.authentication.k8s.io/v1';
const RUNS = `${lab.root}/runs`;
const server = { seen: [], status: 200 };
const pems = {};
beforeAll(async () => {
  server.address = await freeAddress();
  const paths = await makeCertificate(lab, lab.root, 'lab', `IP:${splitAddress(server.address).host}`);
  [pems.key, pems.cert] = paths.map((path) => readFileSync(path, 'utf8'));
  for (const part of ['key', 'cert']) lab.file(`${part}.pem`, pems[part]);
  lab.file('token', 'from-file\n');
  const listening = createServer({ ...pems, requestCert: true, rejectUnauthorized: false }, (request, response) => {
    const headers = Object.entries(request.headersDistinct).filter(([name]) =>
      /^(authorization|impersonate)/.test(name),
    );
    server.seen.push({ ...Object.fromEntries(headers), certificate: request.socket.getPeerCertificate().subject?.CN });
    response.writeHead(server.status).end('{"metadata": {}, "items": []}');
  });
  await once(listening.listen(splitAddress(server.address)), 'listening');
  lab.defer(() => listening.close().closeAllConnections());
});

/** The plugin notes each run, prompts on standard error, and prints the credential in $STATUS. */
function plugin(status, more) {
  const script = `#!/bin/sh\nprintf '{"args": "%s", "info": %s}\\n' "$*" "$(echo "$KUBERNETES_EXEC_INFO")" >>${RUNS}
echo 'Please log in' >&2\nprintf '{"kind": "ExecCredential", "apiVersion": "${API_VERSION}", "status": %s}' "$STATUS"\n`;
  chmodSync(lab.file('bin/plugin', script), 0o755);
  const env = [{ name: 'STATUS', value: JSON.stringify(status) }];
  return { apiVersion: API_VERSION, command: 'bin/plugin', interactiveMode: 'IfAvailable', env, ...more };
}

function kubeconfigOf(user) {
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'lab' } }];
  const cluster = { server: `https://${server.address}`, 'certificate-authority': 'cert.pem', extensions };
  return lab.file('kubeconfig', {
    clusters: [{ name: 'lab', cluster }],
    users: user ? [{ name: 'lab', user }] : null,
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: user && 'lab' } }],
    'current-context': 'lab',
  });
}

const runs = () => (existsSync(RUNS) ? readFileSync(RUNS, 'utf8').trim().split('\n').map(JSON.parse) : []);

async function observe(command, input) {
  rmSync(RUNS, { force: true });
  server.seen.length = 0;
  const { output } = await lab.attempt(command, { cwd: '/', input, env: { HOME: lab.directory() } });
  return { seen: server.seen.at(0), runs: runs(), prompted: output.includes('Please log in'), output };
}

const kubectl = (kubeconfig) => ['kubectl', '--kubeconfig', kubeconfig, 'get', '--raw', '/api'];
const neardns = (kubeconfig) => [process.execPath, BIN, 'doctor', '--only', 'cluster', '--kubeconfig', kubeconfig];
const inTerminal = (command) => ['script', '-qec', command.join(' '), '/dev/null'];
const impersonation = {
  as: 'zoë',
  'as-uid': '7',
  'as-groups': ['dev', 'ops'],
  'as-user-extra': { 'lab.example/team': ['a', 'b'] },
};

test.each([
  ['a token file, and impersonation', () => ({ token: 'inline', tokenFile: 'token', ...impersonation })],
  ['a password', () => ({ username: 'dev', password: 'secret' })],
  ['a certificate', () => ({ 'client-certificate': 'cert.pem', 'client-key': 'key.pem' })],
  [
    'a plugin',
    () => ({ exec: plugin({ token: 't' }, { args: ['a', 'b'], provideClusterInfo: true }), ...impersonation }),
  ],
  ["a plugin's certificate", () => ({ exec: plugin({ clientCertificateData: pems.cert, clientKeyData: pems.key }) })],
  ['a token beside a plugin', () => ({ token: 'inline', exec: plugin({ token: 't' }) })],
])('with %s, the server and the plugin see what they see from kubectl', async (_, userOf) => {
  const kubeconfig = kubeconfigOf(userOf());
  const { output, ...theirs } = await observe(kubectl(kubeconfig));
  expect(theirs.seen, output).toBeDefined();
  expect(await observe(neardns(kubeconfig))).toEqual({ ...theirs, output: expect.any(String) });
  expect(server.seen.length).toBeGreaterThan(3);
});

test.each(['Always', 'Never'])('in a terminal, interactiveMode %s means what it does to kubectl', async (mode) => {
  const kubeconfig = kubeconfigOf({ exec: plugin({ token: 't' }, { interactiveMode: mode }) });
  for (const commandOf of [kubectl, neardns])
    expect((await observe(inTerminal(commandOf(kubeconfig)))).runs).toMatchObject([
      { info: { spec: { interactive: mode === 'Always' } } },
    ]);
});

async function connect(user) {
  rmSync(RUNS, { force: true });
  const clock = new FakeClock();
  const api = await ApiClient.connect({ kubeconfig: kubeconfigOf(user) }, clock);
  return { clock, get: () => api.open('/api', 20_000).then(readAll) };
}

test('a context without a user still checks the server against its authority', async () => {
  expect(await (await connect(undefined)).get()).toContain('items');
});

test.each([
  [
    { command: 'no-such-plugin', installHint: 'Ask for it in #lab' },
    /"no-such-plugin" is not installed. Ask for it in #lab/,
  ],
  [{ command: 'false' }, /ended with status 1/],
  [{ command: 'echo', args: ['a secret'] }, /printed no ExecCredential with a status$/],
  [{ interactiveMode: 'Always' }, /standard input is not a terminal/],
  [{ apiVersion: 'client.authentication.k8s.io/v1beta1' }, /answered with the apiVersion/],
])('a plugin with %j fails with its cause', async (more, message) => {
  await expect((await connect({ exec: plugin({ token: 't' }, more) })).get()).rejects.toThrow(message);
});

test('a plugin runs again once its credential has expired or been refused, and not before', async () => {
  const { clock, get } = await connect({ exec: plugin({ token: 'u', expirationTimestamp: '2026-01-01T01:00:00Z' }) });
  const runsAfter = async (ms) => {
    await clock.advance(ms);
    await Promise.allSettled([get(), get()]);
    return runs().length;
  };
  expect([await runsAfter(0), await runsAfter(600_000)]).toEqual([1, 1]);
  server.status = 401;
  expect([await runsAfter(0), await runsAfter(0), await runsAfter(0)]).toEqual([1, 2, 2]);
  server.status = 200;
  expect([await runsAfter(3000), await runsAfter(3000), await runsAfter(3_600_000)]).toEqual([3, 3, 4]);
});

test('YAML has the values that it has for kubectl', async () => {
  const words =
    'yes No ON off y N tRue ~ null 010 08 0o17 0x1F 0b11 1_000 +5 1e3 .5 1. 1:30 2024-01-01 10.0.0.1 1.2.3 _1 0x';
  const text = `apiVersion: lab.example/v1\nkind: Sample\nmetadata: {name: sample}\nbase: &base {a: 1}
merged: {<<: *base, b: "no", c: !!str 5, d: }\nvalues:\n${words.replace(/(\S+) ?/g, '- $1\n')}`;
  const command = [
    'kubectl',
    'patch',
    '--local',
    '--type=merge',
    '-p',
    '{}',
    '-o',
    'json',
    '-f',
    lab.file('sample.yaml', text),
  ];
  expect(parseYaml(text)).toEqual([JSON.parse(await lab.run(command, { env: { HOME: lab.root } }))]);
});
