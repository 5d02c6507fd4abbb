// Reads what a program could do to the machine from where it runs. Nothing is tried: only the state is looked at.
import type { Host } from './lab.js';

const CAPABILITIES = { sys_module: 16n, sys_rawio: 17n, sys_boot: 22n, sys_time: 25n };
const CONTROLS = [
  '/proc/sys/kernel/core_pattern',
  '/proc/sys/vm/swappiness',
  '/proc/sys/fs/file-max',
  '/proc/irq/default_smp_affinity',
  '/sys/power/state',
  '/sys/kernel/mm/transparent_hugepage/enabled',
];

/** The test for a regular file passes over a masked sysrq-trigger, which is the null device. */
const SCRIPT = `sed -n 's/^CapBnd:\\t//p' /proc/1/status /proc/self/status | xargs
for path in /proc/sysrq-trigger ${CONTROLS.join(' ')}; do [ -f $path ] && [ -w $path ] && echo $path; done
find /dev -type b -o -name 'watchdog*' -o -name mem -o -name 'rtc*'`;

/** Lists the capabilities, kernel controls and devices with which a program there could harm the machine. */
export async function dangersIn(place: Host): Promise<string[]> {
  const [masks, ...paths] = (await place.run(['sh', '-c', SCRIPT])).split('\n');
  const held = masks.split(' ').reduce((all, mask) => all | BigInt(`0x${mask}`), 0n);
  return [...Object.entries(CAPABILITIES).flatMap(([name, bit]) => ((held >> bit) & 1n ? [name] : [])), ...paths];
}
