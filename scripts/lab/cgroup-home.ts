// Finds the control groups below which the lab may make its own, in version 1 and in version 2.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

const MOUNT = '/sys/fs/cgroup';
/** The leaf for the processes of a group that has children. isolate.sh uses the same name. */
export const LEAF = 'init.scope';
const RETRY_MS = 50;
const ATTEMPTS = 200;

export const isVersion2 = (): boolean => existsSync(join(MOUNT, 'cgroup.controllers'));

const wordsOf = (path: string): string[] => readFileSync(path, 'utf8').match(/\S+/g) ?? [];

/** Repeats an action until it stops throwing. The wait blocks, because clean-ups must be synchronous. */
export function persist(action: () => void): void {
  for (let attempt = 1; ; attempt++) {
    try {
      action();
      return;
    } catch (error) {
      if (attempt === ATTEMPTS) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
    }
  }
}

/** This process's group in each mounted hierarchy. */
function ownGroups(): string[] {
  const lines = readFileSync('/proc/self/cgroup', 'utf8').matchAll(/^\d+:(?:name=)?([^:]*):(.*)$/gm);
  return [...lines].flatMap(([, controllers, path]) => {
    const mount = join(MOUNT, controllers);
    // A container without a cgroup namespace has its own group mounted as the root.
    return [join(mount, path), mount].find((group) => existsSync(join(group, 'cgroup.procs'))) ?? [];
  });
}

/** systemd owns the tree, and undoes changes to any group that it has not delegated. The scope ends with this process. */
function moveToDelegatedScope(): void {
  const unit = `neardns-${randomBytes(3).toString('hex')}.scope`;
  const manager = ['org.freedesktop.systemd1', '/org/freedesktop/systemd1', 'org.freedesktop.systemd1.Manager'];
  const properties = ['2', 'PIDs', 'au', '1', String(process.pid), 'Delegate', 'b', 'true'];
  execFileSync('busctl', [
    'call',
    ...manager,
    'StartTransientUnit',
    'ssa(sv)a(sa(sv))',
    unit,
    'fail',
    ...properties,
    '0',
  ]);
  persist(() => {
    if (basename(ownGroups()[0]) !== unit) throw new Error(`systemd did not start ${unit}`);
  });
}

/** Gives the children of a version 2 group every controller that the group has. */
function shareControllers(group: string): void {
  const controllers = wordsOf(join(group, 'cgroup.controllers')).map((name) => `+${name}`);
  if (controllers.length > 0) writeFileSync(join(group, 'cgroup.subtree_control'), controllers.join(' '));
}

/** Only the machine's root group may both hold processes and share controllers. A container's root may not. */
function makeRoomIn(group: string): void {
  const isMachineRoot = !existsSync(join(group, 'cgroup.type'));
  if (!isMachineRoot) mkdirSync(join(group, LEAF), { recursive: true });
  // A process may start or end while the others are moved.
  persist(() => {
    for (const pid of isMachineRoot ? [] : wordsOf(join(group, 'cgroup.procs')))
      writeFileSync(join(group, LEAF, 'cgroup.procs'), pid);
    shareControllers(group);
  });
}

/** Returns the parent for new groups in each hierarchy: this process's own group, so that its limits still apply. */
export function cgroupHome(): string[] {
  if (isVersion2() && basename(ownGroups()[0]) !== LEAF) {
    if (existsSync('/run/systemd/system')) moveToDelegatedScope();
    makeRoomIn(ownGroups()[0]);
  }
  return ownGroups().map((group) => (basename(group) === LEAF ? dirname(group) : group));
}
