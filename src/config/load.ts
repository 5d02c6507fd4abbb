import { UnreadableFile } from '../base/files.js';
import type { Name } from '../wire/name.js';
import { builtInAgentFile } from './defaults.js';
import { type Diagnostic, Diagnostics } from './diagnostics.js';
import type { Config, Mode } from './model.js';
import { realSources, type Sources } from './sources.js';

export interface LoadOptions {
  readonly clusterDomain: Name;
  readonly sources: Sources;
  /** Away from the cluster, a file that the configuration refers to may well be absent. */
  readonly offline?: boolean;
  /** The port of Corefile blocks that name none. */
  readonly defaultPort?: number;
}

export interface Loaded {
  /** Undefined if any diagnostic is an error. */
  readonly config: Config | undefined;
  readonly diagnostics: readonly Diagnostic[];
  /** What the file asks for, if that much can be read even though it is refused. */
  readonly mode?: Mode | undefined;
}

/** A Corefile starts with a zone, a snippet, an import or a `{$VARIABLE}`; JSON with a bracket or its own comment. */
function looksLikeJson(text: string): boolean {
  const first = text.split('\n').find((line) => /^\s*[^\s#]/.test(line)) ?? '';
  return /^\s*(\{(?![$%])|\[|\/\/|\/\*)/.test(first);
}

async function readEither(text: string, file: string, options: LoadOptions, json: boolean): Promise<Loaded> {
  const diagnostics = new Diagnostics();
  const config = json
    ? (await import('./json/localdns.js')).readLocalDns(text, file, options.clusterDomain, diagnostics)
    : (await import('./corefile/corefile.js')).readCorefile(text, file, options, diagnostics);
  return {
    config: diagnostics.errorCount === 0 ? config : undefined,
    diagnostics: diagnostics.list(),
    mode: config?.mode,
  };
}

export function refusal(file: string, message: string, fix: string): Loaded {
  return { config: undefined, diagnostics: [{ severity: 'error', file, line: 1, message, fix }] };
}

/** Reads a localdnsconfig.json or a Corefile, told apart by content. */
export async function parseConfig(text: string, file: string, options: LoadOptions): Promise<Loaded> {
  if (text.trim() === '')
    return refusal(file, 'the file is empty', 'write a localdnsconfig.json or a Corefile into it');
  const json = looksLikeJson(text);
  const loaded = await readEither(text, file, options, json);
  // When it is neither, the file's name tells which faults will make sense to its author.
  return !loaded.config && !json && /\.json$/i.test(file) ? readEither(text, file, options, true) : loaded;
}

/** Runs a loader, and turns a file that it cannot read into a diagnostic. */
export async function orUnreadable(load: () => Promise<Loaded>): Promise<Loaded> {
  try {
    return await load();
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    return refusal(error.path, `cannot read the file: ${error.reason}`, 'check the path and the file');
  }
}

export function loadConfig(file: string, options: LoadOptions): Promise<Loaded> {
  return orUnreadable(() => parseConfig(options.sources.read(file), file, options));
}

export function loadBuiltInAgentConfig(clusterDomain: Name): Promise<Loaded> {
  return parseConfig(JSON.stringify(builtInAgentFile(clusterDomain)), 'built-in', {
    clusterDomain,
    sources: realSources,
  });
}
