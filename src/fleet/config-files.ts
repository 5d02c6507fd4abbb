import { posix } from 'node:path';
import type { V1ConfigMap, V1ConfigMapProjection, V1Volume } from '@kubernetes/client-node';
import type { Status } from '../admin/status.js';
import { fingerprint } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import { decodeText } from '../base/text.js';
import type { ClusterReader } from '../kube/cluster-reader.js';
import { type Agent, agentContainer } from './agents.js';

/** What one of an agent's files should hold. */
export interface Wanted {
  /** Such as `the ConfigMap kube-system/coredns`. */
  readonly origin: string;
  /** This is undefined if the origin has no such file. */
  readonly text: string | undefined;
  /** Kubelet never updates a file that is mounted with `subPath`. */
  readonly frozen?: boolean;
}

/** Returns undefined for a file whose origin is not known. */
export type WantedFiles = (path: string) => Promise<Wanted | undefined>;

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
    const never = want.frozen ? ', and will not before its pod is replaced, because the mount has a subPath' : '';
    return { state: 'pending', reason: `it has not read the present content of ${want.origin}${never}` };
  }
  return rejection === undefined ? { state: 'served' } : { state: 'refused', reason: rejection };
}

function configMapsOf({ configMap, projected }: V1Volume): V1ConfigMapProjection[] {
  return configMap ? [configMap] : (projected?.sources?.flatMap((source) => source.configMap ?? []) ?? []);
}

function textOf(configMap: V1ConfigMap | undefined, key: string): string | undefined {
  const [text, binary] = [configMap?.data?.[key], configMap?.binaryData?.[key]];
  if (text !== undefined) return decodeText(Buffer.from(text));
  return binary === undefined ? undefined : decodeText(Buffer.from(binary, 'base64'));
}

/** Traces agents' files through their pods' mounts to ConfigMaps, each of which is read once. */
export function configMapFiles(reader: ClusterReader): (agent: Agent) => WantedFiles {
  const read = memoize((path: string) => reader.get<V1ConfigMap>(path));
  return ({ namespace, object }) =>
    async (path) => {
      const [mount] = (agentContainer(object)?.volumeMounts ?? [])
        .filter(({ mountPath }) => !posix.relative(mountPath, path).startsWith('../'))
        .sort((a, b) => b.mountPath.length - a.mountPath.length);
      const volume = object.spec?.volumes?.find(({ name }) => name === mount?.name);
      if (!volume) return undefined;
      const inVolume = posix.join(mount.subPath ?? '', posix.relative(mount.mountPath, path));
      let found: Wanted | undefined;
      for (const { name, items } of configMapsOf(volume)) {
        const key = items ? items.find((item) => item.path === inVolume)?.key : inVolume;
        if (key === undefined) continue;
        const text = textOf(await read(`/api/v1/namespaces/${namespace}/configmaps/${name}`), key);
        // Of a projected volume's sources, the last that has the file wins.
        if (text !== undefined || !found)
          found = { origin: `the ConfigMap ${namespace}/${name}`, text, frozen: !!mount.subPath };
      }
      const mayBeSecret = volume.projected?.sources?.some(({ configMap }) => !configMap);
      return found?.text === undefined && mayBeSecret ? undefined : found;
    };
}
