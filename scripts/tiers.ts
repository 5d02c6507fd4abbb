// The tiers of tests, in the order that they run. A file's tier is in its name: serving.process.test.ts starts real
// processes. A name without a tier, such as cache.test.ts, is a unit test.
import { existsSync } from 'node:fs';
import { cgroupObstacle } from './lab/cgroups.js';
import { historyObstacle, RELEASES } from './lab/releases.js';
import { namespaceObstacle, provide } from './tools.js';

interface Tier {
  /** The programs that `provide` must find or install. */
  tools: string[];
  /** The tier runs only as root, and only inside the enclosure. */
  needsRoot?: boolean;
  /** Says what else keeps the tier from running on this machine, if anything does. */
  obstacle?: () => string | undefined;
  /** A module that vitest runs once, if any file of the tier is chosen. */
  globalSetup?: string;
  /** The tier leaves a core free, so it gets a lane of its own if there is memory for one. */
  runsBeside?: boolean;
  /** The tier runs in that earlier tier's lane, so that the lanes end at about the same time. */
  follows?: string;
  /** The weight of the tier's lane against the other lanes, which is 1 by default. */
  cpuShares?: number;
  /** How many of the tier's files run at once. */
  workers: number;
  testSeconds?: number;
  hookSeconds?: number;
}

const API = ['kube-apiserver', 'etcd', 'openssl'];
const NETWORK = ['ip', 'nft', 'conntrack', 'iptables', 'dig', 'nsd', 'cc', 'musl-gcc', 'nsenter', 'sysctl'];
const NETNS = [...API, ...NETWORK, 'coredns', 'haproxy', 'promtool', 'prometheus', 'node24'];
const VIRTUAL_MACHINE = ['qemu-system-x86_64', 'modprobe', 'cpio', 'ipvsadm', 'ipset', 'busybox'];
const KUBERNETES = ['kubelet', 'kubectl', 'coredns', 'containerd', 'runc', '/usr/lib/cni/bridge'];
const SYSTEMD = ['systemd', 'systemd-resolved', 'system/dbus.service'].map((file) => `/usr/lib/systemd/${file}`);
const ARM64 = ['mmdebstrap', 'qemu-aarch64', 'aarch64-linux-gnu-gcc', '/usr/aarch64-linux-gnu/include/stdio.h'];
const IMAGES = ['buildah', 'mmdebstrap', 'busybox', 'node24'];
const SHELLS = ['zsh', 'fish'];
const WORKFLOWS = ['actionlint', 'shellcheck'];

/** The enclosure cannot load a module, and the kernel does not load this one on demand. */
const bridgeObstacle = () =>
  existsSync('/proc/sys/net/bridge') ? undefined : 'it needs a kernel module: run "modprobe br_netfilter"';

export const TIERS: Record<string, Tier> = {
  process: { tools: [], workers: 3 },
  peers: {
    tools: [...API, 'coredns', 'cc', 'kubectl', 'helm', 'git', 'script', 'node24', ...SHELLS, ...WORKFLOWS],
    workers: 2,
  },
  netns: { tools: [...NETNS, 'delv', 'dnssec-signzone', 'unbound', 'java'], needsRoot: true, workers: 2 },
  planes: { tools: [...NETNS, 'mmdebstrap'], needsRoot: true, workers: 7 },
  cluster: {
    tools: [...API, ...NETWORK, ...KUBERNETES, ...IMAGES, 'helm', 'script'],
    globalSetup: 'test/support/build-images.ts',
    runsBeside: true,
    // A cluster uses CPU for as long as it lives, so the whole run is cheaper when this tier ends early.
    cpuShares: 2,
    needsRoot: true,
    obstacle: () => cgroupObstacle() ?? bridgeObstacle(),
    workers: 2,
    testSeconds: 600,
    hookSeconds: 1200,
  },
  upgrade: {
    tools: [...API, ...NETWORK, 'git'],
    follows: 'cluster',
    needsRoot: true,
    obstacle: () => RELEASES.map(historyObstacle).find(Boolean),
    globalSetup: 'test/support/build-releases.ts',
    workers: 2,
  },
  machine: {
    tools: [...NETWORK, ...SYSTEMD, ...ARM64, 'node24'],
    follows: 'cluster',
    needsRoot: true,
    obstacle: cgroupObstacle,
    workers: 2,
  },
  kernel: {
    tools: [...NETWORK, ...VIRTUAL_MACHINE, ...SYSTEMD, 'node24'],
    runsBeside: true,
    needsRoot: true,
    workers: 1,
    hookSeconds: 2100,
  },
  // The unit tier never waits, so as the last one it keeps the cores busy after the other lanes have ended.
  unit: { tools: [], workers: 2 },
};

/** Fetches the tools of a tier, and says why it cannot run on this machine, if it cannot. */
export function prepareTier({ tools, needsRoot, obstacle }: Tier): string {
  return (needsRoot ? namespaceObstacle() : undefined) ?? obstacle?.() ?? provide(tools).join('; ');
}
