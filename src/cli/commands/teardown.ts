import { canonicalIp } from '../../base/address.js';
import { sleep, systemClock } from '../../base/clock.js';
import { purgeStateFiles } from '../../base/state-files.js';
import { plural } from '../../base/text.js';
import { DEFAULT_LINK } from '../../host/link.js';
import { refuseBesideNodeService } from '../../host/presence.js';
import { runCommand } from '../../host/run.js';
import { tearDown, teardownObstacles } from '../../host/teardown/teardown.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines } from '../output.js';
import { stateDirOf } from '../state-dir.js';

const RECHECK_MS = 1000;

/** Each change is one line, so that the last line of every node's log makes up the cluster's list. */
async function waitUntilUnused(link: string): Promise<void> {
  const kubeDns = canonicalIp(process.env.KUBE_DNS_SERVICE_HOST ?? '');
  for (let said = ''; ; await sleep(systemClock, RECHECK_MS)) {
    const obstacles = (await teardownObstacles(runCommand, link, kubeDns)).join(' ');
    if (obstacles === '') return;
    if (obstacles !== said) process.stderr.write(`${paint(undefined, `Waiting. ${obstacles}`)}\n`);
    said = obstacles;
  }
}

function purge(stateDir: string): string[] {
  const count = purgeStateFiles(stateDir);
  return count > 0 ? [`${plural(count, 'file')} from ${stateDir}`] : [];
}

export async function run(flags: FlagsOf<'teardown'>): Promise<number> {
  const link = flags.interface ?? DEFAULT_LINK;
  if (flags.whenUnused) await waitUntilUnused(link);
  refuseBesideNodeService();
  const { agentIsRunning, removed: fromNetwork } = await tearDown(runCommand, { link, table: true });
  const removed = [...fromNetwork, ...(flags.purge && !agentIsRunning ? purge(stateDirOf(flags)) : [])];
  const lines =
    removed.length > 0 ? removed.map((what) => paint(undefined, `Removed ${what}.`)) : ['There was nothing to remove.'];
  if (agentIsRunning)
    lines.push(
      paint('yellow', 'An agent is still running here, and will put them back. Stop it, then run this again.'),
    );
  if (flags.json) printJson({ removed, agentIsRunning });
  else printLines(lines);
  return agentIsRunning ? 1 : 0;
}
