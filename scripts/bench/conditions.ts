// The agent beside CoreDNS when it has other work: what misses leave in conntrack, and latency through a save and a scrape.
import { askAgent } from '../../src/admin/client.js';
import { type Lab, sleep } from '../lab/lab.js';
import { queryFile, runLoad, startLoad, tailOf } from '../lab/load.js';
import { BASELINE, COREDNS, LISTENER, METRICS, type Running, startServers, US } from './peers.js';
import { type Figures, LOAD_CPU, type Options } from './report.js';
import { comparisonTable, takeTurns } from './turns.js';
import { everydayQueries, MISS } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'conntrack', 'busybox', 'coredns', 'node24'];

const ROUND_SECONDS = 5;

async function conntrack({ node, pod }: Running) {
  await node.run(['conntrack', '--flush']);
  const settings = { rate: 5000, seconds: ROUND_SECONDS, ...LOAD_CPU };
  const { answered } = await runLoad(pod, LISTENER, queryFile(pod.lab, [MISS]), settings);
  const entries = Number(await node.run(['conntrack', '--count']));
  return { 'Misses for each conntrack entry, at 5,000 a second': answered / entries };
}

async function fill({ pod }: Running): Promise<void> {
  await runLoad(pod, LISTENER, queryFile(pod.lab, [MISS]), { count: 200_000, seconds: 60, ...LOAD_CPU });
  await runLoad(pod, LISTENER, queryFile(pod.lab, everydayQueries(1000)), { count: 20_000, ...LOAD_CPU });
}

async function throughSave({ node, pod, process: { stateDir } }: Running): Promise<number> {
  const file = queryFile(pod.lab, everydayQueries(1000));
  const load = startLoad(pod, LISTENER, file, { rate: 1000, seconds: ROUND_SECONDS, ...LOAD_CPU });
  await sleep(500);
  await node.run(['busybox', 'wget', '-qO', '/dev/null', `http://${METRICS}/metrics`], LOAD_CPU);
  if (stateDir) await askAgent({ stateDir, timeoutMs: 60_000 }, { command: 'save' });
  return tailOf(await load.result());
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const servers = await startServers(lab, { ...options, only: [US, BASELINE, COREDNS] });
  const entries = await takeTurns(servers, 1, conntrack);
  for (const server of Object.values(servers)) await fill(server);
  const latency = await takeTurns(servers, Math.ceil(options.rounds / 2), async (server) => ({
    'p99 at 1,000 a second, through a scrape and a save of a full cache, µs': await throughSave(server),
  }));
  return { text: comparisonTable({ ...latency, ...entries }, Object.keys(servers)) };
}
