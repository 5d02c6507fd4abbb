import { UsageError } from '../../base/errors.js';
import type { FlagsOf } from '../flags.js';
import { agentSettings, replacedSettings } from '../settings.js';
import { startServer } from '../start-server.js';

export async function run(flags: FlagsOf<'agent'>): Promise<number> {
  const settings = agentSettings(flags);
  const replaced = replacedSettings(flags, agentSettings);
  const { nodeService, dryRun } = flags;
  if (nodeService && !process.env.NOTIFY_SOCKET)
    throw new UsageError(
      '--node-service is for a systemd unit with Type=notify: start neardns.service, or leave it out',
    );
  if (!dryRun) return startServer({ ...settings, nodeService });
  process.stdout.write(await (await import('../../daemon/dry-run.js')).describeHostSetup(settings, replaced));
  return 0;
}
