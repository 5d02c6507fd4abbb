// What filters add to a hit, and the agent's memory while a large list is replaced under a flood.
import { MAX_LIST_BYTES } from '../../src/config/domain-list.js';
import { type Lab, sleep } from '../lab/lab.js';
import { queryFile, startLoad, usageOf } from '../lab/load.js';
import { BIN } from '../setup.mjs';
import { hitCostTable } from './hit-cost.js';
import { agent, agentWith, LISTENER, type Start, startEach } from './peers.js';
import { type Figures, LOAD_CPU, markdownTable, type Options, progress } from './report.js';
import { hits, outsideHits } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'node24'];

const DOMAINS = 100_000;
const NAMESPACE_FILTERS = 100;
const FLOOD = { rate: 5000, seconds: 120, replaceEverySeconds: 10 };

const hostsLine = (index: number, version: number): string =>
  `0.0.0.0 ads${index}.site${(index + version) % 9973}.example\n`;
const listOf = (count: number, version = 0): string =>
  Array.from({ length: count }, (_, index) => hostsLine(index, version)).join('');

/** The load's pod is in the namespace demo, and every name that it asks for passes. */
function filtered(list: string, isUnderAll = false): Start {
  const forNamespace = (_: unknown, index: number) => ({
    name: `team-${index}`,
    namespaces: [isUnderAll || index === NAMESPACE_FILTERS - 1 ? 'demo' : `team-${index}-*`],
    allow: ['example', `partner-${index}.test`],
    seeNamespaces: ['shared', 'team*'],
  });
  const filters = [{ name: 'malware', denyFiles: [list] }, ...Array.from({ length: NAMESPACE_FILTERS }, forNamespace)];
  return agentWith({ filters }, BIN);
}

function costTable(lab: Lab, options: Options): Promise<string> {
  const list = lab.file('list.txt', listOf(DOMAINS));
  const servers = {
    'Without filters': agent(BIN),
    'Without filters, again': agent(BIN),
    'The pod is under one of the 100': filtered(list),
    'The pod is under all 100': filtered(list, true),
  };
  const workloads = {
    'Outside names': outsideHits(10_000),
    "Other namespaces' Services": hits(10_000),
  };
  return hitCostTable('Time for a hit, ÷ that without filters', servers, workloads, options);
}

async function memoryRow(lab: Lab, count: number): Promise<(string | number)[]> {
  const list = lab.file(`list-${count}.txt`, listOf(count));
  const { only } = await startEach(lab, { only: count > 0 ? filtered(list) : agent(BIN) });
  const queries = queryFile(lab, ['uuuuuuuu.flood.example 1 u']);
  const load = startLoad(only.pod, LISTENER, queries, { rate: FLOOD.rate, seconds: FLOOD.seconds, ...LOAD_CPU });
  for (let version = 1; version < FLOOD.seconds / FLOOD.replaceEverySeconds; version++) {
    await sleep(1000 * FLOOD.replaceEverySeconds);
    lab.file(list, listOf(count, version));
  }
  const { sent, answered } = await load.result();
  const { peak } = usageOf(only.process.pid);
  await only.process.stop();
  progress(`filters, ${count} domains: ${peak.toFixed(0)} MiB`);
  return [count > 0 ? count.toLocaleString('en') : 'No filters', peak.toFixed(0), sent - answered];
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const cost = await costTable(lab, options);
  const most = Math.floor(MAX_LIST_BYTES / hostsLine(10 * DOMAINS - 1, 0).length / 1000) * 1000;
  const rows = [];
  for (const count of [0, DOMAINS, most]) rows.push(await memoryRow(lab, count));
  return { text: `${cost}\n\n${markdownTable(['Denied domains', 'Peak resident memory, MiB', 'Lost queries'], rows)}` };
}
