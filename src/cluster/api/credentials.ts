import { existsSync } from 'node:fs';
import { delimiter, dirname, resolve } from 'node:path';
import type { KubeConfig, User } from '@kubernetes/client-node';
import { messageOf, OperatorError } from '../../base/errors.js';
import { readText } from '../../base/files.js';
import { require } from '../../base/package.js';
import { MIB } from '../../base/units.js';
import type { ApiAccess } from '../../config/model.js';

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';

/** client-node does not know kubectl's `tokenFile`. It is read each time that the credentials are. */
function withTokenFiles(users: User[], text: string, path: string): User[] {
  const written: { users?: { name?: string; user?: { tokenFile?: string } }[] } = require('js-yaml').load(text);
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
    try {
      part.loadFromString(text);
    } catch (error) {
      // The parser's message goes on to quote the file, which holds secrets.
      throw new OperatorError(`${path} is not a usable kubeconfig: ${messageOf(error).split('\n')[0]}`);
    }
    part.makePathsAbsolute(dirname(resolve(path)));
    config.clusters.push(...part.clusters);
    config.contexts.push(...part.contexts);
    config.users.push(...withTokenFiles(part.users, text, path));
    config.currentContext ||= part.currentContext;
  }
}

/** Reads the API server's address and our credentials. The library is loaded only here: it costs over 50 MiB. */
export async function loadCredentials({ kubeconfig, context, endpoint, tls }: ApiAccess): Promise<KubeConfig> {
  const { KubeConfig: Config } = await import('@kubernetes/client-node');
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
  if (!cluster || !URL.canParse(cluster.server)) {
    throw new OperatorError(
      `${kubeconfig} selects no cluster: set its current-context, with "kubectl config use-context"`,
    );
  }
  // The library refuses http://, as of `kubectl proxy`, unless this is set. There is no TLS to verify then.
  if (cluster.server.startsWith('http:')) Object.assign(cluster, { skipTLSVerify: true });
  return config;
}
