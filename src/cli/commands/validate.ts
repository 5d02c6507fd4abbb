import { digestInSlices, shortHash } from '../../base/digest.js';
import { plural } from '../../base/text.js';
import { type Part, parseConfigMaps } from '../../config/config-map.js';
import { DEFAULT_CLUSTER_DOMAIN } from '../../config/defaults.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { KUBERNETES_OBJECT, parseConfig, refuseUnreadable } from '../../config/load.js';
import type { ReadOptions } from '../../config/read-options.js';
import { realSources } from '../../config/sources.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';

const TONES = { error: 'red', warning: 'yellow', notice: 'dim' } as const;

async function readParts(file: string, options: ReadOptions): Promise<Part[]> {
  try {
    const text = options.sources.read(file);
    if (KUBERNETES_OBJECT.test(text)) return await parseConfigMaps(text, file, options);
    return [{ name: file, ...(await parseConfig(text, file, options)) }];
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

export async function run(flags: FlagsOf<'validate'>, file: string): Promise<number> {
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
