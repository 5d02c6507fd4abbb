import { beforeAll, expect, test } from 'vitest';
import { callInVm } from '../../scripts/lab/vm.js';
import { sharedLab } from '../support/servers.js';

const MIB = 2 ** 20;
const lab = sharedLab();
let cases = {};
beforeAll(async () => {
  cases = await callInVm(lab, 'cgroup-v2.ts', 'runCases');
});

/** A group that was made at that place, held its limits, and was removed. */
const usedGroup = (parent) => ({
  settings: [String(16 * MIB), '0', '50000 100000', '25'],
  lifted: 'max 100000',
  joined: expect.stringMatching(new RegExp(`^0::${parent}/neardns-\\w+$`)),
  greedy: 'SIGKILL',
  isRemoved: true,
});

test("a group is made, limited, joined and removed in the machine's root group", () => {
  expect(cases.machine.group).toEqual(usedGroup(''));
});

test('the dangers that the bare machine has are gone in the enclosure', () => {
  expect(cases.machine.dangers).toEqual(
    expect.arrayContaining(['sys_boot', '/proc/sysrq-trigger', '/proc/sys/vm/swappiness', '/sys/power/state']),
  );
  expect(cases.enclosure).toMatchObject({ dangers: [], seesMachine: false });
});

test('the enclosure has its memory limit, and groups can be made inside it', () => {
  expect(cases.enclosure).toMatchObject({ limit: 1024 * MIB, group: usedGroup('') });
});

test("a container's root group, which holds processes, is made to share its controllers", () => {
  expect(cases.container).toEqual({ limit: String(1024 * MIB), warnings: [], group: usedGroup('') });
});

test('without the memory controller the enclosure starts, and says that it has no limit', () => {
  expect(cases.undelegated).toEqual({
    limit: 'none',
    warnings: [expect.stringMatching(/No memory limit.*not delegated/)],
    group: { obstacle: expect.stringContaining('memory controller') },
  });
});

test("a Kubernetes node's init gives kubelet a group with the controllers that it needs", () => {
  expect(cases.enclosure.kubernetes).toEqual({
    dangers: [],
    joined: '0::/init.scope',
    podControllers: expect.arrayContaining(['cpu', 'cpuset', 'memory', 'pids']),
  });
});

test('the systemd node boots, limits a unit, and powers off', () => {
  expect(cases.enclosure.systemd).toMatchObject({ dangers: [], unitLimit: String(192 * MIB) });
});

test('on a systemd host the lab makes its groups in a delegated scope, where a reload leaves them alone', () => {
  expect(cases.enclosure.systemd.asHost).toEqual(usedGroup('/system.slice/neardns-\\w+.scope'));
});
