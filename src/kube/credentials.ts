import { existsSync } from 'node:fs';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import type { Cluster, KubeConfig } from '@kubernetes/client-node';
import type { Clock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { type Fields, isFields } from '../base/fields.js';
import { readText } from '../base/files.js';
import { quote, suggest } from '../base/text.js';
import { MIB } from '../base/units.js';
import type { ApiAccess } from '../config/model.js';
import { CredentialPlugin } from './credential-plugin.js';
import { type Kubeconfig, oidcSettingsOf, readKubeconfig } from './kubeconfig-file.js';
import { OidcLogin } from './oidc.js';
import { routeTo } from './proxy.js';

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';
const PLUGIN_EXTENSION = 'client.authentication.k8s.io/exec';
const STATIC_HEADERS = ['token', 'tokenFile', 'username'];
const STATIC_CREDENTIALS = [...STATIC_HEADERS, 'client-certificate', 'client-certificate-data'];

/** The chosen context's entries in a kubeconfig, for the fields that client-node does not know. */
interface Chosen {
  readonly cluster: Fields;
  readonly user: Fields;
  readonly context: Fields;
  readonly login?: OidcLogin | undefined;
}

/** Node sends a header as Latin-1, and the API server reads it as UTF-8. */
const headerValue = (value: unknown): string => Buffer.from(String(value)).toString('latin1');

function impersonationHeaders(user: Fields): OutgoingHttpHeaders {
  const extras = Object.entries(isFields(user['as-user-extra']) ? user['as-user-extra'] : {});
  const fields: [string, unknown][] = [
    ['User', user.as],
    ['Uid', user['as-uid']],
    ['Group', user['as-groups']],
    ...extras.map(([key, values]): [string, unknown] => [
      `Extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`,
      values,
    ]),
  ];
  return Object.fromEntries(
    fields.flatMap(([name, value]) => (value ? [[`Impersonate-${name}`, [value].flat().map(headerValue)]] : [])),
  );
}

/** As in client-go, a token or a certificate in the file goes before the plugin. */
function pluginOf({ user, cluster }: Chosen): CredentialPlugin | undefined {
  if (!isFields(user.exec) || STATIC_CREDENTIALS.some((key) => user[key])) return undefined;
  const { extensions, 'certificate-authority': path, ...described } = cluster;
  const extension = [extensions].flat().find((each) => isFields(each) && each.name === PLUGIN_EXTENSION);
  return CredentialPlugin.of(user.exec, {
    ...(path ? { 'certificate-authority-data': Buffer.from(readText(String(path), MIB)).toString('base64') } : {}),
    ...described,
    config: isFields(extension) ? extension.extension : null,
  });
}

/** As in client-go, a token or a password in the file goes before the `oidc` auth-provider. */
function loginOf({ user, userFiles }: Kubeconfig, name: string): OidcLogin | undefined {
  const [entry, path] = [user.get(name), userFiles.get(name)];
  const settings = oidcSettingsOf(entry);
  if (!settings || !path || STATIC_HEADERS.some((key) => entry?.[key])) return undefined;
  return new OidcLogin(settings, path, name);
}

/** Where the API server is, and who we are to it. */
export class Credentials {
  readonly namespace: string;
  readonly compresses: boolean;
  private readonly plugin: CredentialPlugin | undefined;

  constructor(
    private readonly config: KubeConfig,
    readonly cluster: Cluster,
    private readonly chosen: Chosen,
  ) {
    this.namespace = String(chosen.context.namespace || 'default');
    this.compresses = chosen.cluster['disable-compression'] !== true;
    this.plugin = pluginOf(chosen);
  }

  /** Returns a request's options with the credentials, and with an agent that can reach the server. */
  async authorize(request: RequestOptions, clock: Clock): Promise<RequestOptions> {
    const credential = (await this.plugin?.credential(clock)) ?? {};
    const { clientCertificateData: cert, clientKeyData: key } = credential;
    const token = credential.token ?? (await this.chosen.login?.token(clock));
    const bearer = token ? { Authorization: `Bearer ${token}` } : {};
    const headers = Object.assign(impersonationHeaders(this.chosen.user), request.headers, bearer);
    const options = { ...request, headers, ...(cert && { cert, key }) };
    await this.config.applyToHTTPSOptions(options);
    return options;
  }

  onUnauthorized(): void {
    this.plugin?.onRefused();
  }
}

function choose(kubeconfig: Kubeconfig, name: string, paths: string): Chosen {
  const fail = (reason: string): never => {
    throw new OperatorError(`${paths} selects no cluster: ${reason}`);
  };
  const names = [...kubeconfig.context].flatMap(([each, { cluster }]) => (cluster ? each : []));
  if (names.length === 0) fail('it has no context that names a cluster; add one with "kubectl config set-context"');
  if (!name) fail('set its current-context, with "kubectl config use-context"');
  const context = kubeconfig.context.get(name) ?? fail(`it has no context ${quote(name)}; ${suggest(name, names)}`);
  const cluster = kubeconfig.cluster.get(String(context.cluster)) ?? {};
  const user = kubeconfig.user.get(String(context.user)) ?? {};
  const written = String(cluster.server ?? '');
  // kubectl speaks plain HTTP to a server without a scheme, as to `kubectl proxy`, and sends it no credentials.
  const isBare = !written.includes('://') && !Object.keys(cluster).some((key) => key.startsWith('certificate'));
  const server = isBare ? `http://${written}` : written;
  if (!/^https?:/.test(server) || !URL.canParse(server))
    fail(`the cluster ${quote(String(context.cluster))} needs a server, such as https://HOST:6443`);
  const identity = isBare ? { user: {} } : { user, login: loginOf(kubeconfig, String(context.user)) };
  return { cluster: { ...cluster, server }, context, ...identity };
}

/** The library is given only the chosen entries, without the fields that this file handles. */
function libraryForm({ cluster, user: { exec: _, as: __, tokenFile, ...user } }: Chosen): string {
  // A token in the file stands in while the token's own file cannot be read.
  const isRead = tokenFile && (!user.token || existsSync(String(tokenFile)));
  const token = isRead ? readText(String(tokenFile), MIB).trim() : user.token;
  const name = 'chosen';
  return JSON.stringify({
    clusters: [{ name, cluster }],
    users: [{ name, user: { ...user, token, ...(oidcSettingsOf(user) && { 'auth-provider': undefined }) } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
}

/** Reads the API server's address and our credentials. KubeConfig is loaded here, on first use, to save memory. */
export async function loadCredentials({ kubeconfig, context, endpoint, tls }: ApiAccess): Promise<Credentials> {
  const config = new (await import('./kube-config.js')).KubeConfig();
  let chosen: Chosen = { cluster: {}, user: {}, context: {} };
  if (kubeconfig) {
    const written = readKubeconfig(kubeconfig);
    chosen = choose(written, context || written.currentContext, kubeconfig);
    config.loadFromString(libraryForm(chosen));
  } else if (endpoint) {
    const cluster = { name: 'endpoint', server: endpoint, caFile: tls?.ca, skipTLSVerify: false };
    config.loadFromClusterAndUser(cluster, { name: 'endpoint', certFile: tls?.cert, keyFile: tls?.key });
  } else if (process.env.KUBERNETES_SERVICE_HOST && existsSync(SERVICE_ACCOUNT_TOKEN)) {
    if (context) throw new OperatorError(`there is no kubeconfig that could have the context ${quote(context)}`);
    config.loadFromCluster();
    chosen = { ...chosen, context: { namespace: config.contexts[0].namespace } };
  } else {
    throw new OperatorError(
      'there is no source of cluster records: give --records FILE or --kubeconfig FILE, or run in a pod with a service account',
    );
  }
  const [cluster] = config.clusters;
  Object.assign(cluster, routeTo(new URL(cluster.server), cluster.proxyUrl));
  return new Credentials(config, cluster, chosen);
}
