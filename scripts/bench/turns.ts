// Lets servers take turns at one piece of work, and sets our figures against the others'.
import { inTurns, type Running, type Servers } from './peers.js';
import { markdownTable, pairedRatios, progress, type Rounds, withQuartiles } from './report.js';

/** Each title has a row of the table. */
export type Results = Record<string, Rounds>;

/** @param turn Gives one server's figures of one round, by title. */
export async function takeTurns(
  servers: Servers,
  rounds: number,
  turn: (server: Running, round: number) => Promise<Record<string, number>>,
): Promise<Results> {
  const results: Results = {};
  for (const { name, round } of inTurns(Object.keys(servers), rounds)) {
    const figures = Object.entries(await turn(servers[name], round));
    for (const [title, value] of figures) {
      results[title] ??= {};
      results[title][name] = [...(results[title][name] ?? []), value];
    }
    progress(`round ${round + 1}/${rounds}, ${name}: ${figures.map(([title, it]) => `${title} ${it.toFixed(1)}`)}`);
  }
  return results;
}

/** The first server's figures are divided by those of each of `others`. */
export function comparisonTable(results: Results, names: string[], others = names.slice(1)): string {
  const rows = Object.entries(results).map(([title, rounds]) => [
    title,
    ...names.map((name) => withQuartiles(rounds[name], Math.max(...rounds[name]) < 100 ? 1 : 0)),
    ...others.map((name) => withQuartiles(pairedRatios(rounds[names[0]], rounds[name]), 2)),
  ]);
  return markdownTable(['', ...names, ...others.map((name) => `${names[0]} ÷ ${name}`)], rows);
}
