import { canonicalIp } from '../../base/address.js';
import { sleep, systemClock } from '../../base/clock.js';
import { purgeStateFiles } from '../../base/state-files.js';
import { plural } from '../../base/text.js';
import { SYSTEM_RESOLV_CONF } from '../../config/resolv-conf.js';
import { DEFAULT_LINK } from '../../host/link.js';
import { runCommand } from '../../host/run.js';
import { refuseBesideNodeService } from '../../host/sole-owner.js';
import {
  liftGate,
  obstaclesTo,
  planRemoval,
  type Removal,
  requireOtherNameserver,
  tearDown,
} from '../../host/teardown/teardown.js';
import type { FlagsOf } from '../flags.js';
import { paint, printJson, printLines, printRemark } from '../output.js';
import { stateDirOf } from '../state-dir.js';

const RECHECK_MS = 1000;

/** Each change is one line, so that the last line of every node's log makes up the cluster's list. */
async function waitUntilUnused(plan: () => Promise<Removal>): Promise<Removal> {
  for (let said = ''; ; await sleep(systemClock, RECHECK_MS)) {
    const removal = await plan();
    if (!removal.agentIsRunning && (await liftGate(runCommand)))
      printRemark('The filters are lifted: every pod fails open now.');
    const obstacles = obstaclesTo(removal).join(' ');
    if (obstacles === '') return removal;
    if (obstacles !== said) printRemark(`Waiting. ${obstacles}`);
    said = obstacles;
  }
}

function purge(stateDir: string): string[] {
  const count = purgeStateFiles(stateDir);
  return count > 0 ? [`${plural(count, 'file')} from ${stateDir}`] : [];
}

export async function run(flags: FlagsOf<'teardown'>): Promise<number> {
  const kubeDns = canonicalIp(process.env.KUBE_DNS_SERVICE_HOST ?? '');
  const plan = () => planRemoval(runCommand, flags.interface ?? DEFAULT_LINK, kubeDns);
  const removal = await (flags.whenUnused ? waitUntilUnused(plan) : plan());
  const { agentIsRunning } = removal;
  await refuseBesideNodeService(runCommand);
  // The wait has read the node's own resolv.conf, of which a pod has only an old copy.
  if (!flags.whenUnused && !flags.force) requireOtherNameserver(removal, flags.resolvConf ?? SYSTEM_RESOLV_CONF);
  const fromNetwork = await tearDown(runCommand, removal);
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
