import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Status } from '../admin/status.js';
import { fingerprint } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import type { ClusterReader } from '../kube/cluster-reader.js';
import { traceMount } from '../kube/mounts.js';
import { type Agent, agentContainer } from './agents.js';

/** Says what a file should hold, and names where that comes from. Returns undefined if its origin is not known. */
export type WantedFiles = (
  path: string,
) => Promise<{ origin: string; text?: string; hasSubPath?: boolean } | undefined>;

/** The state is `unknown` if the ConfigMap cannot be read. */
export type Uptake =
  { readonly state: 'served' | 'unknown' } | { readonly state: 'pending' | 'refused'; readonly reason: string };

/** Tells whether an agent serves what its files should hold, has refused that, or has not read it yet. */
export async function uptakeOf(
  { file, files, rejection }: Status['configuration'],
  wanted: WantedFiles,
): Promise<Uptake> {
  const digests = new Map(files.map(({ path, digest }) => [path, digest]));
  for (const path of new Set([...(file === undefined ? [] : [file]), ...digests.keys()])) {
    const want = await wanted(path);
    if (!want || digests.get(path) === (want.text === undefined ? undefined : fingerprint(want.text))) continue;
    const never = want.hasSubPath ? ', and will not before its pod is replaced, because the mount has a subPath' : '';
    return { state: 'pending', reason: `it has not read the present content of ${want.origin}${never}` };
  }
  return rejection === undefined ? { state: 'served' } : { state: 'refused', reason: rejection };
}

/** Traces agents' files to their ConfigMaps, each of which is read once for all agents. */
export function configMapFiles(reader: ClusterReader): (agent: Agent) => WantedFiles {
  const get = memoize((path: string) => reader.get<V1ConfigMap>(path));
  return ({ namespace, object }) =>
    async (path) => {
      const read = (name: string) => get(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
      const file = await traceMount(path, agentContainer(object), object.spec?.volumes, read);
      return file && { ...file, origin: `the ConfigMap ${namespace}/${file.configMap}` };
    };
}
