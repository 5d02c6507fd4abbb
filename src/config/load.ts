import { UnreadableFile } from '../base/files.js';
import { inSlices } from '../base/slices.js';
import type { Name } from '../wire/name.js';
import { builtInAgentFile } from './defaults.js';
import { type Diagnostic, Diagnostics } from './diagnostics.js';
import type { Config, Mode } from './model.js';
import type { ReadOptions } from './read-options.js';
import { realSources } from './sources.js';

export interface Loaded {
  /** There is no configuration if any diagnostic is an error. */
  readonly config: Config | undefined;
  readonly diagnostics: readonly Diagnostic[];
  /** What the file asks for, if that much can be read even though it is refused. */
  readonly mode?: Mode | undefined;
}

/** A Corefile starts with a zone, a snippet, an import or a `{$VARIABLE}`; JSON with a bracket or its own comment. */
function looksLikeJson(text: string): boolean {
  const first = /^[^\S\n]*[^\s#].*/m.exec(text)?.[0] ?? '';
  return /^\s*(\{(?![$%])|\[|\/\/|\/\*)/.test(first);
}

async function readEither(text: string, file: string, options: ReadOptions, json: boolean): Promise<Loaded> {
  const diagnostics = new Diagnostics();
  const config = await inSlices(
    json
      ? (await import('./json/localdns.js')).readLocalDns(text, file, options.clusterDomain, diagnostics)
      : (await import('./corefile/corefile.js')).readCorefile(text, file, options, diagnostics),
  );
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
export async function parseConfig(text: string, file: string, options: ReadOptions): Promise<Loaded> {
  if (text.trim() === '')
    return refusal(file, 'the file is empty', 'write a localdnsconfig.json or a Corefile into it');
  const json = looksLikeJson(text);
  const loaded = await readEither(text, file, options, json);
  // A file named .json that fails as a Corefile is reported with its faults as JSON, which its author expects.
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

export function loadConfig(file: string, options: ReadOptions): Promise<Loaded> {
  return orUnreadable(() => parseConfig(options.sources.read(file), file, options));
}

export function loadBuiltInAgentConfig(clusterDomain: Name): Promise<Loaded> {
  return parseConfig(JSON.stringify(builtInAgentFile(clusterDomain)), 'built-in', {
    clusterDomain,
    sources: realSources,
  });
}
