import { DEFAULT_LINK } from '../../host/link.js';
import { runCommand } from '../../host/run.js';
import { tearDown } from '../../host/teardown.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';

export async function run(flags: FlagsOf<'teardown'>): Promise<number> {
  const report = await tearDown(runCommand, { link: flags.interface ?? DEFAULT_LINK, table: true });
  const lines =
    report.removed.length > 0 ? report.removed.map((what) => `Removed ${what}.`) : ['There was nothing to remove.'];
  if (report.agentIsRunning)
    lines.push(
      paint('yellow', 'An agent is still running here, and will put them back. Stop it, then run this again.'),
    );
  if (flags.json) printJson(report);
  else printLines(lines);
  return report.agentIsRunning ? 1 : 0;
}
