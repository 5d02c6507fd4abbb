import { existsSync } from 'node:fs';
import { delimiter, dirname, resolve } from 'node:path';
import type { KubeConfig, User } from '@kubernetes/client-node';
import { messageOf, OperatorError } from '../base/errors.js';
import { isFields } from '../base/fields.js';
import { readText } from '../base/files.js';
import { quote, suggest } from '../base/text.js';
import { MIB } from '../base/units.js';
import { parseYaml, YamlFault } from '../base/yaml.js';
import type { ApiAccess } from '../config/model.js';
import { proxyFromEnvironment } from './proxy.js';

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';

interface WrittenConfig {
  readonly users?: { name?: string; user?: { tokenFile?: string } }[];
}

/** Fills in tokens from kubectl's `tokenFile` setting, which client-node does not know. */
function withTokenFiles(users: User[], written: WrittenConfig, path: string): User[] {
  return users.map((user) => {
    const tokenFile = written.users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    const file = tokenFile && resolve(dirname(path), tokenFile);
    return file && existsSync(file) ? { ...user, token: readText(file, MIB).trim() } : user;
  });
}

/** `$KUBECONFIG` may list several files. The first to name something wins, as with kubectl. */
function loadFiles(config: KubeConfig, paths: readonly string[], Config: typeof KubeConfig): void {
  for (const path of paths) {
    const text = readText(path, 16 * MIB);
    const part = new Config();
    let written: unknown;
    try {
      [written] = parseYaml(text);
      // As with kubectl, a file may be empty, and an incomplete entry matters only if it is chosen.
      if (written === undefined) continue;
      if (!isFields(written)) throw new Error('it has no keys such as "clusters"');
      part.loadFromString(text, { onInvalidEntry: 'filter' });
    } catch (error) {
      const place = error instanceof YamlFault ? `${path}:${error.line + 1}` : path;
      // Only the first line of the library's message is shown, because the rest may quote the file, which holds secrets.
      throw new OperatorError(`${place} is not a usable kubeconfig: ${messageOf(error).split('\n')[0]}`);
    }
    part.makePathsAbsolute(dirname(resolve(path)));
    config.clusters.push(...part.clusters);
    config.contexts.push(...part.contexts);
    config.users.push(...withTokenFiles(part.users, written, path));
    config.currentContext ||= part.currentContext;
  }
}

function whyNoCluster(config: KubeConfig): string {
  const { currentContext, contexts } = config;
  const context = config.getContextObject(currentContext);
  if (contexts.length === 0) return 'it has no context that names a cluster; add one with "kubectl config set-context"';
  if (!currentContext) return 'set its current-context, with "kubectl config use-context"';
  if (!context) {
    const names = contexts.map(({ name }) => String(name));
    return `it has no context ${quote(String(currentContext))}; ${suggest(String(currentContext), names)}`;
  }
  return `the cluster ${quote(String(context.cluster))} needs a server, such as https://HOST:6443`;
}

/** Reads the API server's address and our credentials. KubeConfig is loaded here, on first use, to save memory. */
export async function loadCredentials({ kubeconfig, context, endpoint, tls }: ApiAccess): Promise<KubeConfig> {
  const { KubeConfig: Config } = await import('./kube-config.js');
  const config = new Config();
  if (kubeconfig) {
    const paths = kubeconfig.split(delimiter).filter((path) => path !== '');
    loadFiles(config, paths.length > 1 ? paths.filter((path) => existsSync(path)) : paths, Config);
  } else if (endpoint) {
    const cluster = { name: 'endpoint', server: endpoint, caFile: tls?.ca, skipTLSVerify: false };
    config.loadFromClusterAndUser(cluster, { name: 'endpoint', certFile: tls?.cert, keyFile: tls?.key });
  } else if (process.env.KUBERNETES_SERVICE_HOST && existsSync(SERVICE_ACCOUNT_TOKEN)) {
    config.loadFromCluster();
  } else {
    throw new OperatorError(
      'there is no source of cluster records: give --records FILE or --kubeconfig FILE, or run in a pod with a service account',
    );
  }
  if (context) config.setCurrentContext(context);
  const cluster = config.getCurrentContext() ? config.getCurrentCluster() : undefined;
  if (!cluster || !URL.canParse(cluster.server))
    throw new OperatorError(`${kubeconfig} selects no cluster: ${whyNoCluster(config)}`);
  // The library refuses an http:// server, such as `kubectl proxy`, without this flag. There is no TLS to verify then.
  if (cluster.server.startsWith('http:')) Object.assign(cluster, { skipTLSVerify: true });
  Object.assign(cluster, { proxyUrl: cluster.proxyUrl || proxyFromEnvironment(new URL(cluster.server), process.env) });
  return config;
}
