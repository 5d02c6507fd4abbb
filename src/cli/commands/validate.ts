import { existsSync } from 'node:fs';
import { digestInSlices, shortHash } from '../../base/digest.js';
import { plural } from '../../base/text.js';
import { type Part, parseConfigMaps } from '../../config/config-map.js';
import { DEFAULT_CLUSTER_DOMAIN } from '../../config/defaults.js';
import { type Diagnostic, formatDiagnostic } from '../../config/diagnostics.js';
import { Files } from '../../config/files.js';
import { listFilesOf } from '../../config/filters.js';
import { KUBERNETES_OBJECT, parseConfig, refuseUnreadable } from '../../config/load.js';
import type { ReadOptions } from '../../config/read-options.js';
import { realSources } from '../../config/sources.js';
import { readLists } from '../../stages/filter/lists.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';
import { input } from '../values.js';

const TONES = { error: 'red', warning: 'yellow', notice: 'dim' } as const;

/** Away from the cluster a list may well be absent, which is only a warning. */
async function withLists(part: Part): Promise<Part> {
  const lists = await readLists(listFilesOf(part.config?.filters), new Files());
  const found = lists.flatMap(({ path, fault }): Diagnostic[] =>
    fault ? [existsSync(path) ? fault : { ...fault, severity: 'warning' }] : [],
  );
  const config = found.some(({ severity }) => severity === 'error') ? undefined : part.config;
  return { ...part, config, diagnostics: [...part.diagnostics, ...found] };
}

async function readParts(file: string, options: ReadOptions): Promise<Part[]> {
  try {
    const text = options.sources.read(file);
    if (KUBERNETES_OBJECT.test(text)) return await parseConfigMaps(text, file, options);
    return [await withLists({ name: file, ...(await parseConfig(text, file, options)) })];
  } catch (error) {
    return [{ name: file, ...refuseUnreadable(error) }];
  }
}

async function linesOf({ name, config, diagnostics }: Part): Promise<string[]> {
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  const facts =
    config &&
    `mode ${config.mode}, ${plural(config.zones.length, 'zone')}, hash ${shortHash(await digestInSlices(config))}`;
  return [
    ...diagnostics.map((diagnostic) => paint(TONES[diagnostic.severity], formatDiagnostic(diagnostic))),
    facts
      ? paint('green', `${name} is valid: ${facts}`)
      : paint('red', `${name} is refused: ${plural(errors, 'error')}`),
  ];
}

export async function run(flags: FlagsOf<'validate'>, argument: string): Promise<number> {
  const file = input(argument);
  if (flags.records) return (await import('./validate-records.js')).validateRecords(file, flags.json);
  const clusterDomain = flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN;
  const parts = await readParts(file, { clusterDomain, sources: realSources, offline: true });
  const { config } = parts.find((part) => !part.config) ?? parts[0];
  const diagnostics = parts.flatMap((part) => part.diagnostics);
  if (flags.json)
    printJson({ config: config ?? null, diagnostics, hash: config ? await digestInSlices(config) : null });
  else for (const part of parts) printLines(await linesOf(part));
  return config ? 0 : 1;
}
