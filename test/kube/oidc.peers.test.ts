import { once } from 'node:events';
import { chmodSync, lstatSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:https';
import { delimiter } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { makeCertificate } from '../../scripts/lab/certificate.js';
import { freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { BIN } from '../../scripts/setup.mjs';
import { parseYaml } from '../../src/base/yaml.js';
import { sharedLab } from '../support/servers.js';

// One server imitates both the API server and an issuer that, like Dex, takes each refresh token only once.

const lab = sharedLab();
const issuer = {};
const idToken = (serial, seconds) =>
  `e30.${Buffer.from(JSON.stringify({ serial, exp: Math.floor(Date.now() / 1000) + seconds })).toString('base64url')}.c2ln`;

function grant({ authorization = '' }, form) {
  const inHeader = authorization === `Basic ${Buffer.from('lab:s%2Fcret').toString('base64')}`;
  const inForm = !authorization && form.get('client_id') === 'lab' && form.get('client_secret') === 's/cret';
  if (!(issuer.wantsSecretInForm ? inForm : inHeader)) return [401, { error: 'invalid_client' }];
  if (form.get('grant_type') !== 'refresh_token' || form.get('refresh_token') !== `refresh-${issuer.renewals}`)
    return [400, { error: 'invalid_grant' }];
  issuer.idToken = idToken(++issuer.renewals, 3600);
  const tokens = { access_token: 'unused', id_token: issuer.idToken, refresh_token: `refresh-${issuer.renewals}` };
  return [200, { ...tokens, ...issuer.replyWith }];
}

async function reply(request) {
  if (request.url === '/dex/.well-known/openid-configuration') return [200, { token_endpoint: `${issuer.url}token` }];
  if (request.url === '/dex/token') return grant(request.headers, new URLSearchParams(await textOf(request)));
  issuer.bearers.add(request.headers.authorization);
  return [200, { metadata: {}, items: [] }];
}

beforeAll(async () => {
  const address = await freeAddress();
  const paths = await makeCertificate(lab, lab.root, 'lab', `IP:${splitAddress(address).host}`);
  const [key, cert] = paths.map((path) => readFileSync(path, 'utf8'));
  Object.assign(issuer, { address, url: `https://${address}/dex/`, authority: paths[1] });
  const server = createServer({ key, cert }, async (request, response) => {
    const [status, body] = await reply(request);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  });
  await once(server.listen(splitAddress(address)), 'listening');
  lab.defer(() => server.close().closeAllConnections());
});
beforeEach(() => {
  Object.assign(issuer, { renewals: 0, bearers: new Set(), wantsSecretInForm: false, replyWith: {} });
});

function contentWith(settings) {
  const config = {
    'idp-issuer-url': issuer.url,
    'idp-certificate-authority': issuer.authority,
    'client-id': 'lab',
    'client-secret': 's/cret',
    'id-token': idToken(0, -60),
    'refresh-token': 'refresh-0',
    ...settings,
  };
  return {
    clusters: [
      { name: 'lab', cluster: { server: `https://${issuer.address}`, 'certificate-authority': issuer.authority } },
    ],
    users: [
      { name: 'no', user: { token: '010' } },
      { name: 'lab', user: { 'auth-provider': { name: 'oidc', config } } },
    ],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    'current-context': 'lab',
  };
}

const attempt = (command, kubeconfig) =>
  lab.attempt(command, { env: { HOME: lab.directory(), KUBECONFIG: kubeconfig } });
const kubectl = (kubeconfig) => attempt(['kubectl', 'get', '--raw', '/api'], kubeconfig);
const neardns = (kubeconfig) => attempt([process.execPath, BIN, 'doctor', '--only', 'cluster'], kubeconfig);
const read = (path) => parseYaml(readFileSync(path, 'utf8'))[0];

test.each([
  ['an expired token', () => ({})],
  ['no token yet', () => ({ 'id-token': undefined })],
  ['an issuer that wants the secret in the form', () => ({}), true],
  [
    "the issuer's authority in the file",
    () => ({
      'idp-certificate-authority': '/gone',
      'idp-certificate-authority-data': readFileSync(issuer.authority, 'base64'),
    }),
  ],
])('with %s, a command renews it once, and leaves the file as kubectl needs it', async (_, settings, inForm) => {
  issuer.wantsSecretInForm = inForm;
  const kubeconfig = lab.file('kubeconfig', contentWith(settings()));
  const { output } = await neardns(kubeconfig);
  expect([issuer.renewals, ...issuer.bearers], output).toEqual([1, `Bearer ${issuer.idToken}`]);
  expect(read(kubeconfig)).toEqual(
    contentWith({ ...settings(), 'id-token': issuer.idToken, 'refresh-token': 'refresh-1' }),
  );

  lab.file('kubeconfig', readFileSync(kubeconfig, 'utf8').replace(issuer.idToken, idToken(1, -60)));
  expect(await kubectl(kubeconfig)).toMatchObject({ status: 0 });
  issuer.bearers.clear();
  await neardns(kubeconfig);
  expect([issuer.renewals, ...issuer.bearers]).toEqual([2, `Bearer ${issuer.idToken}`]);
});

test("of several files only the user's is written, through its link and with its mode", async () => {
  const { users, ...rest } = contentWith({});
  const [first, target, link] = [lab.file('first', rest), lab.file('users', { users }), `${lab.root}/link`];
  const before = readFileSync(first, 'utf8');
  chmodSync(target, 0o640);
  rmSync(link, { force: true });
  symlinkSync(target, link);
  await neardns([first, link].join(delimiter));
  expect(readFileSync(target, 'utf8')).toContain('refresh-token: refresh-1');
  expect([readFileSync(first, 'utf8'), lstatSync(link).isSymbolicLink()]).toEqual([before, true]);
  expect(statSync(target).mode & 0o777).toBe(0o640);
});

test.each([
  [{ 'refresh-token': undefined }, 'it has no refresh-token'],
  [{ 'refresh-token': 'spent-secret' }, 'HTTP 400 "invalid_grant"'],
  [{ 'idp-certificate-authority': undefined }, 'self-signed certificate'],
  [{ 'idp-issuer-url': 'dex' }, 'its idp-issuer-url is not a URL'],
])('with %j, the cause is named and the file is left alone', async (settings, cause) => {
  const kubeconfig = lab.file('kubeconfig', contentWith(settings));
  const before = readFileSync(kubeconfig, 'utf8');
  const { output } = await neardns(kubeconfig);
  expect(output.replace(/\s+/g, ' ')).toContain(cause);
  expect(output).not.toContain('spent-secret');
  expect([readFileSync(kubeconfig, 'utf8'), issuer.bearers.size]).toEqual([before, 0]);
});

test('a new refresh token is kept even if the issuer gives no id_token with it', async () => {
  issuer.replyWith = { id_token: undefined };
  const kubeconfig = lab.file('kubeconfig', contentWith({}));
  expect((await neardns(kubeconfig)).output.replace(/\s+/g, ' ')).toContain('the issuer gave no id_token');
  expect(readFileSync(kubeconfig, 'utf8')).toContain(`refresh-token: refresh-${issuer.renewals}`);
});
