// What the agent's whole pod costs on a real kubelet, read from its control group.
import { join } from 'node:path';
import { isVersion2 } from '../lab/cgroup-home.js';
import { buildImages } from '../lab/images.js';
import { startKubernetes } from '../lab/kubernetes.js';
import { type Lab, sleep, until } from '../lab/lab.js';
import { ROOT } from '../setup.mjs';
import { TIERS } from '../tiers.js';
import { METRICS } from './peers.js';
import { type Figures, markdownTable, progress } from './report.js';
import { SHIPPED } from './shipped.js';

export const TOOLS = TIERS.cluster.tools;

const SETTLE_SECONDS = 30;
const IDLE_SECONDS = 60;
const EMPTY_ZONE = '. 60 SOA ns.lab. lab. 1 60 60 60 60\n';

export async function run(lab: Lab): Promise<Figures> {
  const archives = await buildImages(lab);
  const { node, kubectl } = await startKubernetes(lab, { proxyMode: 'nftables', archives, outsideZone: EMPTY_ZONE });
  const system = (...args: string[]) => kubectl(['-n', 'kube-system', ...args]);
  await kubectl(['apply', '-k', join(ROOT, 'manifests/base')]);
  for (const workload of ['deployment/node-local-dns-resolver', 'daemonset/node-local-dns'])
    await system('rollout', 'status', workload, '--timeout=180s');
  const uid = await until('the agent', () =>
    system('get', 'pods', '-l', 'k8s-app=node-local-dns', '-o', 'jsonpath={.items[0].metadata.uid}'),
  );
  const read = (controller: string, file: string) =>
    node.run(['cat', `/sys/fs/cgroup/${isVersion2() ? '' : controller}/pods/kubepods/burstable/pod${uid}/${file}`]);
  const cpuNanos = async () =>
    isVersion2()
      ? 1000 * Number(/^usage_usec (\d+)/m.exec(await read('cpu', 'cpu.stat'))?.[1])
      : Number(await read('cpuacct', 'cpuacct.usage'));
  const scrape = () => node.run(['busybox', 'wget', '-qO', '/dev/null', `http://${METRICS}/metrics`]);

  progress(`pod: idle for ${SETTLE_SECONDS + IDLE_SECONDS}s`);
  await scrape();
  await sleep(SETTLE_SECONDS * 1000);
  const before = await cpuNanos();
  await scrape();
  await sleep(IDLE_SECONDS * 1000);
  const millicores = ((await cpuNanos()) - before) / IDLE_SECONDS / 1e6;
  const privateMib = Number(/^(?:total_rss|anon) (\d+)/m.exec(await read('memory', 'memory.stat'))?.[1]) / 2 ** 20;
  return {
    text: markdownTable(
      ['The idle pod', 'Measured', 'Requested'],
      [
        ['CPU, millicores', millicores.toFixed(1), SHIPPED.millicores],
        ['Private memory, MiB', privateMib.toFixed(1), SHIPPED.requestMib],
      ],
    ),
  };
}
