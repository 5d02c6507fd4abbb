import { accessSync, constants } from 'node:fs';
import { request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import { request as httpsRequest } from 'node:https';
import type { Clock } from '../base/clock.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { type Fields, isFields, parseJson } from '../base/fields.js';
import { quote } from '../base/text.js';
import { readAll } from './body.js';
import { oidcSettingsOf, readKubeconfig, saveOidcSettings } from './kubeconfig-file.js';
import { routeTo } from './proxy.js';

// client-node fails to renew the token of the `oidc` auth-provider, so this file does it.

/** A token is renewed this much before its end, because the API server's clock may be ahead. */
const EARLY_MS = 10_000;
const TIMEOUT_MS = 30_000;

interface Reply {
  readonly status: number | undefined;
  readonly body: Fields;
}

const fieldsOf = (text: string): Fields => [parseJson(text)].find(isFields) ?? {};
const textOf = (settings: Fields, key: string): string => String(settings[key] ?? '');

function unexpiredToken(settings: Fields, clock: Clock): string | undefined {
  const token = textOf(settings, 'id-token');
  const { exp } = fieldsOf(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  return clock.wallNow() + EARLY_MS < Number(exp) * 1000 ? token : undefined;
}

/** Sends a GET to the issuer, or a POST if there is a form. */
async function ask(url: URL, settings: Fields, form?: Record<string, string>, auth?: string): Promise<Reply> {
  const config = new (await import('./kube-config.js')).KubeConfig();
  const caData = textOf(settings, 'idp-certificate-authority-data');
  const issuer = {
    name: 'issuer',
    server: url.href,
    ...(caData ? { caData } : { caFile: textOf(settings, 'idp-certificate-authority') }),
    skipTLSVerify: false,
    ...routeTo(url),
  };
  config.loadFromClusterAndUser(issuer, { name: 'issuer' });
  const headers: OutgoingHttpHeaders = form ? { 'content-type': 'application/x-www-form-urlencoded' } : {};
  const options = { method: form ? 'POST' : 'GET', headers, auth, signal: AbortSignal.timeout(TIMEOUT_MS) };
  await config.applyToHTTPSOptions(options);
  const request = (url.protocol === 'http:' ? httpRequest : httpsRequest)(url, options);
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    request
      .on('response', resolve)
      .on('error', reject)
      .end(String(new URLSearchParams(form))),
  );
  return { status: response.statusCode, body: fieldsOf(await readAll(response.setEncoding('utf8'))) };
}

/** Spends the refresh token, and returns the issuer's reply. */
async function refresh(settings: Fields): Promise<Fields> {
  const [issuer, id, secret, token] = ['idp-issuer-url', 'client-id', 'client-secret', 'refresh-token'].map((key) =>
    textOf(settings, key),
  );
  if (token === '') throw new Error('it has no refresh-token; log in again');
  if (!URL.canParse(issuer)) throw new Error('its idp-issuer-url is not a URL; write it as https://HOST/PATH');
  const discovery = new URL(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
  const described = await ask(discovery, settings);
  const endpoint = textOf(described.body, 'token_endpoint');
  if (!URL.canParse(endpoint)) throw new Error(`${discovery} gave HTTP ${described.status} and no token_endpoint`);
  const grant = { grant_type: 'refresh_token', refresh_token: token };
  // Issuers want the client's secret either in a header or in the form, and kubectl tries them in this order.
  const attempts = [
    { form: grant, auth: [id, secret].map(encodeURIComponent).join(':') },
    { form: { ...grant, client_id: id, ...(secret && { client_secret: secret }) } },
  ];
  const refusals = new Set<string>();
  for (const { form, auth } of attempts) {
    const { status, body } = await ask(new URL(endpoint), settings, form, auth);
    if (status === 200) return body;
    refusals.add(`HTTP ${status} ${quote(textOf(body, 'error'))}`);
  }
  throw new Error(`the issuer answered ${[...refusals].join(' and ')}; log in again`);
}

/** Gives a user's ID token, and renews it in the kubeconfig when it has expired. */
export class OidcLogin {
  /** An issuer may take a refresh token only once, so the clients of one process share a renewal. */
  private static readonly renewals = new Map<string, Promise<string>>();

  constructor(
    private settings: Fields,
    private readonly path: string,
    private readonly userName: string,
  ) {}

  async token(clock: Clock): Promise<string> {
    return unexpiredToken(this.settings, clock) ?? this.renewOnce(clock);
  }

  private renewOnce(clock: Clock): Promise<string> {
    const { path, userName } = this;
    const key = JSON.stringify([path, userName]);
    const renewal =
      OidcLogin.renewals.get(key) ??
      this.renew(clock)
        .catch((error) => {
          const fault = `cannot renew the oidc token of the user ${quote(userName)} in ${path}`;
          throw new OperatorError(`${fault}: ${messageOf(error)}`);
        })
        .finally(() => OidcLogin.renewals.delete(key));
    OidcLogin.renewals.set(key, renewal);
    return renewal;
  }

  private async renew(clock: Clock): Promise<string> {
    const { path, userName } = this;
    // kubectl may have renewed the token since the file was read.
    this.settings = oidcSettingsOf(readKubeconfig(path).user.get(userName)) ?? {};
    const present = unexpiredToken(this.settings, clock);
    if (present) return present;
    // A new refresh token that could not be saved would log the user out.
    accessSync(path, constants.W_OK);
    const reply = await refresh(this.settings);
    const [token, refreshToken] = [textOf(reply, 'id_token'), textOf(reply, 'refresh_token')];
    const changes = { ...(token && { 'id-token': token }), ...(refreshToken && { 'refresh-token': refreshToken }) };
    saveOidcSettings(path, userName, changes);
    if (token === '') throw new Error('the issuer gave no id_token; log in again with the scope "openid"');
    return token;
  }
}
