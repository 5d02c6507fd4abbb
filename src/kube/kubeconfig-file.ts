import { existsSync } from 'node:fs';
import { delimiter, dirname, resolve, sep } from 'node:path';
import { messageOf, OperatorError } from '../base/errors.js';
import { type Fields, isFields } from '../base/fields.js';
import { readText } from '../base/files.js';
import { MIB } from '../base/units.js';
import { parseYaml, YamlFault } from '../base/yaml.js';

/** The entries of one or more kubeconfig files by name, as they were written but with absolute paths. */
export interface Kubeconfig {
  readonly cluster: Map<string, Fields>;
  readonly user: Map<string, Fields>;
  readonly context: Map<string, Fields>;
  currentContext: string;
}

const PATH_FIELDS = ['certificate-authority', 'client-certificate', 'client-key', 'tokenFile'];

function withAbsolutePaths(entry: Fields, directory: string): Fields {
  const paths = PATH_FIELDS.flatMap((key) => (entry[key] ? [[key, resolve(directory, String(entry[key]))]] : []));
  const exec = isFields(entry.exec) ? entry.exec : {};
  // A bare command is looked for on the PATH.
  const command = String(exec.command).includes(sep) && resolve(directory, String(exec.command));
  return { ...entry, ...Object.fromEntries(paths), ...(command && { exec: { ...exec, command } }) };
}

function addFile(merged: Kubeconfig, text: string, path: string): void {
  const [written] = parseYaml(text, { lastKeyWins: true });
  // As with kubectl, a file may be empty, and an incomplete entry matters only if it is chosen.
  if (written === undefined) return;
  if (!isFields(written)) throw new Error('it has no keys such as "clusters"');
  for (const kind of ['cluster', 'user', 'context'] as const) {
    const items = written[`${kind}s`] ?? [];
    if (!Array.isArray(items)) throw new Error(`${kind}s is not a list`);
    for (const { name, [kind]: entry } of items.filter(isFields)) {
      if (!merged[kind].has(String(name)))
        merged[kind].set(String(name), withAbsolutePaths(isFields(entry) ? entry : {}, dirname(path)));
    }
  }
  merged.currentContext ||= String(written['current-context'] ?? '');
}

/** `$KUBECONFIG` may list several files. The first to name something wins, as with kubectl. */
export function readKubeconfig(list: string): Kubeconfig {
  const merged: Kubeconfig = { cluster: new Map(), user: new Map(), context: new Map(), currentContext: '' };
  const paths = list.split(delimiter).filter((path) => path !== '');
  for (const path of paths.length > 1 ? paths.filter((each) => existsSync(each)) : paths) {
    const text = readText(path, 16 * MIB);
    try {
      addFile(merged, text, path);
    } catch (error) {
      const place = error instanceof YamlFault ? `${path}:${error.line + 1}` : path;
      throw new OperatorError(`${place} is not a usable kubeconfig: ${messageOf(error)}`);
    }
  }
  return merged;
}
