import { askAgent, askStatus } from '../../admin/client.js';
import type { HistoryReport } from '../../fleet/history.js';
import { HISTORY_MS } from '../../history/entries.js';
import { AUDIT_SHAPE } from '../../history/history.js';
import type { HistoryRequest, NodeHistory } from '../../history/recorder.js';
import type { FlagsOf } from '../flags.js';
import { historyLines } from '../history-lines.js';
import { printJson, printLines } from '../output.js';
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

export async function run(flags: FlagsOf<'history'>): Promise<number> {
  const { name, audit = false, limit = 20 } = flags;
  const now = Date.now();
  const filter = { since: Math.max(flags.since ?? 0, now - HISTORY_MS), name, ...podFilterOf(flags, true) };
  const request = { filter, audit };
  const report = await (asksCluster(flags) ? ofCluster(flags, request) : ofThisMachine(stateDirOf(flags), request));
  if (flags.json) printJson(report);
  else printLines(historyLines(report, { now, audit, limit, drawsTimeline: process.stdout.isTTY }));
  const isNeverKept = audit && report.lookups.length === 0 && !report.nodes.some(({ auditLog }) => auditLog);
  return report.failures.length > 0 || isNeverKept ? 1 : 0;
}
