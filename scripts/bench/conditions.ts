// The agent beside CoreDNS at everyday rates: what misses leave in conntrack, and latency when it has other work or little CPU.
import { askAgent } from '../../src/admin/client.js';
import { Cgroup } from '../lab/cgroups.js';
import { type Lab, sleep } from '../lab/lab.js';
import { type LoadResult, queryFile, runLoad, startLoad } from '../lab/load.js';
import { inTurns, LISTENER, METRICS, type Running, type Servers, startServers, US } from './peers.js';
import {
  type Figures,
  LOAD_CPU,
  markdownTable,
  median,
  type Options,
  pairedRatios,
  progress,
  type Rounds,
  type Row,
  SERVER_CPU,
  verdict,
  withQuartiles,
} from './report.js';
import { SHIPPED } from './shipped.js';
import { hits } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'conntrack', 'busybox', 'coredns', 'node24'];

const PEER = 'CoreDNS';
const MISS = 'uuuuuuuu.udp.example 1 u';
const ROUND_SECONDS = 5;

/** One query in twenty is a miss, so there is always something to save. */
const everyday = (lab: Lab): string =>
  queryFile(
    lab,
    hits(1000).map((line, index) => (index % 20 ? line : MISS)),
  );

async function conntrackRow(lab: Lab, servers: Servers): Promise<Row> {
  const file = queryFile(lab, [MISS]);
  const missesPerEntry: Record<string, number> = {};
  for (const [name, { node, pod }] of Object.entries(servers)) {
    await node.run(['conntrack', '--flush']);
    const { answered } = await runLoad(pod, LISTENER, file, { rate: 5000, seconds: ROUND_SECONDS, ...LOAD_CPU });
    missesPerEntry[name] = answered / Number(await node.run(['conntrack', '--count']));
  }
  const cells = [US, PEER].map((name) => missesPerEntry[name].toFixed(0));
  return [
    'Misses for each conntrack entry, at 5,000 a second',
    ...cells,
    '',
    '16 or more',
    verdict(missesPerEntry[US] >= 16),
  ];
}

async function latencyRow(
  title: string,
  most: number,
  servers: Servers,
  rounds: number,
  measure: (server: Running) => Promise<LoadResult>,
): Promise<Row> {
  const p99s: Rounds = { [US]: [], [PEER]: [] };
  for (const { name, round } of inTurns([US, PEER], rounds)) {
    const { p50us, p99us, lost, wrong, sent } = await measure(servers[name]);
    // A query that got no right answer is slower than any that did.
    p99s[name].push(lost + wrong > sent / 100 ? Number.POSITIVE_INFINITY : p99us);
    progress(`${title}, round ${round + 1}/${rounds}, ${name}: p50 ${p50us}, p99 ${p99us}, ${lost} lost`);
  }
  const ratios = pairedRatios(p99s[US], p99s[PEER]);
  const cells = [US, PEER].map((name) => withQuartiles(p99s[name]));
  return [title, ...cells, withQuartiles(ratios, 2), `${most} or less`, verdict(median(ratios) <= most)];
}

async function fullCacheRow(lab: Lab, servers: Servers, rounds: number): Promise<Row> {
  const [misses, file] = [queryFile(lab, [MISS]), everyday(lab)];
  for (const { pod } of Object.values(servers)) {
    await runLoad(pod, LISTENER, misses, { count: 200_000, seconds: 60, ...LOAD_CPU });
    await runLoad(pod, LISTENER, file, { count: 20_000, ...LOAD_CPU });
  }
  const title = 'p99 at 1,000 a second, with a full cache, through a save and a scrape, µs';
  return latencyRow(title, 1, servers, rounds, async ({ node, pod, process: { stateDir } }) => {
    const load = startLoad(pod, LISTENER, file, { rate: 1000, seconds: ROUND_SECONDS, ...LOAD_CPU });
    await sleep(500);
    await node.run(['busybox', 'wget', '-qO', '/dev/null', `http://${METRICS}/metrics`], LOAD_CPU);
    if (stateDir) await askAgent({ stateDir, timeoutMs: 60_000 }, { command: 'save' });
    return load.result();
  });
}

/** The server has the agent's CPU request, and busy pods have requested the rest of its core. */
async function saturatedRow(lab: Lab, servers: Servers, rounds: number): Promise<Row> {
  for (const { cpuGroup } of Object.values(servers)) cpuGroup.requestCpu(SHIPPED.millicores);
  const busyPods = [0, 1].map(() => {
    const group = new Cgroup(lab).requestCpu((1000 - SHIPPED.millicores) / 2);
    return group.around(lab).start(['busybox', 'sh', '-c', 'while :; do :; done'], SERVER_CPU);
  });
  const file = everyday(lab);
  const row = await latencyRow('p99 at 200 a second, on a saturated node, µs', 2, servers, rounds, ({ pod }) =>
    runLoad(pod, LISTENER, file, { rate: 200, seconds: ROUND_SECONDS, ...LOAD_CPU }),
  );
  await Promise.all(busyPods.map((pod) => pod.stop('SIGKILL')));
  return row;
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const servers = await startServers(lab, [US, PEER]);
  const rounds = Math.ceil(options.rounds / 2);
  const rows = [
    await conntrackRow(lab, servers),
    await fullCacheRow(lab, servers, rounds),
    await saturatedRow(lab, servers, rounds),
  ];
  return { text: markdownTable(['', US, PEER, 'Ratio', 'Target', ''], rows) };
}
