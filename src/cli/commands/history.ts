import { askAgent, askStatus } from '../../admin/client.js';
import { UsageError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import type { HistoryReport } from '../../fleet/history.js';
import { allowListOf } from '../../history/allow-list.js';
import { HISTORY_MS } from '../../history/entries.js';
import { AUDIT_SHAPE } from '../../history/history.js';
import type { HistoryRequest, NodeHistory } from '../../history/recorder.js';
import type { FlagsOf } from '../flags.js';
import { historyLines, noteLines } from '../history-lines.js';
import { paint, printJson, printLines, section } from '../output.js';
import { podFilterOf } from '../pod-filter.js';
import { showProgress } from '../progress.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';

type Request = Omit<HistoryRequest, 'maxSums'>;

async function ofThisMachine(stateDir: string, request: Request): Promise<HistoryReport> {
  await askStatus({ stateDir });
  const { lookups, events, auditLog } = await askAgent<NodeHistory>(
    { stateDir },
    { command: 'history', ...request, maxSums: 2 * AUDIT_SHAPE.maxSums },
  );
  const { since } = request.filter;
  return { since, lookups: lookups.toSorted((a, b) => a.from - b.from), events, nodes: [{ auditLog }], failures: [] };
}

async function ofCluster(flags: FlagsOf<'history'>, request: Request): Promise<HistoryReport> {
  const [{ Fleet }, { fleetHistory }] = await Promise.all([
    import('../../fleet/fleet.js'),
    import('../../fleet/history.js'),
  ]);
  return fleetHistory(await Fleet.connect(flags), request, showProgress());
}

/** The list goes to the output alone, so that it can be pasted. Whatever may be missing from it makes the exit status 1. */
function printAllowList(report: HistoryReport, json: boolean | undefined): number {
  const { since, nodes, failures } = report;
  const list = allowListOf(report.lookups);
  const { allow, undecided, unnamedQueries } = list;
  const gaps = [
    ...noteLines(report, true),
    ...failures.map(({ node, reason }) => paint('red', `  ${node}: ${reason}`)),
    ...(unnamedQueries > 0 ? [`  the names of ${plural(unnamedQueries, 'query', 'queries')} were left out`] : []),
  ];
  const remarks = [
    ...section('The list may be incomplete', gaps),
    ...section(
      'Left out, because they only failed or would allow too much',
      undecided.map((name) => paint(undefined, `  ${name}`)),
    ),
  ];
  if (json) printJson({ ...list, since, nodes, failures });
  else {
    printLines(`"allow": ${JSON.stringify(allow, undefined, 2)}`.split('\n'));
    printLines(remarks, process.stderr);
  }
  return gaps.length > 0 ? 1 : 0;
}

export async function run(flags: FlagsOf<'history'>): Promise<number> {
  const { name, allowList = false, audit = allowList, limit = 20 } = flags;
  const now = Date.now();
  const filter = { since: Math.max(flags.since ?? 0, now - HISTORY_MS), name, ...podFilterOf(flags, true) };
  if (allowList && filter.namespace === undefined)
    throw new UsageError('--allow-list is for one namespace: add --namespace NS');
  const request = { filter, audit };
  const report = await (asksCluster(flags) ? ofCluster(flags, request) : ofThisMachine(stateDirOf(flags), request));
  if (allowList) return printAllowList(report, flags.json);
  if (flags.json) printJson(report);
  else printLines(historyLines(report, { now, audit, limit, drawsTimeline: process.stdout.isTTY }));
  const isNeverKept = audit && report.lookups.length === 0 && !report.nodes.some(({ auditLog }) => auditLog);
  return report.failures.length > 0 || isNeverKept ? 1 : 0;
}
