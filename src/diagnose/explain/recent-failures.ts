import { groupBy } from '../../base/lists.js';
import { HISTORY_MS, type Sum } from '../../history/entries.js';
import { TROUBLE_SHAPE } from '../../history/history.js';
import { keyOfAsker, totalOf } from '../../history/sums.js';
import type { Name } from '../../wire/name.js';
import type { Report } from '../report.js';
import type { Site } from './site.js';

/** Gives the trouble that the node's agent has seen with these names in the last day, latest first. */
export async function recentFailures(site: Site, candidates: readonly Name[], report: Report): Promise<Sum[]> {
  const request = { filter: { since: Date.now() - HISTORY_MS }, audit: false, maxSums: TROUBLE_SHAPE.maxSums };
  const history = await report.attempt("the name's recent failures", () => site.history?.(request));
  const names = candidates.map((name) => name.toLowerCase());
  const sums = history?.lookups.filter(({ name }) => name !== undefined && names.includes(name)) ?? [];
  const totals = groupBy(sums, (sum) => `${sum.kind} ${sum.name} ${keyOfAsker(sum)}`).map(totalOf);
  return totals.sort((a, b) => b.until - a.until);
}
