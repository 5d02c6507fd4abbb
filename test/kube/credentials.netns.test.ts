// The build bundles only a part of client-node, so each kind of credential is tried through the built executable.
// Root is needed only to mount a service account where a pod has it.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startApiServer } from '../../scripts/lab/api-server.js';
import { NEW_CERTIFICATE } from '../../scripts/lab/certificate.js';
import { freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { Host, until } from '../../scripts/lab/lab.js';
import { service } from '../../scripts/lab/objects.js';
import { pathOfTool } from '../../scripts/tools.js';
import { sharedLab, startResolver } from '../support/servers.js';

const RBAC = 'rbac.authorization.k8s.io';
const lab = sharedLab();
const [key, certificate] = ['client.key', 'client.crt'].map((name) => join(lab.root, name));
let api = {};
let token = '';

beforeAll(async () => {
  api = await startApiServer(lab);
  const rules = [{ apiGroups: ['', 'discovery.k8s.io'], resources: ['*'], verbs: ['list', 'watch'] }];
  await api.create([
    service('default/hello', '10.96.7.7'),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: 'default', name: 'dns' } },
    { apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: { name: 'dns' }, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: 'dns' },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'dns' },
      subjects: [
        { kind: 'ServiceAccount', namespace: 'default', name: 'dns' },
        { kind: 'User', name: 'dns' },
      ],
    },
  ]);
  token = (await api.send('POST', '/api/v1/namespaces/default/serviceaccounts/dns/token', { spec: {} })).status.token;
  const authority = ['-CA', api.access.caFile, '-CAkey', join(dirname(api.access.caFile), 'key.pem')];
  const request = [...NEW_CERTIFICATE, '-subj', '/CN=dns'];
  await lab.run(['openssl', ...request, ...authority, '-keyout', key, '-out', certificate]);
});

const read = (path) => readFileSync(path, 'utf8');
const base64 = (path) => readFileSync(path, 'base64');

/** A credential plugin that prints this status. */
function plugin(status) {
  const apiVersion = 'client.authentication.k8s.io/v1';
  const output = lab.file(join(lab.directory(), 'credential.json'), { apiVersion, kind: 'ExecCredential', status });
  return { exec: { apiVersion, command: 'cat', args: [output], interactiveMode: 'Never' } };
}

async function expectRecords(host, args, options) {
  const resolver = await startResolver(host, [...args, '--upstream', await freeAddress()], options);
  await until('readiness', resolver.ready, 60_000);
  expect((await resolver.query('hello.default.svc.cluster.local')).data).toEqual(['10.96.7.7']);
  await resolver.stop('SIGKILL');
  expect(resolver.stderr).toBe('');
}

test.each([
  ['a token', () => ({ token })],
  ['a token file', () => ({ tokenFile: lab.file('token', `${token}\n`) })],
  ['a client certificate in files', () => ({ 'client-certificate': certificate, 'client-key': key })],
  ['an inline certificate', () => ({ 'client-certificate-data': base64(certificate), 'client-key-data': base64(key) })],
  ['an exec plugin that gives a token', () => plugin({ token })],
  [
    'an exec plugin that gives a key',
    () => plugin({ clientCertificateData: read(certificate), clientKeyData: read(key) }),
  ],
])('a kubeconfig with %s is accepted', (_, user) => expectRecords(lab, ['--kubeconfig', api.kubeconfigFor(user())]));

test.each([
  ['this Node', () => process.execPath],
  ["the image's Node", () => pathOfTool('node24')],
])("a pod's service account is accepted on %s", async (_, node) => {
  const run = lab.directory();
  const files = { token, 'ca.crt': read(api.access.caFile), namespace: 'default' };
  for (const [name, text] of Object.entries(files))
    lab.file(join(run, 'secrets/kubernetes.io/serviceaccount', name), text);
  const pod = new Host(lab, ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /var/run && exec "$@"', run]);
  const { host, port } = splitAddress(new URL(api.access.url).host);
  const env = { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: String(port) };
  await expectRecords(pod, [], { env, node: node() });
});

test('without credentials the same API server refuses, and the resolver is not ready', async () => {
  const resolver = await startResolver(lab, ['--kubeconfig', api.kubeconfigFor({}), '--upstream', await freeAddress()]);
  await resolver.waitFor(/HTTP 403/);
  expect(await resolver.ready()).toBe(false);
});
