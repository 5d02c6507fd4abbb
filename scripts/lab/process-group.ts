// Starts a program in a process group of its own, and ends that group without ever naming its number.
import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';

/**
 * A keeper stays in the group and reads descriptor 3, whose other end only this process holds. When that end closes,
 * even because this process was killed, the keeper kills its own group. The program replaces the outer shell.
 */
const WITH_KEEPER = `(trap '' HUP INT TERM; (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 &); exec "$@" 3<&-`;

export interface ProcessGroup {
  leader: ChildProcess;
  /** Kills every process of the group. The end of the leader does so too. */
  end(): void;
}

export function spawnGroup(
  command: string[],
  stdio: 'pipe' | 'inherit',
  options: Pick<SpawnOptions, 'cwd' | 'env'>,
): ProcessGroup {
  const leader = spawn('/bin/sh', ['-c', WITH_KEEPER, 'sh', ...command], {
    ...options,
    detached: true,
    stdio: [stdio, stdio, stdio, 'pipe'],
  });
  const end = () => {
    // Node signals a child only until it has reaped it, so this number cannot be another process's.
    if (leader.pid !== undefined) leader.kill('SIGKILL');
    leader.stdio[3]?.destroy();
  };
  leader.on('exit', end).on('error', end);
  return { leader, end };
}
