// What a pod feels at the rates that nodes have. No server here sees a flood, which would make V8 compile sooner.
import type { Lab } from '../lab/lab.js';
import { type LoadSettings, queryFile, runLoad } from '../lab/load.js';
import { installedStarts, serviceName, startInstalled } from './installed.js';
import { LISTENER, type Running } from './peers.js';
import { type Figures, LOAD_CPU, median, type Options } from './report.js';
import { comparisonTable, takeTurns } from './turns.js';
import { everydayQueries, MISS } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'coredns', 'node24'];

const MISSES = { rate: 100, count: 200 };
/** Each lookup is eight queries. */
const LOOKUPS = { perSecond: 50, count: 50 };
const FIRST_MINUTE_ROUNDS = 6;
const MIXED = { rate: 1000, seconds: 2 };

/** Counts the DNS messages that the node's own programs send out of it. A TCP segment without data is none. */
const COUNTER = `table ip sent {
  counter messages {}
  chain postrouting { type filter hook postrouting priority 0; oifname { "cluster", "outside" } goto leaving; }
  chain leaving { udp dport 53 counter name messages; tcp dport 53 tcp flags & psh != 0 counter name messages; }
}`;

async function sentBy({ node }: Running): Promise<number> {
  return Number(/packets (\d+)/.exec(await node.run(['nft', 'list', 'counter', 'ip', 'sent', 'messages']))?.[1]);
}

async function lookUp({ pod }: Running, nameOf: (index: number) => string): Promise<number> {
  const names = Array.from({ length: LOOKUPS.count }, (_, index) => nameOf(index));
  return median(JSON.parse(await pod.run([pod.lab.compile('time-lookups.c'), LOOKUPS.perSecond, ...names], LOAD_CPU)));
}

async function lookups(server: Running, round: number) {
  const before = await sentBy(server);
  const cold = await lookUp(server, (index) => `www.site${round}-${index}.example`);
  const sent = (await sentBy(server)) - before;
  return {
    '`getaddrinfo` of a new outside name, µs': cold,
    'The same: queries that leave the node': sent / LOOKUPS.count,
    '`getaddrinfo` of a cached outside name, µs': await lookUp(server, () => `www.site${round}-0.example`),
  };
}

/** The CPU time is that of the server's whole control group, for each answer. */
export async function offer({ pod, cpuGroup }: Running, queries: string[], settings: LoadSettings) {
  const file = queryFile(pod.lab, queries);
  const before = cpuGroup.cpuSeconds;
  const load = await runLoad(pod, LISTENER, file, { ...settings, ...LOAD_CPU });
  if (load.wrong > 0) throw new Error(`${load.wrong} wrong answers`);
  return { ...load, cpuMicros: (1e6 * (cpuGroup.cpuSeconds - before)) / load.answered };
}

async function firstMinute(server: Running) {
  const { cpuMicros } = await offer(server, [MISS], { ...MISSES, count: (60 * MISSES.rate) / FIRST_MINUTE_ROUNDS });
  return { 'The same, in the first minute of misses: CPU for each, µs': cpuMicros };
}

async function outsideMisses(server: Running) {
  const { p50us, cpuMicros } = await offer(server, [MISS], MISSES);
  return { '100 misses a second: CPU for each, µs': cpuMicros, 'The same: p50, µs': p50us };
}

async function clusterMisses(server: Running, round: number) {
  const queries = Array.from(
    { length: MISSES.count },
    (_, index) => `${serviceName(round * MISSES.count + index)} 1 -`,
  );
  const { p50us, cpuMicros } = await offer(server, queries, { ...MISSES, exact: 0 });
  return { '100 misses a second for Services: CPU for each, µs': cpuMicros, 'The same, for Services: p50, µs': p50us };
}

async function mixed(server: Running) {
  const queries = everydayQueries();
  // Entries may have expired during the other servers' turns.
  await offer(server, queries, { ...MIXED, count: queries.length });
  const { p50us, p99us, cpuMicros } = await offer(server, queries, MIXED);
  return {
    '1,000 a second, one miss in twenty: CPU for each, µs': cpuMicros,
    'The same mix: p50, µs': p50us,
    'The same mix: p99, µs': p99us,
  };
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const servers = await startInstalled(lab, installedStarts(options));
  for (const { node } of Object.values(servers)) await node.nft(COUNTER);
  // The lowest rate is measured first, so that nothing has warmed the agent for it.
  const first = await takeTurns(servers, FIRST_MINUTE_ROUNDS, firstMinute);
  const outside = await takeTurns(servers, options.rounds, outsideMisses);
  const results = {
    ...(await takeTurns(servers, options.rounds, lookups)),
    ...outside,
    ...first,
    ...(await takeTurns(servers, options.rounds, clusterMisses)),
    ...(await takeTurns(servers, options.rounds, mixed)),
  };
  return { text: comparisonTable(results, Object.keys(servers)) };
}
