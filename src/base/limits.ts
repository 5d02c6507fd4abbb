import { readFileSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';

export function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'latin1');
  } catch {
    return '';
  }
}

/** The limits of this process's control group and of each one above it that is visible here. */
function cgroupLimits(): number[] {
  const groups = [...readOrEmpty('/proc/self/cgroup').matchAll(/^\d+:(memory)?:(.*)$/gm)];
  return groups.flatMap(([, isVersion1, path]) => {
    const [root, file] = isVersion1
      ? ['/sys/fs/cgroup/memory', 'memory.limit_in_bytes']
      : ['/sys/fs/cgroup', 'memory.max'];
    const names = path.split('/');
    return names.map((_, depth) => Number(readOrEmpty(join(root, ...names.slice(0, depth + 1), file))));
  });
}

/** The lowest memory limit on this process, if it has one. Node itself reads only that of the innermost group. */
export function memoryLimit(): number | undefined {
  const lowest = Math.min(...[process.constrainedMemory(), ...cgroupLimits()].filter((limit) => limit > 0));
  return lowest < totalmem() ? lowest : undefined;
}

/** If a command and a server share a memory limit and pass it, the kernel then ends the command. */
export function volunteerForOomKill(): void {
  try {
    writeFileSync('/proc/self/oom_score_adj', '1000');
  } catch {
    // Only Linux has this file.
  }
}

/** How many files and sockets this process may have open. Node raises the soft limit to the hard one as it starts. */
export function descriptorLimit(read = readOrEmpty): number {
  return Number(/^Max open files\s+(\d+)/m.exec(read('/proc/self/limits'))?.[1] ?? Number.POSITIVE_INFINITY);
}
