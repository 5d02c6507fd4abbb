// What pod names and the audit log add to a hit, and the agent's memory while names and pods never repeat.
import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { save } from '../../src/base/saved-file.js';
import { AUDIT_FILE, HISTORY_FILE } from '../../src/base/state-files.js';
import { HISTORY_MS } from '../../src/history/entries.js';
import { AUDIT_SHAPE, TROUBLE_SHAPE } from '../../src/history/history.js';
import { Cgroup } from '../lab/cgroups.js';
import { ask, freeAddress } from '../lab/client.js';
import { writeCniResult } from '../lab/cni-cache.js';
import { type Lab, listeningOnlyOn, sleep } from '../lab/lab.js';
import { queryFile, startLoad, startUpstream, usageOf } from '../lab/load.js';
import { BIN } from '../setup.mjs';
import { pathOfTool } from '../tools.js';
import { hitCostTable } from './hit-cost.js';
import { agent, type Start } from './peers.js';
import { type Figures, LOAD_CPU, markdownTable, type Options, progress, SERVER_CPU } from './report.js';
import { SHIPPED } from './shipped.js';
import { outsideHits } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'node24'];

/** Every name is an outside one, so the audit log counts each hit. The default limit holds 4,000 names, but not 10,000. */
const NAME_COUNTS = [4000, 10_000];
const SERVERS: Record<string, Start> = {
  'Without pod names': agent(BIN, '--cni-cache', 'none'),
  'Without pod names, again': agent(BIN, '--cni-cache', 'none'),
  'With pod names': agent(BIN),
  'With pod names and the audit log': agent(BIN, '--audit-log'),
};

function costTable(options: Options): Promise<string> {
  const workloads = NAME_COUNTS.map((count) => [`${count.toLocaleString('en')} names`, outsideHits(count)]);
  return hitCostTable('Time for a hit, ÷ that without pod names', SERVERS, Object.fromEntries(workloads), options);
}

const PODS = 250;
const MINUTES = 12;
const FLOOD_RATE = 5000;

/** Each pod asks for a name of its own, which resolves, and for one that fails. Half of the pods leave their files behind. */
async function replacePods(directory: string, dns: string, minute: number, earlier: string[]): Promise<string[]> {
  const files: string[] = [];
  const asked: Promise<unknown>[] = [];
  for (let index = 0; index < PODS; index++) {
    const [from, id] = [`127.1.0.${index + 1}`, `${minute}-${index}`];
    if (index % 2 === 0 && earlier[index]) rmSync(earlier[index]);
    files.push(writeCniResult(directory, `team-${id}/job-${id}`, [from]));
    await sleep(60_000 / PODS);
    for (const zone of ['example', 'dead']) asked.push(ask(dns, `job-${id}.${zone}`, 'A', { from }));
  }
  await Promise.all(asked);
  return files;
}

/** Writes the files of an agent whose tables have filled up over the last day, with a pod for each row. */
async function fillTables(stateDir: string): Promise<void> {
  const tables = [
    { file: HISTORY_FILE, format: 'history', kind: 'failed', rows: TROUBLE_SHAPE.maxSums },
    { file: AUDIT_FILE, format: 'audit log', kind: 'audit', rows: AUDIT_SHAPE.maxSums },
  ];
  for (const { file, format, kind, rows } of tables) {
    const sums = Array.from({ length: rows }, (_, index) => {
      const time = Date.now() - Math.floor((0.9 * HISTORY_MS * index) / rows);
      const asker = { client: '127.1.0.1', namespace: `team-${index}`, pod: `job-${index}`, uid: randomUUID() };
      const counts = { from: time, until: time, count: 1, types: ['A'], rcodes: ['NOERROR'] };
      return { kind, name: `job-${index}.example.`, ...asker, ...counts, addresses: ['192.0.2.1'] };
    });
    await save(join(stateDir, file), { kind: format, version: 1 }, Date.now(), [{}, ...sums]);
  }
}

/** Starts an agent under the shipped memory limit, and floods it with new names of which half fail. */
async function flooded(lab: Lab, upstream: string, isRecording: boolean) {
  const [dns, metrics, dead] = [await freeAddress(), await freeAddress(), await freeAddress()];
  const [directory, stateDir, group] = [lab.directory(), lab.directory(), new Cgroup(lab)];
  group.limitMemory(SHIPPED.limitMib * 2 ** 20);
  const zones = { '.': { forwardTo: [upstream] }, dead: { forwardTo: [dead] } };
  const config = lab.file(join(stateDir, 'config.json'), { mode: 'Required', kubeDNSOverrides: zones });
  const flags = ['--config', config, '--upstream', upstream, '--cluster-dns', upstream, '--metrics-listen', metrics];
  if (isRecording) {
    flags.push('--cni-cache', directory, '--audit-log', '--audit-interval', '20s');
    await fillTables(stateDir);
  }
  const server = await group
    .around(lab)
    .serve(['agent', ...listeningOnlyOn(dns), ...flags], { ...SERVER_CPU, stateDir, node: pathOfTool('node24') });
  const file = queryFile(lab, ['uuuuuuuu.flood.example 1 u', 'uuuuuuuu.flood.dead 1 u']);
  startLoad(lab, dns, file, { rate: FLOOD_RATE, seconds: 70 * MINUTES, ...LOAD_CPU });
  const resident: string[] = [];
  let files: string[] = [];
  for (let minute = 1; minute <= MINUTES; minute++) {
    files = await replacePods(directory, dns, minute, files);
    const mebibytes = usageOf(server.pid).resident.toFixed(0);
    if (minute % 2 === 0) resident.push(mebibytes);
    progress(`recording, minute ${minute} of the flood, ${isRecording ? 'on' : 'off'}: ${mebibytes} MiB`);
  }
  return resident;
}

async function memoryTable(lab: Lab): Promise<string> {
  const upstream = await freeAddress();
  await startUpstream(lab, upstream, LOAD_CPU);
  const [off, on] = await Promise.all([false, true].map((isRecording) => flooded(lab, upstream, isRecording)));
  return markdownTable(
    ['Resident memory in MiB, by minute of the flood', ...on.map((_, index) => 2 * (index + 1))],
    [
      ['Without pod names, from an empty history', ...off],
      ['With pod names and the audit log, from full tables', ...on],
    ],
  );
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  return { text: `${await costTable(options)}\n\n${await memoryTable(lab)}` };
}
