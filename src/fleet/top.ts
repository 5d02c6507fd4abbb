import type { TopReport } from '../admin/commands.js';
import { OperatorError } from '../base/errors.js';
import { groupBy } from '../base/lists.js';
import { type Ranked, rank } from '../telemetry/top-list.js';
import type { Agent } from './agents.js';
import { failuresOf, fanOut, type NodeFailure, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { type Identity, PodDirectory } from './pod-directory.js';

type List = (typeof LISTS)[number];

export interface FleetTop extends Pick<TopReport, 'queriesPerSecond' | 'queries' | 'hitRatio'> {
  readonly clients: readonly (Ranked & Identity & { readonly node: string })[];
  readonly names: readonly Ranked[];
  readonly failingNames: readonly Ranked[];
  readonly missingNames: readonly Ranked[];
  /** The nodes that answered are listed busiest first. */
  readonly nodes: readonly (Omit<TopReport, List | 'ownAddresses'> & { readonly node: string })[];
  readonly failures: readonly NodeFailure[];
  readonly unchecked: readonly { readonly check: string; readonly reason: string }[];
}

/** A name that is high in the sum may be lower on each node, so nodes are asked for more rows than are shown. */
const MIN_ROWS_ASKED = 50;
const LISTS = ['clients', 'names', 'failingNames', 'missingNames'] as const;

async function askTop(fleet: Fleet, agent: Agent, limit: number): Promise<TopReport> {
  const report = await fleet.request<TopReport>(agent, { command: 'top', limit: Math.max(limit, MIN_ROWS_ASKED) });
  await fleet.checkVersion(agent, report?.version);
  if (report?.latencyMs && LISTS.every((list) => Array.isArray(report[list]))) return report;
  throw new OperatorError('its answer is not a report that this version can read');
}

const figuresOf = ({ clients, names, failingNames, missingNames, ownAddresses, ...figures }: TopReport) => figures;

function sumByKey(rows: readonly Ranked[]): Ranked[] {
  const alike = groupBy(rows, ({ group, key }) => `${group} ${key}`);
  return alike.map((same) => ({ ...same[0], count: same.reduce((sum, { count }) => sum + count, 0) }));
}

export async function fleetTop(fleet: Fleet, limit: number, onProgress?: Progress): Promise<FleetTop> {
  const directory = new PodDirectory(fleet.reader);
  const results = await fanOut(await fleet.agents(), (agent) => askTop(fleet, agent, limit), onProgress);
  const answers = results.flatMap(({ agent, value }) => (value ? [{ agent, report: value }] : []));
  const total = (read: (report: TopReport) => number): number =>
    answers.reduce((sum, { report }) => sum + read(report), 0);
  const merged = (list: List): Ranked[] => rank(sumByKey(answers.flatMap(({ report }) => report[list])), limit);
  // Clients are not summed, because one link-local address stands for another host on each node.
  const everyClient = answers.flatMap(({ agent, report }) =>
    report.clients.map((row) => ({ ...row, agent, isOwn: report.ownAddresses.includes(row.key) })),
  );
  const clients = await Promise.all(
    rank(everyClient, limit).map(async ({ agent, isOwn, ...row }) => ({
      ...row,
      node: agent.node,
      ...(await directory.identify(agent, row.key, isOwn, row.pod)),
    })),
  );
  const queries = total((report) => report.queries);
  return {
    queriesPerSecond: total((report) => report.queriesPerSecond),
    queries,
    hitRatio: queries === 0 ? 0 : total((report) => report.hitRatio * report.queries) / queries,
    clients,
    names: merged('names'),
    failingNames: merged('failingNames'),
    missingNames: merged('missingNames'),
    nodes: answers
      .map(({ agent, report }) => ({ node: agent.node, ...figuresOf(report) }))
      .sort((a, b) => b.queriesPerSecond - a.queriesPerSecond),
    failures: failuresOf(results),
    unchecked: directory.fault ? [{ check: "the clients' pods", reason: directory.fault }] : [],
  };
}
