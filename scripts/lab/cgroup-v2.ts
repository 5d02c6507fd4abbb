// What the lab does on cgroup v2, inside the virtual machine of the kernel tier. The test file judges what each case saw.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { memoryLimit } from '../../src/base/limits.js';
import { Cgroup, cgroupObstacle } from './cgroups.js';
import { enclosing } from './enclosure.js';
import { dangersIn } from './guards.js';
import { startNode } from './isolation.js';
import { type Command, Host, Lab, messageOf, until } from './lab.js';
import { Namespace } from './netns.js';
import { bootSystemd, makeEtc } from './systemd.js';

const MIB = 2 ** 20;
const LANE_BYTES = 1024 * MIB;
/** The bundle of this module, which `callInVm` runs. */
const RUNNER = process.argv[1];

const read = (...path: string[]): string => readFileSync(join(...path), 'utf8').trim();
const failure = (error: unknown) => ({ error: messageOf(error) });

/** Calls one of this module's exports in a new process. */
async function call(place: Host, name: string, runner: Command = [process.execPath, RUNNER]): Promise<object> {
  return place.run([...runner, name], { input: '[]' }).then(JSON.parse, failure);
}

/** Makes a group, limits it, runs programs in it, and removes it. */
export async function useGroup() {
  const obstacle = cgroupObstacle();
  if (obstacle) return { obstacle };
  const lab = new Lab();
  const group = new Cgroup(lab)
    .limitMemory(16 * MIB)
    .limitCpu(500)
    .requestCpu(250);
  // A reload makes systemd take back the controllers of any group that it has not delegated.
  if (existsSync('/run/systemd/system')) await lab.run(['systemctl', 'daemon-reload']);
  const [path] = group.paths;
  const settings = ['memory.max', 'memory.swap.max', 'cpu.max', 'cpu.weight'].map((file) => read(path, file));
  group.limitCpu();
  const lifted = read(path, 'cpu.max');
  const joined = await group.around(lab).run(['cat', '/proc/self/cgroup']);
  const greedy = await group.around(lab).attempt(['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=64M', 'count=1']);
  lab.close();
  return { settings, lifted, joined, greedy: greedy.status, isRemoved: !existsSync(path) };
}

async function kubernetesNode(lab: Lab) {
  const { node, init } = await startNode(new Namespace(lab, 'k8s'), 'node-init.sh', [lab.directory(), 'node']);
  const seen = {
    dangers: await dangersIn(node),
    joined: await node.run(['cat', '/proc/self/cgroup']),
    podControllers: (await node.run(['cat', '/sys/fs/cgroup/pods/cgroup.controllers'])).split(' '),
  };
  await init.stop('SIGKILL');
  await until('the node to end', async () => (await node.attempt(['true'])).status !== 0);
  return seen;
}

/** The node also stands for a contributor's systemd host, where the lab starts inside a unit that is not delegated. */
async function systemdNode(lab: Lab) {
  const etc = makeEtc(lab, {});
  copyFileSync(RUNNER, join(etc, 'runner.cjs'));
  const { node, powerOff } = await bootSystemd(new Namespace(lab, 'systemd'), etc);
  const inUnit = ['systemd-run', '--quiet', '--scope'];
  const ownLimit = 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max';
  const seen = {
    dangers: await dangersIn(node),
    unitLimit: await node.run([...inUnit, '-p', 'MemoryMax=192M', 'sh', '-c', ownLimit]),
    asHost: await call(node, 'useGroup', [...inUnit, 'node', '/etc/runner.cjs']),
  };
  await powerOff();
  return seen;
}

export async function insideEnclosure() {
  const lab = new Lab();
  return {
    dangers: await dangersIn(lab),
    limit: memoryLimit(),
    seesMachine: existsSync('/run/job'),
    group: await useGroup().catch(failure),
    kubernetes: await kubernetesNode(lab).catch(failure),
    systemd: await systemdNode(lab).catch(failure),
  };
}

/** Starts an enclosure from wherever this process is, and returns the limit inside and the warnings. */
export async function encloseFromHere() {
  const lab = new Lab();
  const warnings: unknown[] = [];
  console.error = (line) => warnings.push(line);
  const { stdout, output } = await new Host(lab, enclosing(lab, LANE_BYTES)).attempt([
    'sh',
    '-c',
    'cat /sys/fs/cgroup/memory.max || echo none',
  ]);
  return { limit: stdout.trim() || output, warnings, group: await useGroup() };
}

/** As in a container, the root of /sys/fs/cgroup there is a group that holds processes, and shares no controller. */
function container(lab: Lab, controllers: string): Host {
  const group = new Cgroup(lab);
  const [path] = group.paths;
  mkdirSync(join(path, 'container'));
  writeFileSync(join(path, 'cgroup.subtree_control'), controllers);
  const script = 'umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && "$@"; exit';
  return new Host(lab, [...group.joining('container'), 'unshare', '--mount', '--cgroup', 'sh', '-c', script, 'sh']);
}

export async function runCases() {
  const lab = new Lab();
  return {
    machine: { dangers: await dangersIn(lab), group: await useGroup() },
    container: await call(container(lab, '+memory +cpu'), 'encloseFromHere'),
    undelegated: await call(container(lab, '+pids'), 'encloseFromHere'),
    enclosure: await call(new Host(lab, enclosing(lab, LANE_BYTES)), 'insideEnclosure'),
  };
}
