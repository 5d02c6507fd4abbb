import type { FlagsOf } from '../flags.js';
import { agentSettings } from '../settings.js';
import { startServer } from '../start-server.js';

export async function run(flags: FlagsOf<'agent'>): Promise<number> {
  const settings = agentSettings(flags);
  if (!flags.dryRun) return startServer(settings);
  process.stdout.write(await (await import('../../app/dry-run.js')).describeHostSetup(settings));
  return 0;
}
