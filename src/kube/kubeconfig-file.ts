import { existsSync, truncateSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, resolve, sep } from 'node:path';
import { messageOf, OperatorError } from '../base/errors.js';
import { type Fields, isFields } from '../base/fields.js';
import { readText } from '../base/files.js';
import { MIB } from '../base/units.js';
import { formatYaml, parseYaml, YamlFault } from '../base/yaml.js';

/** The entries of one or more kubeconfig files by name, as they were written but with absolute paths. */
export interface Kubeconfig {
  readonly cluster: Map<string, Fields>;
  readonly user: Map<string, Fields>;
  readonly context: Map<string, Fields>;
  /** The path of the file that has each user. */
  readonly userFiles: Map<string, string>;
  currentContext: string;
}

const MAX_BYTES = 16 * MIB;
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
      if (merged[kind].has(String(name))) continue;
      merged[kind].set(String(name), withAbsolutePaths(isFields(entry) ? entry : {}, dirname(path)));
      if (kind === 'user') merged.userFiles.set(String(name), path);
    }
  }
  merged.currentContext ||= String(written['current-context'] ?? '');
}

/** `$KUBECONFIG` may list several files. The first to name something wins, as with kubectl. */
export function readKubeconfig(list: string): Kubeconfig {
  const merged: Kubeconfig = {
    cluster: new Map(),
    user: new Map(),
    context: new Map(),
    userFiles: new Map(),
    currentContext: '',
  };
  const paths = list.split(delimiter).filter((path) => path !== '');
  for (const path of paths.length > 1 ? paths.filter((each) => existsSync(each)) : paths) {
    const text = readText(path, MAX_BYTES);
    try {
      addFile(merged, text, path);
    } catch (error) {
      const place = error instanceof YamlFault ? `${path}:${error.line + 1}` : path;
      throw new OperatorError(`${place} is not a usable kubeconfig: ${messageOf(error)}`);
    }
  }
  return merged;
}

/** Returns the settings of a user's `auth-provider`, if that is `oidc`. */
export function oidcSettingsOf(user: unknown): Fields | undefined {
  const provider = isFields(user) ? user['auth-provider'] : undefined;
  return isFields(provider) && provider.name === 'oidc' && isFields(provider.config) ? provider.config : undefined;
}

/** Changes some of a user's `oidc` settings. The file is written in place, so it keeps its owner, mode and links. */
export function saveOidcSettings(path: string, userName: string, changes: Fields): void {
  const [written] = parseYaml(readText(path, MAX_BYTES), { lastKeyWins: true });
  const users = isFields(written) && Array.isArray(written.users) ? written.users.filter(isFields) : [];
  const settings = oidcSettingsOf(users.find(({ name }) => String(name) === userName)?.user);
  if (!settings) throw new Error('the user has left the file');
  Object.assign(settings, changes);
  const bytes = Buffer.from(formatYaml(written));
  // Emptying the file first would lose all of it on a full disk.
  writeFileSync(path, bytes, { flag: 'r+' });
  truncateSync(path, bytes.length);
}
