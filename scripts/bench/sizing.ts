// What the agent uses at each rate of queries, and what each CPU request gives it on a node with no CPU to spare.
import { Cgroup } from '../lab/cgroups.js';
import type { Lab } from '../lab/lab.js';
import { tailOf, usageOf } from '../lab/load.js';
import { BIN } from '../setup.mjs';
import { offer } from './everyday.js';
import { installedAgent, installedStarts, startInstalled } from './installed.js';
import { US } from './peers.js';
import { type Figures, markdownTable, type Options, progress, type Row, SERVER_CPU } from './report.js';
import { SHIPPED } from './shipped.js';
import { comparisonTable, type Results, takeTurns } from './turns.js';
import { everydayQueries } from './workloads.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'busybox', 'coredns', 'node24'];

const RATES = [10, 100, 1000, 5000, 20_000];
const RATE_SECONDS = 60;
const REQUESTS = [SHIPPED.millicores, 200, 500];
const SATURATED = { rate: 200, seconds: 3 };

async function rateTable(lab: Lab): Promise<string> {
  const { [US]: server } = await startInstalled(lab, { [US]: installedAgent(BIN) });
  const rows: Row[] = [];
  for (const rate of RATES) {
    const { cpuMicros, answered, seconds } = await offer(server, everydayQueries(), { rate, seconds: RATE_SECONDS });
    const millicores = (cpuMicros * answered) / seconds / 1000;
    rows.push([rate.toLocaleString('en'), millicores.toFixed(0), usageOf(server.process.pid).peak.toFixed(0)]);
    progress(`sizing: ${rows.at(-1)}`);
  }
  await server.process.stop('SIGKILL');
  return markdownTable(['Queries a second', 'CPU, millicores', 'Peak resident memory, MiB'], rows);
}

/** Two busy pods have requested all of the core that the server has not. */
async function saturatedTable(lab: Lab, options: Options): Promise<string> {
  const servers = await startInstalled(lab, installedStarts(options));
  for (const server of Object.values(servers)) await offer(server, everydayQueries(), { rate: 1000, seconds: 10 });
  const neighbours = [new Cgroup(lab), new Cgroup(lab)];
  for (const group of neighbours) group.around(lab).start(['busybox', 'sh', '-c', 'while :; do :; done'], SERVER_CPU);
  const results: Results = {};
  for (const millicores of REQUESTS) {
    for (const { cpuGroup } of Object.values(servers)) cpuGroup.requestCpu(millicores);
    for (const group of neighbours) group.requestCpu((1000 - millicores) / 2);
    const measured = await takeTurns(servers, Math.ceil(options.rounds / 3), async (server) => {
      const load = await offer(server, everydayQueries(), SATURATED);
      return { [`A request of ${millicores}m: p50, µs`]: load.p50us, [`${millicores}m: p99, µs`]: tailOf(load) };
    });
    Object.assign(results, measured);
  }
  return comparisonTable(results, Object.keys(servers), []);
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  return { text: `${await rateTable(lab)}\n\n${await saturatedTable(lab, options)}` };
}
