import { existsSync, readdirSync, readFileSync, statfsSync } from 'node:fs';
import { totalmem } from 'node:os';
import { describe, expect, test } from 'vitest';
import { Cgroup, cgroupObstacle } from '../../scripts/lab/cgroups.js';
import { dangersIn } from '../../scripts/lab/guards.js';
import { startNode } from '../../scripts/lab/isolation.js';
import { until } from '../../scripts/lab/lab.js';
import { Namespace } from '../../scripts/lab/netns.js';
import { memoryLimit } from '../../src/base/limits.js';
import { repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

const TMPFS = 0x01021994;
const isWritable = async (place, path) => (await place.attempt(['test', '-w', path])).status === 0;
const commandLines = (place) => place.run(['sh', '-c', 'cat /proc/[0-9]*/cmdline; true']);

test('the first process that a test sees is the init of the enclosure, which reaps orphans', async () => {
  expect(readFileSync('/proc/1/cmdline', 'utf8')).toContain('enclosure-init.sh');
  const orphan = await testLab().run(['sh', '-c', 'sleep 600 & echo $!']);
  await until('the orphan to be reaped', () => !existsSync(`/proc/${orphan}`));
});

test('a test has no means to reboot the machine, or to change its kernel or its programs', async () => {
  const lab = testLab();
  expect(await dangersIn(lab)).toEqual([]);
  expect(await isWritable(lab, '/usr/bin')).toBe(false);
});

test("/run is the enclosure's own, and holds none of the machine's services", () => {
  expect(statfsSync('/run').type).toBe(TMPFS);
  expect(readdirSync('/run').filter((name) => /systemd|dbus|containerd|docker|initctl/.test(name))).toEqual([]);
});

test("network settings can be changed only in the lab's namespaces", async () => {
  const lab = testLab();
  const network = new Namespace(lab, 'guards');
  const setting = '/proc/sys/net/ipv4/ip_forward';
  expect([await isWritable(lab, setting), await isWritable(network, setting)]).toEqual([false, true]);
  expect(await dangersIn(network)).toEqual([]);
});

test('a root tier refuses to start without the enclosure', async () => {
  const vitest = [process.execPath, 'node_modules/vitest/vitest.mjs', 'run', '--project=netns', 'lab/', '-t', '^$'];
  const withEmptyRun = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs tmpfs /run && exec "$@"', 'sh'];
  const { status, output } = await testLab().attempt([...withEmptyRun, ...vitest], { cwd: repoPath('.') });
  expect([status, output]).toEqual([1, expect.stringContaining('runs only inside the enclosure')]);
});

describe.skipIf(cgroupObstacle())('with control groups', () => {
  const bareNode = (lab) => startNode(new Namespace(lab, 'guards'), 'node-init.sh', [lab.directory(), 'bare']);

  test('the lane has a memory limit', () => {
    expect(memoryLimit()).toBeLessThan(totalmem());
  });

  test('a program that outgrows its limit is killed, and its group goes with the lab', async () => {
    const lab = testLab();
    const group = new Cgroup(lab).limitMemory(64 * 2 ** 20);
    const { status } = await group.around(lab).attempt([process.execPath, '-e', 'Buffer.alloc(256e6, 1)']);
    expect(status).toBe('SIGKILL');
    lab.close();
    expect(group.paths.filter(existsSync)).toEqual([]);
  });

  test('a node has the same guards, and can neither see nor signal a process outside it', async () => {
    const lab = testLab();
    const { node } = await bareNode(lab);
    const outsider = lab.start(['sleep', '600.125']);
    await until('the outsider', async () => (await commandLines(lab)).includes('600.125'));
    expect((await node.attempt(['sh', '-c', `kill -0 ${outsider.pid}`])).output).toContain('No such process');
    expect(await commandLines(node)).not.toContain('600.125');
    expect(await dangersIn(node)).toEqual([]);
  });

  test('a killed node takes even its daemons with it, and cannot be entered', async () => {
    const lab = testLab();
    const { node, init } = await bareNode(lab);
    await node.run(['setsid', 'sh', '-c', 'sleep 600.25 >/dev/null 2>&1 &']);
    await until('the daemon', async () => (await commandLines(lab)).includes('600.25'));
    await init.stop('SIGKILL');
    await until('the daemon to end', async () => !(await commandLines(lab)).includes('600.25'));
    expect(await node.attempt(['echo', 'entered'])).toMatchObject({ status: 1, stdout: '' });
  });

  test('the way into a closed node does not lead into a later one', async () => {
    const [first, second] = [testLab(), testLab()];
    const { node } = await bareNode(first);
    first.close();
    await bareNode(second);
    const enter = node.prefix.slice(node.prefix.indexOf('nsenter'));
    expect(await second.attempt([...enter, 'echo', 'entered'])).toMatchObject({ status: 1, stdout: '' });
  });
});
