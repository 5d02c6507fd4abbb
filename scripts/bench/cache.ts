// The agent beside its peers, from a pod's namespace.
import type { Lab } from '../lab/lab.js';
import { queryFile, runLoad, usageOf } from '../lab/load.js';
import { drawChart } from './chart.js';
import { inTurns, LIMIT, LISTENER, nameInTables, type Servers, startServers, US, WITHOUT_ADDON } from './peers.js';
import {
  type Figures,
  LOAD_CPU,
  markdownTable,
  type Options,
  pairedRatios,
  progress,
  type Rounds,
  withQuartiles,
} from './report.js';
import { hitNames, WORKLOADS, type Workload } from './workloads.js';

export const TOOLS = [
  'ip',
  'nft',
  'dig',
  'cc',
  'taskset',
  'coredns',
  'unbound',
  'dnsdist',
  'dnsmasq',
  'dnsperf',
  'node24',
];

/** V8 compiles on the server's own core, and needs this long for the path of a miss. */
const WARM_UP_SECONDS = 4;

interface Measured {
  values: Rounds;
  cpuMicros: Rounds;
  faults: string[];
}

const chosen = (workload: Workload, servers: Servers, options: Options) =>
  workload.servers.map((name) => nameInTables(name, options)).filter((name) => name in servers);

async function measure(lab: Lab, servers: Servers, workload: Workload, options: Options): Promise<Measured> {
  const { rounds, seconds } = options;
  const file = queryFile(lab, workload.queries());
  const names = chosen(workload, servers, options);
  const results: Measured = { values: {}, cpuMicros: {}, faults: [] };
  for (const name of names) {
    const { pod } = servers[name];
    await runLoad(pod, LISTENER, file, { count: workload.warmUp ?? 30_000, seconds: 30, window: 64, ...LOAD_CPU });
    await runLoad(pod, LISTENER, file, { seconds: WARM_UP_SECONDS, ...workload.settings, ...LOAD_CPU });
    results.values[name] = [];
    results.cpuMicros[name] = [];
  }
  const faultyRounds = new Map<string, number>();
  for (const { name, round } of inTurns(names, rounds)) {
    const { pod, process } = servers[name];
    const before = usageOf(process.pid).cpuSeconds;
    const load = await runLoad(pod, LISTENER, file, { seconds, ...workload.settings, ...LOAD_CPU });
    const cpuMicros = (1e6 * (usageOf(process.pid).cpuSeconds - before)) / load.answered;
    const value = workload.isLatency ? load.p99us : load.answered / load.seconds / 1000;
    results.values[name].push(value);
    results.cpuMicros[name].push(cpuMicros);
    if (load.wrong > 0 && name.startsWith(US)) throw new Error(`${workload.title}: ${load.wrong} wrong answers`);
    if (load.wrong > 0 || load.lost > load.sent / 100) faultyRounds.set(name, (faultyRounds.get(name) ?? 0) + 1);
    progress(
      `${workload.title}, round ${round + 1}/${rounds}, ${name}: ${value.toFixed(0)}, ${cpuMicros.toFixed(1)} µs of CPU each`,
    );
  }
  results.faults = [...faultyRounds].map(([name, count]) => `${workload.title}, ${name}: ${count} of ${rounds}`);
  return results;
}

async function crossCheck(lab: Lab, servers: Servers, options: Options): Promise<Rounds> {
  const file = lab.file(
    'dnsperf.txt',
    hitNames(10_000)
      .map((name) => `${name} A\n`)
      .join(''),
  );
  const rates: Rounds = {};
  for (const name of chosen(WORKLOADS.hits, servers, options)) {
    const { pod } = servers[name];
    const output = await pod.run(['dnsperf', '-s', LISTENER, '-d', file, '-l', options.seconds, '-q', 128], LOAD_CPU);
    rates[name] = [Number(/Queries per second:\s+([\d.]+)/.exec(output)?.[1]) / 1000];
    progress(`dnsperf, ${name}: ${rates[name][0].toFixed(0)}`);
  }
  return rates;
}

function ratioTable(results: Record<string, Measured>, names: string[]): string[] {
  if (!names.includes(US)) return [];
  const others = names.filter((name) => ![US, WITHOUT_ADDON, LIMIT].includes(name));
  const rows = Object.entries(results).map(([key, { values }]) => [
    WORKLOADS[key].title,
    ...others.map((name) => (values[name] ? withQuartiles(pairedRatios(values[US], values[name]), 2) : '')),
  ]);
  return [markdownTable([`${US} ÷`, ...others], rows)];
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const servers = await startServers(lab, options);
  const results: Record<string, Measured> = {};
  let dnsperf: Rounds | undefined;
  for (const [key, workload] of Object.entries(WORKLOADS)) {
    if (options.work && !options.work.includes(key)) continue;
    results[key] = await measure(lab, servers, workload, options);
    if (key === 'hits') dnsperf = await crossCheck(lab, servers, options);
  }
  const columns = chosen(WORKLOADS.hits, servers, options);
  const row = (title: string, values: Rounds, digits?: number) => [
    title,
    ...columns.map((name) => (values[name] ? withQuartiles(values[name], digits) : '')),
  ];
  const rows = Object.entries(results).map(([key, { values }]) => row(WORKLOADS[key].title, values));
  if (dnsperf) rows.push(row('UDP hits, by dnsperf', dnsperf));
  for (const [key, { cpuMicros }] of Object.entries(results))
    if (WORKLOADS[key].cpuTitle) rows.push(row(WORKLOADS[key].cpuTitle, cpuMicros, 1));
  const faults = Object.values(results).flatMap((result) => result.faults);
  const groups = Object.entries(results)
    .filter(([key]) => !WORKLOADS[key].isLatency)
    .map(([key, { values }]) => ({ title: WORKLOADS[key].title, rates: values }));
  return {
    chart: drawChart(groups),
    text: [
      markdownTable(['Thousand answers/s', ...columns.map((name) => (name === LIMIT ? 'Load limit' : name))], rows),
      ...ratioTable(results, columns),
      faults.length > 0
        ? `Rounds with wrong answers, or over 1% lost:\n\n${faults.map((fault) => `- ${fault}`).join('\n')}`
        : 'No server gave a wrong answer, or lost over 1% of a round.',
    ].join('\n\n'),
  };
}
