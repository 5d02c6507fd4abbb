import { dataDigest } from '../../base/digest.js';
import { plural } from '../../base/text.js';
import { DEFAULT_CLUSTER_DOMAIN } from '../../config/defaults.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { loadConfig } from '../../config/load.js';
import { realSources } from '../../config/sources.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines, shortHash } from '../output.js';

const TONES = { error: 'red', warning: 'yellow', notice: 'dim' } as const;

export async function run(flags: FlagsOf<'validate'>, file: string): Promise<number> {
  if (flags.records) return (await import('./validate-records.js')).validateRecords(file, flags.json);
  const clusterDomain = flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN;
  const { config, diagnostics } = await loadConfig(file, {
    clusterDomain,
    sources: realSources,
    offline: true,
  });
  const hash = config && dataDigest(config);
  if (flags.json) printJson({ config: config ?? null, diagnostics, hash: hash ?? null });
  else {
    const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
    const verdict = hash
      ? paint(
          'green',
          `${file} is valid: mode ${config.mode}, ${plural(config.zones.length, 'zone')}, hash ${shortHash(hash)}`,
        )
      : paint('red', `${file} is refused: ${plural(errors, 'error')}`);
    printLines([
      ...diagnostics.map((diagnostic) => paint(TONES[diagnostic.severity], formatDiagnostic(diagnostic))),
      verdict,
    ]);
  }
  return config ? 0 : 1;
}
