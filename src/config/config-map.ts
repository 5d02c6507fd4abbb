import { basename } from 'node:path';
import { isFields } from '../base/fields.js';
import { flatten, type ManifestObject } from '../base/manifest.js';
import { quote } from '../base/text.js';
import { parseYaml, YamlFault } from '../base/yaml.js';
import type { Diagnostic } from './diagnostics.js';
import { type Loaded, parseConfig, refusal } from './load.js';
import type { ReadOptions } from './read-options.js';

/** The other keys of a ConfigMap are files that its configuration may name. */
const CONFIG_KEY = /^Corefile(\.base)?$|\.json$|\.server$/;
const MAX_WORDS_NAMED = 5;

/** One configuration that a file holds. */
export interface Part extends Loaded {
  readonly name: string;
}

type Data = ReadonlyMap<string, string>;

function dataOf({ value }: ManifestObject): Data {
  const data = isFields(value) && value.data;
  return new Map(Object.entries(isFields(data) ? data : {}).map(([key, text]) => [key, String(text)]));
}

const listSome = (words: readonly string[]): string =>
  [...new Set(words)].slice(0, MAX_WORDS_NAMED).map(quote).join(', ') || 'none';

/** Returns how many lines come before a key's text, if that is written as a block. kubectl quotes some texts instead. */
function linesBefore(lines: readonly string[], key: string, text: string): number | undefined {
  const wanted = text.trimEnd().split('\n');
  const index = lines.findIndex(
    (line, at) =>
      /^\s*["']?([\w.-]+)["']?:\s*\|/.exec(line)?.[1] === key &&
      wanted.every((each, offset) => lines.at(at + 1 + offset)?.trim() === each.trim()),
  );
  return index < 0 ? undefined : index + 1;
}

async function parseKey(key: string, data: Data, lines: readonly string[], file: string, options: ReadOptions) {
  const { sources } = options;
  // Nothing says where the ConfigMap is mounted, so a file of any directory may be one of its keys.
  const beside = {
    ...sources,
    exists: (path: string) => data.has(basename(path)) || sources.exists(path),
    read: (path: string) => data.get(basename(path)) ?? sources.read(path),
  };
  const loaded = await parseConfig(data.get(key) ?? '', key, { ...options, sources: beside });
  const placed = (diagnostic: Diagnostic): Diagnostic => {
    const name = basename(diagnostic.file);
    const text = data.get(name);
    if (text === undefined) return diagnostic;
    const before = linesBefore(lines, name, text);
    return { ...diagnostic, file: before ? file : `${file} (${name})`, line: diagnostic.line + (before ?? 0) };
  };
  return { ...loaded, name: `${file} (${key})`, diagnostics: loaded.diagnostics.map(placed) };
}

/** Reads each configuration in ConfigMaps, as `kubectl get` prints them. */
export async function parseConfigMaps(text: string, file: string, options: ReadOptions): Promise<Part[]> {
  let objects: ManifestObject[];
  try {
    objects = parseYaml(text).flatMap((document) => flatten(document));
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    const fix = 'write it as "kubectl get -o yaml" does';
    return [{ name: file, ...refusal(file, `not valid YAML: ${error.message}`, fix, error.line + 1) }];
  }
  const maps = objects.filter(({ kind }) => kind === 'ConfigMap').map(dataOf);
  const lines = text.split('\n');
  const parts: Part[] = [];
  for (const data of maps)
    for (const key of data.keys())
      if (CONFIG_KEY.test(key)) parts.push(await parseKey(key, data, lines, file, options));
  if (parts.length > 0) return parts;
  const keys = listSome(maps.flatMap((data) => [...data.keys()]));
  const kinds = listSome(objects.flatMap(({ kind }) => kind || []));
  const refused =
    maps.length === 0
      ? refusal(
          file,
          `it holds no ConfigMap, only these kinds: ${kinds}`,
          "to check a cluster's records, add --records",
        )
      : refusal(
          file,
          `its ConfigMap has no key of a configuration, only: ${keys}`,
          'name the key Corefile or localdnsconfig.json',
        );
  return [{ name: file, ...refused }];
}
