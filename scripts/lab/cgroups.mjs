// Control groups (version 1) below this process's own, so that the limits set on it still apply.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

function make(path) {
  mkdirSync(path);
  for (const file of ['cpuset.cpus', 'cpuset.mems'].filter((name) => existsSync(join(path, name)))) {
    writeFileSync(join(path, file), readFileSync(join(dirname(path), file)));
  }
}

/** Killed processes take a moment to leave. */
function remove(path) {
  for (const entry of readdirSync(path, { withFileTypes: true }))
    if (entry.isDirectory()) remove(join(path, entry.name));
  for (let attempt = 0; ; attempt++) {
    try {
      return rmdirSync(path);
    } catch (error) {
      if (attempt === 200) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
    }
  }
}

/** A new group in each hierarchy, or in the one with that controller, with these children. Returns their paths. */
export function makeCgroups(lab, { controller, children = [] } = {}) {
  const name = `neardns-${randomBytes(3).toString('hex')}`;
  return readFileSync('/proc/self/cgroup', 'utf8')
    .trim()
    .split('\n')
    .flatMap((line) => {
      const [, controllers, own] = line.split(':');
      if (controllers === '' || (controller && !controllers.split(',').includes(controller))) return [];
      const path = join('/sys/fs/cgroup', controllers.replace('name=', ''), own, name);
      make(path);
      lab.defer(() => remove(path));
      for (const child of children) make(join(path, child));
      return [path];
    });
}

/** What to put before a command to run it in these groups. */
export function joining(paths) {
  return paths.flatMap((path) => ['sh', '-c', 'echo $$ >"$0/cgroup.procs" && exec "$@"', path]);
}
