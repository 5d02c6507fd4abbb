// Control groups that a lab makes, limits and removes. Callers see no difference between version 1 and version 2.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isRoot } from '../tools.js';
import { cgroupHome, isVersion2, persist } from './cgroup-home.js';
import { Host, Lab, messageOf } from './lab.js';

/** The file that shows each controller to be there, in version 1 and in version 2. */
const CONTROLLERS = { memory: ['memory.limit_in_bytes', 'memory.max'], cpu: ['cpu.shares', 'cpu.weight'] };
const CPU_PERIOD_MICROS = 100_000;

type Controller = keyof typeof CONTROLLERS;

function make(path: string): void {
  mkdirSync(path);
  if (isVersion2() || !existsSync(join(path, 'cpuset.cpus'))) return;
  // A version 1 cpuset starts with no processor, and then takes no process.
  for (const file of ['cpuset.cpus', 'cpuset.mems'])
    writeFileSync(join(path, file), readFileSync(join(dirname(path), file)));
  writeFileSync(join(path, 'cgroup.clone_children'), '1');
}

function remove(path: string): void {
  for (const entry of readdirSync(path, { withFileTypes: true }))
    if (entry.isDirectory()) remove(join(path, entry.name));
  rmdirSync(path);
}

export class Cgroup {
  /** The group's directory in each hierarchy. Version 2 has one. */
  readonly paths: string[];

  constructor(lab: Lab) {
    const name = `neardns-${randomBytes(3).toString('hex')}`;
    this.paths = cgroupHome().map((home) => join(home, name));
    if (this.paths.length === 0) throw new Error('no hierarchy is mounted');
    for (const path of this.paths) {
      make(path);
      // Killed processes take a moment to leave.
      lab.defer(() => persist(() => remove(path)));
    }
  }

  /** What to put before a command to run it in this group, or in a child that the group's own processes have made. */
  joining(child = ''): string[] {
    const script = 'for group; do shift; [ "$group" = -- ] && exec "$@"; echo 0 >"$group/cgroup.procs" || exit; done';
    return ['sh', '-c', script, 'sh', ...this.paths.map((path) => join(path, child)), '--'];
  }

  /** Returns a host whose programs run where `place` runs them, but in this group. */
  around(place: Host): Host {
    return new Host(place.lab, [...this.joining(), ...place.prefix]);
  }

  has(controller: Controller): boolean {
    return this.#filesNamed(...CONTROLLERS[controller]).length > 0;
  }

  /** The CPU time of all that has run in the group. */
  get cpuSeconds(): number {
    const [file] = this.#filesNamed(isVersion2() ? 'cpu.stat' : 'cpuacct.usage');
    return Number(/\d+/.exec(readFileSync(file, 'utf8'))?.[0]) / (isVersion2() ? 1e6 : 1e9);
  }

  /** Swap is denied too, or a program over its limit would slow the machine instead of ending. */
  limitMemory(bytes: number): this {
    this.#set('memory', { 'memory.limit_in_bytes': bytes, 'memory.max': bytes });
    return this.#set('memory', { 'memory.memsw.limit_in_bytes': bytes, 'memory.swap.max': 0 });
  }

  /** Without a number, the limit is lifted. */
  limitCpu(millicores?: number): this {
    const quota = millicores && (millicores * CPU_PERIOD_MICROS) / 1000;
    return this.#set('cpu', { 'cpu.cfs_quota_us': quota ?? -1, 'cpu.max': `${quota ?? 'max'} ${CPU_PERIOD_MICROS}` });
  }

  /** Sets the group's share of a busy processor. A request for one core weighs as much as a group with no request. */
  requestCpu(millicores: number): this {
    return this.#set('cpu', { 'cpu.shares': Math.floor(millicores * 1.024), 'cpu.weight': Math.ceil(millicores / 10) });
  }

  /**
   * Suits a group of many programs, such as a node's. The scheduler weighs a whole group as it does one busy process,
   * which would leave each program a sliver of a busy machine. So this group weighs as much as four for each share.
   */
  weighHeavy(shares = 1): this {
    return this.has('cpu') ? this.requestCpu(4000 * shares) : this;
  }

  #filesNamed(...names: string[]): string[] {
    return this.paths.flatMap((path) => names.map((name) => join(path, name))).filter(existsSync);
  }

  /** Writes those of the files that this version has. */
  #set(controller: Controller, values: Record<string, number | string>): this {
    if (!this.has(controller)) throw new Error(`the ${controller} controller is not delegated to this process`);
    for (const [name, value] of Object.entries(values))
      for (const file of this.#filesNamed(name)) writeFileSync(file, String(value));
    return this;
  }
}

/** Says why no group with these controllers can be made here, if none can. */
export function cgroupObstacle(controllers: Controller[] = ['memory', 'cpu']): string | undefined {
  if (!isRoot) return 'it needs root, to make control groups';
  const lab = new Lab();
  try {
    const group = new Cgroup(lab);
    const lacking = controllers.find((controller) => !group.has(controller));
    return lacking && `it needs the ${lacking} controller, which is not delegated to this control group`;
  } catch (error) {
    return `it needs to make control groups: ${messageOf(error)}`;
  } finally {
    lab.close();
  }
}
