import { asker } from '../../admin/ask.js';
import { askStatus } from '../../admin/client.js';
import { findSilentServers } from '../../admin/silent-servers.js';
import type { Status } from '../../admin/status.js';
import { sleep, systemClock } from '../../base/clock.js';
import { OperatorError, UsageError } from '../../base/errors.js';
import { filesOnDisk, uptakeOf } from '../../fleet/config-files.js';
import type { FlagsOf } from '../flags.js';
import { printJson, printLines, section } from '../output.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import { silentServerLines, statusLines } from '../status-lines.js';

/** Kubelet can take a minute or two to put a changed ConfigMap into a pod. */
const WAIT_MS = 300_000;
const POLL_MS = 250;

/** Waits until this machine's agent has served or refused what its files hold now. */
async function waitForFiles(stateDir: string, timeoutMs: number): Promise<Status> {
  const deadline = systemClock.now() + timeoutMs;
  for (;;) {
    const status = await askStatus({ stateDir });
    const uptake = await uptakeOf(status.configuration, filesOnDisk);
    if (uptake.state !== 'pending') return status;
    if (systemClock.now() >= deadline)
      throw new OperatorError(`after ${timeoutMs / 1000}s, ${uptake.reason}`, 'timeout');
    await sleep(systemClock, POLL_MS);
  }
}

export async function run(flags: FlagsOf<'status'>): Promise<number> {
  if (flags.timeout !== undefined && !flags.wait)
    throw new UsageError('--timeout limits --wait: add that, or limit each node with --request-timeout');
  const waitMs = flags.wait ? (flags.timeout ?? WAIT_MS) : undefined;
  if (asksCluster(flags)) return (await import('../fleet/status.js')).run(flags, waitMs);
  const stateDir = stateDirOf(flags);
  const status = await (waitMs === undefined ? askStatus({ stateDir }) : waitForFiles(stateDir, waitMs));
  const silentServers = waitMs === undefined ? await findSilentServers(status, asker(systemClock)) : undefined;
  if (flags.json) printJson({ ...status, silentServers });
  else printLines([...statusLines(status), ...section('Faults', silentServerLines(silentServers ?? []))]);
  const { rejection, corefileError } = status.configuration;
  return (rejection ?? corefileError) === undefined && !silentServers?.length ? 0 : 1;
}
