import { posix } from 'node:path';
import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Status } from '../admin/status.js';
import { fingerprint } from '../base/digest.js';
import { readPieces } from '../base/files.js';
import { memoize } from '../base/memoize.js';
import { FileSnapshot } from '../config/files.js';
import { MAX_HOSTS_BYTES } from '../config/hosts-file.js';
import { realSources } from '../config/sources.js';
import type { ClusterReader } from '../kube/cluster-reader.js';
import { mountedFiles, traceMount } from '../kube/mounts.js';
import { type Agent, agentContainer } from './agents.js';

/** What a server's files should hold. */
export interface WantedFiles {
  /** Returns undefined if the file's origin is not known. A file that should not exist has no digest. */
  file(path: string): Promise<{ origin: string; digest?: string; hasSubPath?: boolean } | undefined>;
  list(directory: string): Promise<string[]>;
}

/** The state is `unknown` if the ConfigMap cannot be read. */
export type Uptake =
  { readonly state: 'served' | 'unknown' } | { readonly state: 'pending' | 'refused'; readonly reason: string };

/** Tells whether a server serves what its files should hold, has refused that, or has not read it yet. */
export async function uptakeOf(configuration: Status['configuration'], wanted: WantedFiles): Promise<Uptake> {
  const { file, files, directories, rejection, corefileError } = configuration;
  const digests = new Map(files.map(({ path, digest }) => [path, digest]));
  const paths = new Set([...(file === undefined ? [] : [file]), ...digests.keys()]);
  // An import takes in whatever appears in its directory.
  for (const { path, names } of directories)
    for (const name of await wanted.list(path)) if (!names.includes(name)) paths.add(posix.join(path, name));
  for (const path of paths) {
    const want = await wanted.file(path);
    if (!want || digests.get(path) === want.digest) continue;
    const never = want.hasSubPath ? ', and will not before its pod is replaced, because the mount has a subPath' : '';
    return { state: 'pending', reason: `it has not read the present content of ${want.origin}${never}` };
  }
  const reason = rejection ?? corefileError;
  return reason === undefined ? { state: 'served' } : { state: 'refused', reason };
}

export const filesOnDisk: WantedFiles = {
  async file(path) {
    const snapshot = await FileSnapshot.ofPieces(path, readPieces(path, MAX_HOSTS_BYTES)).catch(() => undefined);
    return { origin: path, digest: snapshot?.digest };
  },
  list: async (directory) => realSources.list(directory).filter((name) => !name.startsWith('..')),
};

/** Traces pods' files to their ConfigMaps, each of which is read once for all pods. */
export function configMapFiles(reader: ClusterReader): (agent: Agent) => WantedFiles {
  const get = memoize((path: string) => reader.get<V1ConfigMap>(path));
  const digestOf = memoize(fingerprint);
  return ({ namespace, object }) => {
    const read = (name: string) => get(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
    const [container, volumes] = [agentContainer(object), object.spec?.volumes];
    return {
      async file(path) {
        const { configMap, text, hasSubPath } = (await traceMount(path, container, volumes, read)) ?? {};
        const digest = text === undefined ? undefined : digestOf(text);
        return configMap ? { origin: `the ConfigMap ${namespace}/${configMap}`, digest, hasSubPath } : undefined;
      },
      async list(directory) {
        const paths = [...(await mountedFiles(container, volumes, read)).keys()];
        return paths
          .filter((path) => posix.dirname(path) === posix.resolve(directory))
          .map((path) => posix.basename(path));
      },
    };
  };
}
