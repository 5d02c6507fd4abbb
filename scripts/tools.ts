// The programs that tests and benchmarks need, and how to get the missing ones.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, lstatSync, mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'neardns');
const CONDA = join(CACHE, 'tools');
/** The image's Node is kept apart, so that it does not replace the one that runs the tests. */
export const NODE_24 = join(CACHE, 'node24');
const INSTALLED_PACKAGES = '/var/lib/dpkg/status';

const DEBIAN: Record<string, string> = {
  ip: 'iproute2',
  nft: 'nftables',
  conntrack: 'conntrack',
  dig: 'bind9-dnsutils',
  delv: 'bind9-dnsutils',
  'dnssec-signzone': 'bind9-utils',
  nsd: 'nsd',
  iptables: 'iptables',
  cc: 'gcc',
  git: 'git',
  'musl-gcc': 'musl-tools',
  openssl: 'openssl',
  nsenter: 'util-linux',
  taskset: 'util-linux',
  script: 'bsdutils',
  sysctl: 'procps',
  unbound: 'unbound',
  dnsdist: 'dnsdist',
  dnsmasq: 'dnsmasq-base',
  dnsperf: 'dnsperf',
  containerd: 'containerd',
  runc: 'runc',
  '/usr/lib/cni/bridge': 'containernetworking-plugins',
  buildah: 'buildah',
  mmdebstrap: 'mmdebstrap',
  busybox: 'busybox-static',
  promtool: 'prometheus',
  prometheus: 'prometheus',
  haproxy: 'haproxy',
  'qemu-system-x86_64': 'qemu-system-x86',
  modprobe: 'kmod',
  cpio: 'cpio',
  ipvsadm: 'ipvsadm',
  ipset: 'ipset',
  '/usr/lib/systemd/systemd': 'systemd',
  '/usr/lib/systemd/systemd-resolved': 'systemd-resolved',
  '/usr/lib/systemd/system/dbus.service': 'dbus',
  'qemu-aarch64': 'qemu-user',
  'aarch64-linux-gnu-gcc': 'gcc-aarch64-linux-gnu',
  '/usr/aarch64-linux-gnu/include/stdio.h': 'libc6-dev-arm64-cross',
};
const CONDA_FORGE: Record<string, string> = {
  'kube-apiserver': 'kubernetes-server',
  kubelet: 'kubernetes-node',
  kubectl: 'kubernetes-client',
  etcd: 'etcd',
  coredns: 'coredns',
  helm: 'kubernetes-helm',
  java: 'openjdk',
  zsh: 'zsh',
  fish: 'fish',
  actionlint: 'actionlint',
  shellcheck: 'shellcheck',
};

const path = (process.env.PATH ?? '').split(delimiter);
process.env.PATH = [...new Set([...path, '/usr/sbin', '/sbin', join(CONDA, 'bin')])].join(delimiter);

export const isRoot = process.getuid?.() === 0;
export const isCi = !['', '0', 'false'].includes(process.env.CI ?? '');

/**
 * The directory of Debian's unpacked tools, which the enclosure lays over /usr and /etc. The layer holds only what the
 * machine lacks, so its name changes with the machine's packages.
 */
export function debianLayer(): string {
  const installed = existsSync(INSTALLED_PACKAGES) ? readFileSync(INSTALLED_PACKAGES) : '';
  return join(CACHE, 'debian', createHash('sha256').update(installed).digest('hex').slice(0, 12));
}

function placesOf(program: string): string[] {
  if (program === 'node24') return [join(NODE_24, 'bin/node')];
  if (program.startsWith('/')) return [program];
  return (process.env.PATH ?? '').split(delimiter).map((directory) => join(directory, program));
}

export const locate = (program: string): string | undefined => placesOf(program).find(existsSync);

/** Returns the path of a program that must be there. */
export function pathOfTool(program: string): string {
  const found = locate(program);
  if (!found) throw new Error(`${program} is missing`);
  return found;
}

function attempt(program: string, args: string[]): void {
  const result = spawnSync(program, args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
  if (result.status !== 0) console.error(`${program} ${args.join(' ')} failed:\n${result.stderr?.slice(-2000)}`);
}

function unpackDebian(layer: string, packages: string[]): void {
  console.log(`Unpacking from Debian into ${layer}: ${packages.join(', ')}`);
  mkdirSync(dirname(layer), { recursive: true });
  const script = fileURLToPath(new URL('lab/unpack-tools.sh', import.meta.url));
  attempt('flock', [dirname(layer), 'bash', script, layer, ...packages]);
}

function installConda(prefix: string, packages: string[]): void {
  console.log(`Installing from conda-forge into ${prefix}: ${packages.join(', ')}`);
  const verb = existsSync(join(prefix, 'conda-meta')) ? 'install' : 'create';
  attempt('micromamba', [verb, '-y', '-q', '-p', prefix, '-c', 'conda-forge', ...packages]);
}

/**
 * Fetches the missing programs into the cache, and returns why each one that is still missing could not be had. Call
 * this before the enclosure starts, because a running enclosure does not see the layer grow.
 */
export function provide(programs: string[]): string[] {
  const layer = namespaceObstacle() ? undefined : debianLayer();
  // A link in the layer may name a path that exists only in the enclosure, so links are not followed.
  const isUnpacked = (place: string) => layer && lstatSync(join(layer, place), { throwIfNoEntry: false });
  const missing = () => [...new Set(programs)].filter((name) => !locate(name) && !placesOf(name).some(isUnpacked));
  const from = (table: Record<string, string>) => [...new Set(missing().flatMap((program) => table[program] ?? []))];
  if (from(DEBIAN).length > 0 && layer && locate('apt-get')) unpackDebian(layer, from(DEBIAN));
  if (locate('micromamba')) {
    if (from(CONDA_FORGE).length > 0) installConda(CONDA, from(CONDA_FORGE));
    if (missing().includes('node24')) installConda(NODE_24, ['nodejs=24']);
  }
  return missing().map((program) => {
    if (DEBIAN[program]) return `${program} is missing (Debian's package ${DEBIAN[program]})`;
    return `${program} is missing (conda-forge's ${CONDA_FORGE[program] ?? 'nodejs=24'}, which is installed for you if micromamba is there)`;
  });
}

/** Why network namespaces cannot be made here, if they cannot. */
export function namespaceObstacle(): string | undefined {
  if (process.platform !== 'linux') return 'it needs Linux';
  if (!isRoot) return 'it needs root, to make network namespaces';
  return spawnSync('unshare', ['--net', '--mount', 'true']).status === 0
    ? undefined
    : 'this machine does not allow new namespaces';
}
