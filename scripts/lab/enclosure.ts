// The enclosure keeps what runs as root away from this machine's processes, services, devices and kernel settings.
// isolate.sh and enclosure-init.sh build it.
import { once } from 'node:events';
import { chmodSync, existsSync } from 'node:fs';
import { freemem } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../setup.mjs';
import { debianLayer, namespaceObstacle } from '../tools.js';
import { Cgroup, cgroupObstacle } from './cgroups.js';
import { isolating, labScript } from './isolation.js';
import { Lab } from './lab.js';
import { spawnGroup } from './process-group.js';

/** The file is in the enclosure's own /run. A variable could be inherited by a process that is outside. */
export const ENCLOSURE_MARKER = '/run/neardns-enclosure';
/** The rest of the free memory is left to the machine's other work. */
const MEMORY_SHARE = 0.75;

export const isEnclosed = (): boolean => existsSync(ENCLOSURE_MARKER);

export function requireEnclosure(): void {
  if (isEnclosed()) return;
  throw new Error(
    'This needs root, and runs only inside the enclosure that protects the machine. ' +
      'As root, use "npm test -- TIER [FILTER]", or "node scripts/run.mjs enclose COMMAND" for any other command.',
  );
}

/** How many bytes all the enclosures of one run may use together. */
export function memoryBudget(): number {
  return Math.floor(MEMORY_SHARE * Math.min(freemem(), process.constrainedMemory() || Number.POSITIVE_INFINITY));
}

/** Returns what to put before a command to run it in a new enclosure. Its temporary files go with the lab. */
export function enclosing(lab: Lab, memoryBytes: number, cpuShares = 1): string[] {
  const group = cgroupObstacle([]) ? undefined : new Cgroup(lab).weighHeavy(cpuShares);
  if (group?.has('memory')) group.limitMemory(memoryBytes);
  else console.error(`No memory limit is set: ${cgroupObstacle(['memory'])}`);
  // Some programs give up root before they use the directory.
  chmodSync(lab.root, 0o1777);
  const init = ['bash', labScript('enclosure-init.sh'), debianLayer(), ENCLOSURE_MARKER];
  return ['env', `TMPDIR=${lab.root}`, ...isolating(group), ...init];
}

/** Runs a command on this process's terminal, and returns its status. Without root it runs as it is, with no limit. */
export async function runEnclosed(command: string[], memoryBytes = memoryBudget(), cpuShares = 1): Promise<number> {
  const lab = new Lab();
  const obstacle = namespaceObstacle();
  if (obstacle) console.error(`No enclosure and no memory limit are set up: ${obstacle}`);
  const prefix = obstacle ? [] : enclosing(lab, memoryBytes, cpuShares);
  const { leader, end } = spawnGroup([...prefix, ...command], 'inherit', { cwd: ROOT });
  lab.defer(end);
  const [status] = await once(leader, 'exit');
  lab.close();
  return status ?? 1;
}

/** Starts this `npm run` script again inside an enclosure, and exits with it. Returns if there is no more to enclose. */
export async function continueEnclosed(script: string): Promise<void> {
  if (isEnclosed() || namespaceObstacle()) return;
  process.exit(await runEnclosed([process.execPath, join(ROOT, 'scripts/run.mjs'), script, ...process.argv.slice(2)]));
}
