// The agent beside its peers, from a pod's namespace.
import { until } from '../lab/lab.mjs';
import { queryFile, runLoad, startUpstream, usageOf } from '../lab/load.mjs';
import { ADDRESS, buildNode } from '../lab/netns.mjs';
import { drawChart } from './chart.mjs';
import { agentArguments, LIMIT, SERVERS, US, WITH_RULES } from './peers.mjs';
import { LOAD_CPU, markdownTable, median, progress, SERVER_CPU, verdict, withSpread } from './report.mjs';
import { hitNames, WORKLOADS } from './workloads.mjs';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'coredns', 'unbound', 'dnsdist', 'dnsmasq', 'dnsperf'];

/** Every peer gets the NOTRACK rules that a node cache would have. */
const NOTRACK = `table ip bench {
  chain prerouting { type filter hook prerouting priority raw; ip daddr 169.254.20.0/24 notrack; }
  chain output { type filter hook output priority raw; ip saddr 169.254.20.0/24 notrack; }
}`;

/** The mix sends from thousands of ports and reads from one. Closed ports would cost the server's core an ICMP error each. */
const GATHER_PORTS =
  'table ip bench { chain prerouting { type filter hook prerouting priority raw; udp dport 2001-29999 udp dport set 2000; }; }';

async function startServers(lab) {
  const servers = {};
  const { node, pod, outside } = await buildNode(lab);
  await node.nft(NOTRACK);
  await pod.nft(GATHER_PORTS);
  await startUpstream(outside, ADDRESS.outside, LOAD_CPU);
  for (const [index, [name, start]] of Object.entries(SERVERS).entries()) {
    const address = `169.254.20.${index + 1}`;
    node.ip(`address add ${address}/32 dev lo`);
    servers[name] = { pod, address, process: start(node, address) };
  }
  // On a node of its own, so that no peer's packets pass through its rules. Its limit is checked, but never reached.
  const second = await buildNode(lab);
  await startUpstream(second.outside, ADDRESS.outside, LOAD_CPU);
  const process = second.node.launch([...agentArguments(lab), '--client-rate-limit', 5_000_000], SERVER_CPU);
  servers[WITH_RULES] = { pod: second.pod, address: ADDRESS.clusterListener, process };
  await process.waitFor(/serving DNS/);
  for (const [name, { pod: client, address }] of Object.entries(servers)) {
    await until(name, async () => (await client.dig(address, 'up.example')).length > 0);
  }
  return servers;
}

async function measure(lab, servers, workload, { rounds, seconds, only }) {
  const file = queryFile(lab, workload.queries());
  const names = workload.servers.filter((name) => !only || only.includes(name));
  const results = { values: {}, cpuMicros: {}, faults: [] };
  for (const name of names) {
    const { pod, address } = servers[name];
    await runLoad(pod, address, file, { count: workload.warmUp ?? 30_000, seconds: 30, window: 64, ...LOAD_CPU });
    await runLoad(pod, address, file, { seconds: 1, ...workload.settings, ...LOAD_CPU });
    results.values[name] = [];
    results.cpuMicros[name] = [];
  }
  for (let round = 0; round < rounds; round++) {
    // Each round starts with another server, so that none always follows the same one.
    for (const name of [...names.slice(round % names.length), ...names.slice(0, round % names.length)]) {
      const { pod, address, process } = servers[name];
      const before = usageOf(process.pid).cpuSeconds;
      const load = await runLoad(pod, address, file, { seconds, ...workload.settings, ...LOAD_CPU });
      const cpuMicros = (1e6 * (usageOf(process.pid).cpuSeconds - before)) / load.answered;
      const value = workload.isLatency ? load.p99us : load.answered / load.seconds / 1000;
      results.values[name].push(value);
      results.cpuMicros[name].push(cpuMicros);
      if (load.wrong > 0 || load.lost > load.sent / 100)
        results.faults.push(`${workload.title}, ${name}: ${load.wrong} wrong and ${load.lost} lost of ${load.sent}`);
      if (load.wrong > 0 && name.startsWith(US)) throw new Error(results.faults.at(-1));
      progress(
        `${workload.title}, round ${round + 1}/${rounds}, ${name}: ${value.toFixed(0)}, ${cpuMicros.toFixed(1)} µs of CPU each`,
      );
    }
  }
  return results;
}

async function crossCheck(lab, servers, { seconds, only }) {
  const file = lab.file(
    'dnsperf.txt',
    hitNames(10_000)
      .map((name) => `${name} A\n`)
      .join(''),
  );
  const rates = {};
  for (const name of WORKLOADS.hits.servers.filter((server) => !only || only.includes(server))) {
    const { pod, address } = servers[name];
    const output = await pod.run(['dnsperf', '-s', address, '-d', file, '-l', seconds, '-q', 128], LOAD_CPU);
    rates[name] = [Number(/Queries per second:\s+([\d.]+)/.exec(output)[1]) / 1000];
    progress(`dnsperf, ${name}: ${rates[name][0].toFixed(0)}`);
  }
  return rates;
}

function targetRows(results) {
  const rows = Object.entries(results).flatMap(([key, { values }]) =>
    WORKLOADS[key].targets
      .filter(([server, other]) => values[server] && values[other])
      .map(([server, other, least]) => {
        const ratio = median(values[server]) / median(values[other]);
        return [WORKLOADS[key].title, `${server} ÷ ${other}`, ratio.toFixed(2), least, verdict(ratio >= least)];
      }),
  );
  if (!results.hits || !results.large) return rows;
  const share = median(results.large.values[US]) / median(results.hits.values[US]);
  return [...rows, [WORKLOADS.large.title, '÷ the rate with 10,000', share.toFixed(2), 0.75, verdict(share >= 0.75)]];
}

export async function run(lab, options) {
  const servers = await startServers(lab);
  const results = {};
  let dnsperf;
  for (const [key, workload] of Object.entries(WORKLOADS)) {
    if (options.work && !options.work.includes(key)) continue;
    results[key] = await measure(lab, servers, workload, options);
    if (key === 'hits') dnsperf = await crossCheck(lab, servers, options);
  }
  const columns = WORKLOADS.hits.servers;
  const row = (title, values, digits) => [
    title,
    ...columns.map((name) => (values[name] ? withSpread(values[name], digits) : '')),
  ];
  const rows = Object.entries(results).map(([key, { values }]) => row(WORKLOADS[key].title, values));
  if (dnsperf) rows.push(row('UDP hits, by dnsperf', dnsperf), row('CPU for a UDP hit, µs', results.hits.cpuMicros, 1));
  const faults = Object.values(results).flatMap((result) => result.faults);
  const groups = Object.entries(results)
    .filter(([key]) => !WORKLOADS[key].isLatency)
    .map(([key, { values }]) => ({ title: WORKLOADS[key].title, rates: values }));
  return {
    chart: drawChart(groups),
    text: [
      markdownTable(['Thousand answers/s', ...columns.map((name) => (name === LIMIT ? 'Load limit' : name))], rows),
      markdownTable(['Work', 'Ratio', 'Measured', 'Target', ''], targetRows(results)),
      faults.length > 0
        ? `Rounds with wrong answers, or over 1% lost:\n\n${faults.map((fault) => `- ${fault}`).join('\n')}`
        : 'No server gave a wrong answer, or lost over 1% of a round.',
    ].join('\n\n'),
  };
}
