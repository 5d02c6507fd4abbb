import { posix } from 'node:path';
import type { V1ConfigMap, V1Container, V1Volume } from '@kubernetes/client-node';
import { decodeText } from '../base/text.js';

interface MountedFile {
  readonly configMap: string;
  /** The text is undefined if the ConfigMap, or its key, does not exist. */
  readonly text: string | undefined;
  /** Kubelet never updates a file that is mounted with `subPath`. */
  readonly hasSubPath: boolean;
}

function textOf(configMap: V1ConfigMap | undefined, key: string): string | undefined {
  const [text, binary] = [configMap?.data?.[key], configMap?.binaryData?.[key]];
  if (text !== undefined) return decodeText(Buffer.from(text));
  return binary === undefined ? undefined : decodeText(Buffer.from(binary, 'base64'));
}

/** Returns the text of every file that ConfigMaps put into a container, by its path. */
export async function mountedFiles(
  container: Partial<V1Container> | undefined,
  volumes: readonly V1Volume[] | undefined,
  read: (name: string) => Promise<V1ConfigMap | undefined>,
): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  for (const { name, mountPath, subPath } of container?.volumeMounts ?? []) {
    const volume = volumes?.find((each) => each.name === name);
    for (const { configMap } of volume?.projected?.sources ?? (volume ? [volume] : [])) {
      const { data, binaryData } = (configMap?.name && (await read(configMap.name))) || {};
      const names = configMap?.items?.map(({ path }) => path) ?? Object.keys({ ...data, ...binaryData });
      for (const path of subPath ? [mountPath] : names.map((each) => posix.join(mountPath, each))) {
        const text = (await traceMount(path, container, volumes, read))?.text;
        if (text !== undefined) files.set(path, text);
      }
    }
  }
  return files;
}

/** Finds what kubelet puts at a path in a container. Returns undefined if no ConfigMap is known to provide the file. */
export async function traceMount(
  path: string,
  { volumeMounts = [], workingDir = '/' }: Partial<V1Container> = {},
  volumes: readonly V1Volume[] = [],
  read: (name: string) => Promise<V1ConfigMap | undefined>,
): Promise<MountedFile | undefined> {
  const [mount] = volumeMounts
    .map((each) => ({ ...each, below: posix.relative(each.mountPath, posix.resolve(workingDir, path)) }))
    .filter(({ below }) => below.split('/')[0] !== '..')
    .sort((a, b) => a.below.length - b.below.length);
  const volume = volumes.find(({ name }) => name === mount?.name);
  if (!volume || mount.subPathExpr) return undefined;
  const inVolume = posix.join(mount.subPath ?? '', mount.below);
  const sources = volume.projected?.sources ?? [volume];
  let missing: MountedFile | undefined;
  // Of a projected volume's sources, the last that has the file wins.
  for (const { configMap } of sources.toReversed()) {
    const key = configMap?.items ? configMap.items.find((item) => item.path === inVolume)?.key : inVolume;
    if (!configMap?.name || key === undefined) continue;
    const file = {
      configMap: configMap.name,
      text: textOf(await read(configMap.name), key),
      hasSubPath: !!mount.subPath,
    };
    if (file.text !== undefined) return file;
    missing = file;
  }
  // A file that no ConfigMap holds may come from a Secret beside them.
  return sources.every(({ configMap }) => configMap) ? missing : undefined;
}
