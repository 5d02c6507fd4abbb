// Compares the cost of a hit in agents that differ by only a few percent.
import { Lab } from '../lab/lab.js';
import { queryFile, runLoad } from '../lab/load.js';
import { agent, BASELINE, inTurns, LISTENER, type Servers, type Start, startEach } from './peers.js';
import {
  LOAD_CPU,
  markdownTable,
  median,
  type Options,
  pairedRatios,
  progress,
  type Rounds,
  withQuartiles,
} from './report.js';

const SECONDS = { warmUp: 2.5, turn: 0.15 };
const TURNS = 15;

/** Gives each server's cost of a hit, as a multiple of the first server's. */
async function ratiosOf(lab: Lab, servers: Servers, queries: string[]): Promise<number[]> {
  const names = Object.keys(servers);
  const file = queryFile(lab, queries);
  const load = (name: string, seconds: number) => runLoad(servers[name].pod, LISTENER, file, { seconds, ...LOAD_CPU });
  for (const name of names) await load(name, SECONDS.warmUp);
  const costs: Rounds = Object.fromEntries(names.map((name) => [name, []]));
  for (const { name } of inTurns(names, TURNS)) {
    const { seconds, answered } = await load(name, SECONDS.turn);
    costs[name].push(seconds / answered);
  }
  return names.map((name) => median(pairedRatios(costs[name], costs[names[0]])));
}

/**
 * One start of a process can be several percent faster than the next, so every round starts the servers anew.
 * @param workloads Each column of the table has its own queries.
 */
export async function hitCostTable(
  title: string,
  servers: Record<string, Start>,
  workloads: Record<string, string[]>,
  { rounds, baseline }: Options,
): Promise<string> {
  const starts = baseline ? { ...servers, [BASELINE]: agent(baseline) } : servers;
  const ratios: number[][][] = Object.keys(workloads).map(() => []);
  for (let round = 1; round <= rounds; round++) {
    const lab = new Lab();
    const running = await startEach(lab, starts);
    for (const [column, [heading, queries]] of Object.entries(workloads).entries()) {
      const measured = await ratiosOf(lab, running, queries);
      ratios[column].push(measured);
      progress(`round ${round}/${rounds}, ${heading}: ${measured.map((it) => it.toFixed(3))}`);
    }
    lab.close();
  }
  const cellsOf = (index: number) =>
    ratios.map((column) =>
      withQuartiles(
        column.map((each) => each[index]),
        3,
      ),
    );
  const rows = Object.keys(starts).map((name, index) => [name, ...cellsOf(index)]);
  return markdownTable([title, ...Object.keys(workloads)], rows.slice(1));
}
