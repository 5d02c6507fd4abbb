// `npm test`: installs, builds, and runs every tier that can run here. Name tiers to run only those.
import { existsSync } from 'node:fs';
import { build, install, step } from './setup.mjs';
import { namespaceObstacle, provide } from './tools.mjs';

const API = ['kube-apiserver', 'etcd', 'openssl'];
const NETWORK = ['ip', 'nft', 'conntrack', 'iptables', 'dig', 'nsd', 'cc', 'musl-gcc', 'nsenter', 'sysctl'];
const cgroupObstacle = () => (existsSync('/sys/fs/cgroup/memory') ? undefined : 'it needs cgroup v1');

const TIERS = {
  unit: { tools: [] },
  process: { tools: [] },
  peers: { tools: [...API, 'coredns', 'cc', 'kubectl', 'helm', 'git', 'node24'] },
  netns: { tools: [...API, ...NETWORK, 'promtool', 'prometheus'], obstacle: namespaceObstacle },
  cluster: {
    tools: [
      ...API,
      ...NETWORK,
      'kubelet',
      'kubectl',
      'coredns',
      'containerd',
      'runc',
      '/usr/lib/cni/bridge',
      'buildah',
      'debootstrap',
      'busybox',
      'node24',
    ],
    obstacle: () => namespaceObstacle() ?? cgroupObstacle(),
  },
};

const args = process.argv.slice(2);
const named = args.filter((arg) => arg in TIERS);
install();
build();

const runnable = [];
const skipped = [];
for (const [name, { tools, obstacle }] of Object.entries(TIERS)) {
  if (named.length > 0 && !named.includes(name)) continue;
  const reason = obstacle?.() ?? provide(tools).join('; ');
  if (reason) skipped.push(`SKIPPED the ${name} tier: ${reason}`);
  else runnable.push(name);
}
process.on('exit', () => {
  for (const line of skipped) console.log(line);
});
const isCi = !['', '0', 'false'].includes(process.env.CI ?? '');
if ((skipped.length > 0 && isCi) || runnable.length === 0) process.exit(1);

const projects = runnable.map((name) => `--project=${name}`);
step(process.execPath, [
  'node_modules/vitest/vitest.mjs',
  'run',
  ...projects,
  ...args.filter((arg) => !(arg in TIERS)),
]);
