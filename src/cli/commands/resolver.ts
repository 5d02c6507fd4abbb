import type { FlagsOf } from '../flags.js';
import { printLines } from '../output.js';
import { replacedSettings, resolverSettings } from '../settings.js';
import { startServer } from '../start-server.js';

export async function run(flags: FlagsOf<'resolver'>): Promise<number> {
  const settings = resolverSettings(flags);
  const replaced = replacedSettings(flags, resolverSettings);
  if (!flags.dryRun) return startServer(settings);
  const { routes } = await (await import('../../daemon/dry-run.js')).planInstall(settings, replaced);
  const { routeLines } = await import('../status-lines.js');
  printLines(['The resolver can serve this configuration.', ...routeLines(routes)]);
  return 0;
}
