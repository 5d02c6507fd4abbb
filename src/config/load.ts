import { UnreadableFile } from '../base/files.js';
import { FENCE_LEFT } from '../base/text.js';
import type { Name } from '../wire/name.js';
import { builtInAgentFile } from './defaults.js';
import { type Diagnostic, Diagnostics } from './diagnostics.js';
import type { Config, Mode } from './model.js';
import { BUILT_IN_FILE } from './places.js';
import type { ReadOptions } from './read-options.js';
import { realSources } from './sources.js';

export interface Loaded {
  /** There is no configuration if any diagnostic is an error. */
  readonly config: Config | undefined;
  readonly diagnostics: readonly Diagnostic[];
  /** The mode can often be read even from a file that is refused. */
  readonly mode?: Mode | undefined;
}

/** A Corefile starts with a zone, a snippet, an import or a `{$VARIABLE}`; JSON with a bracket or its own comment. */
function looksLikeJson(text: string): boolean {
  const first = /^[^\S\n]*[^\s#].*/m.exec(text)?.[0] ?? '';
  return /^\s*(\{(?![$%])|\[|\/\/|\/\*)/.test(first);
}

/** No configuration has the key `apiVersion`, or a line that starts so. */
export const KUBERNETES_OBJECT = /^(- +)?apiVersion: |(?<!\\)"apiVersion"\s*:|^kind: /m;

/** Each of these would be read as a Corefile or as JSON, and get errors that do not name the cause. */
const OTHER_FORMS: readonly (readonly [pattern: RegExp, fault: string, fix: string])[] = [
  [/^[ \t]*(```|~~~)/m, FENCE_LEFT, 'remove that line, and the one that closes it'],
  [KUBERNETES_OBJECT, 'it is a Kubernetes object, not a configuration', "give the file under the ConfigMap's data"],
  [/^(mode|(kube|vnet)DNSOverrides|localDNS(Profile)?):(\s|$)/im, 'it is YAML', 'write the same settings as JSON'],
  [/^[ \t]*(Corefile|localdnsconfig\.json): *\|/m, "a ConfigMap's key is left in the file", 'remove that line'],
];

export function refusal(file: string, message: string, fix: string, line = 1): Loaded {
  return { config: undefined, diagnostics: [{ severity: 'error', file, line, message, fix }] };
}

/** Reads a localdnsconfig.json or a Corefile, told apart by content. */
export async function parseConfig(text: string, file: string, options: ReadOptions): Promise<Loaded> {
  if (text.trim() === '')
    return refusal(file, 'the file is empty', 'write a localdnsconfig.json or a Corefile into it');
  for (const [pattern, fault, fix] of OTHER_FORMS) {
    const index = text.search(pattern);
    if (index >= 0) return refusal(file, fault, fix, text.slice(0, index).split('\n').length);
  }
  const isJson = looksLikeJson(text);
  const found = new Diagnostics();
  const config = await (isJson
    ? (await import('./json/localdns.js')).readLocalDns(text, file, options.clusterDomain, found)
    : (await import('./corefile/corefile.js')).readCorefile(text, file, options, found));
  if (found.errorCount === 0) return { config, diagnostics: found.list(), mode: config?.mode };
  // The author of a file named .json would not understand a Corefile's errors alone.
  const cause =
    isJson || !/\.json$/i.test(file)
      ? []
      : refusal(
          file,
          'it does not start with "{", so it is read as a Corefile',
          'if it is JSON, remove the text before "{"',
        ).diagnostics;
  return { config: undefined, diagnostics: [...cause, ...found.list()], mode: config?.mode };
}

/** Turns a file that cannot be read into a diagnostic, and throws any other error on. */
export function refuseUnreadable(error: unknown): Loaded {
  if (!(error instanceof UnreadableFile)) throw error;
  return refusal(error.path, `cannot read the file: ${error.reason}`, 'check the path and the file');
}

export async function orUnreadable(load: () => Promise<Loaded>): Promise<Loaded> {
  try {
    return await load();
  } catch (error) {
    return refuseUnreadable(error);
  }
}

export function loadConfig(file: string, options: ReadOptions): Promise<Loaded> {
  return orUnreadable(() => parseConfig(options.sources.read(file), file, options));
}

export function loadBuiltInAgentConfig(clusterDomain: Name): Promise<Loaded> {
  return parseConfig(JSON.stringify(builtInAgentFile(clusterDomain)), BUILT_IN_FILE, {
    clusterDomain,
    sources: realSources,
  });
}
