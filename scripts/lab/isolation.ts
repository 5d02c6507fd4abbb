// Starts a first process in namespaces of its own, and enters them later without naming any process by its number.
import { closeSync, openSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LEAF } from './cgroup-home.js';
import { Cgroup } from './cgroups.js';
import { Host, type Lab, type Process } from './lab.js';

/** Each flag of nsenter, and the file under /proc/PID/ns that it takes. */
const NAMESPACES = { mount: 'mnt', net: 'net', uts: 'uts', ipc: 'ipc', cgroup: 'cgroup', pid: 'pid_for_children' };

export const labScript = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** What to put before a command to make it a first process, whose /sys/fs/cgroup shows only this group. */
export function isolating(group: Cgroup | undefined): string[] {
  return [...(group?.joining() ?? []), 'bash', labScript('isolate.sh'), group ? 'own-cgroup' : 'no-cgroup'];
}

/**
 * Keeps a running child's namespaces open, and returns the command that enters them. Once their first process has
 * ended, the kernel starts no other there. The links go before the descriptors close, because those numbers are reused.
 */
function hold(lab: Lab, child: Process): string[] {
  const directory = lab.directory();
  const flags = Object.entries(NAMESPACES).map(([flag, file]) => {
    const descriptor = openSync(`/proc/${child.pid}/ns/${file}`, 'r');
    const link = join(directory, flag);
    symlinkSync(`/proc/${process.pid}/fd/${descriptor}`, link);
    lab.defer(() => {
      rmSync(link);
      closeSync(descriptor);
    });
    return `--${flag}=${link}`;
  });
  return ['nsenter', ...flags];
}

/** Starts a node in that network. Its script prints "ready". `node` runs programs inside, and `init` ends with it. */
export async function startNode(network: Host, script: string, args: string[]) {
  const { lab } = network;
  const group = new Cgroup(lab).weighHeavy();
  const init = await network.start([...isolating(group), 'bash', labScript(script), ...args]).waitFor(/^ready$/m);
  return { init, node: new Host(lab, [...group.joining(LEAF), ...hold(lab, init)]) };
}
