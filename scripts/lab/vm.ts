// Debian's stock kernel under QEMU, for what this machine's own may lack: dummy links, IPVS, cgroup v2, and modules
// that can be taken away. The guest is emulated in software and has no network device. The guest sees this machine's
// files read-only, under an overlay in memory.
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { CACHE, pathOfTool } from '../tools.js';
import { cachedDirectory, unpackPackages, updatePackageLists } from './debian.js';
import { ENCLOSURE_MARKER } from './enclosure.js';
import type { Lab } from './lab.js';

const KERNEL_PACKAGE = 'linux-image-amd64';
const BOOT_MODULES = ['virtio_pci', '9pnet_virtio', '9p', 'overlay'];
/** A run takes three minutes of CPU, and a busy machine can be ten times slower. */
const TIMEOUT_SECONDS = 2000;

const INIT = `#!/bin/busybox sh
/bin/busybox --install -s /bin
set -e
for module in /*.ko; do insmod $module; done
mkdir -p /host /scratch /new
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /scratch
mkdir /scratch/upper /scratch/spare
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/spare overlay /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mount -t tmpfs tmpfs /new/run
cp /job /input /bin/busybox /new/run/
exec switch_root /new /bin/sh /run/job
`;

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** The package is unpacked, never installed, and is kept between runs. */
function unpackedKernel(lab: Lab): Promise<string> {
  return cachedDirectory('kernel', async (root) => {
    await updatePackageLists(lab);
    const [, image = KERNEL_PACKAGE] =
      /Depends: (linux-image-\S+)/.exec(await lab.run(['apt-cache', 'depends', KERNEL_PACKAGE])) ?? [];
    await unpackPackages(lab, [image], root);
    if (!existsSync(join(root, 'lib'))) symlinkSync('usr/lib', join(root, 'lib'));
    await lab.run(['depmod', '-b', root, readdirSync(join(root, 'lib/modules'))[0]]);
  });
}

async function packInitrd(lab: Lab, kernel: string, release: string, files: Record<string, string>): Promise<string> {
  const cwd = lab.directory();
  mkdirSync(join(cwd, 'bin'));
  copyFileSync(pathOfTool('busybox'), join(cwd, 'bin/busybox'));
  const steps = await lab.run(['modprobe', '-d', kernel, '-S', release, '--show-depends', '-a', ...BOOT_MODULES]);
  const modules = new Set(Array.from(steps.matchAll(/^insmod (\S+)/gm), ([, path]) => path));
  for (const [order, path] of [...modules].entries()) copyFileSync(path, join(cwd, `${100 + order}.ko`));
  for (const [name, text] of Object.entries(files)) lab.file(join(cwd, name), text);
  const initrd = join(lab.directory(), 'initrd');
  await lab.run(['sh', '-c', 'chmod +x init && find . | cpio -o -H newc --quiet >"$0"', initrd], { cwd });
  return initrd;
}

/** Boots, calls a function of one of the lab's modules as root, and powers off. Arguments and result are JSON. */
export async function callInVm<Result>(lab: Lab, module: string, name: string, ...args: unknown[]): Promise<Result> {
  const kernel = await unpackedKernel(lab);
  const [release] = readdirSync(join(kernel, 'lib/modules'));
  const command = [process.execPath, await lab.runnerOf(module), name].map(quoted).join(' ');
  // The virtual machine is an enclosure in itself.
  // The result goes to the second serial port, and everything else to the console. Setting a port waits until it drains.
  const job = `export PATH=${quoted(process.env.PATH ?? '')} HOME=/run XDG_CACHE_HOME=${quoted(dirname(CACHE))}
touch ${ENCLOSURE_MARKER}
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
mkdir -p /lib/modules && mount --bind ${quoted(join(kernel, 'lib/modules'))} /lib/modules
${command} </run/input >/run/result
cat /run/result >/dev/ttyS1
/run/busybox stty -F /dev/ttyS1 raw
/run/busybox poweroff -f
`;
  const initrd = await packInitrd(lab, kernel, release, { init: INIT, job, input: JSON.stringify(args) });
  const [consoleFile, resultFile] = ['console', 'result'].map((file) => join(lab.directory(), file));
  const { output } = await lab.attempt([
    ...['timeout', TIMEOUT_SECONDS, 'qemu-system-x86_64', '-accel', 'tcg', '-cpu', 'Nehalem', '-smp', 1, '-m', '2G'],
    // The guest's clock counts instructions, so a busy host does not make the agent lose its lease.
    ...['-icount', 'shift=0,sleep=on'],
    ...['-nodefaults', '-nic', 'none', '-display', 'none', '-no-reboot'],
    ...['-kernel', join(kernel, `boot/vmlinuz-${release}`), '-initrd', initrd],
    '-append',
    'console=ttyS0 loglevel=4 panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0 no_timer_check norandmaps',
    ...['-virtfs', 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'],
    ...['-serial', `file:${consoleFile}`, '-serial', `file:${resultFile}`],
  ]);
  const read = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');
  if (read(resultFile) === '')
    throw new Error(`the virtual machine gave no result:\n${output}${read(consoleFile).slice(-4000)}`);
  return JSON.parse(read(resultFile));
}
