import type { Failure } from '../admin/status.js';
import { OperatorError } from '../base/errors.js';
import { entriesIn, HISTORY_MS, matches, type NodeEvent, type Sum } from '../history/entries.js';
import { AUDIT_SHAPE, TROUBLE_SHAPE } from '../history/history.js';
import { LoggedHistory } from '../history/log-records.js';
import type { HistoryRequest, NodeHistory } from '../history/recorder.js';
import { insteadOf, recordsOf, STATUS_WINDOW_MS, secondsSince } from './agent-log.js';
import type { Agent } from './agents.js';
import { failureOf, failuresOf, fanOut, type NodeFailure, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { PodDirectory } from './pod-directory.js';

/** How one node was read. An agent that was asked itself has only the first two fields. */
export interface Reading {
  readonly node?: string;
  readonly auditLog: boolean;
  /** The log was read, because asking the agent failed in this way. */
  readonly failure?: Failure;
  /** The agent wrote the last record of its log this long ago. */
  readonly loggedSecondsAgo?: number | undefined;
  /** The log reaches back only to this time, which is later than the one that was asked for. */
  readonly loggedFrom?: number | undefined;
}

/** What `history --json` prints. Beside an agent, nothing has a node or a workload. */
export interface HistoryReport {
  readonly since: number;
  readonly lookups: readonly (Sum & { readonly node?: string; readonly workload?: string | undefined })[];
  readonly events: readonly (NodeEvent & { readonly node?: string })[];
  readonly nodes: readonly Reading[];
  readonly failures: readonly NodeFailure[];
}

/** All nodes together give about this many sums at most, which bounds the command's memory. */
const MAX_SUMS = 200_000;
const MIN_SUMS_OF_A_NODE = 100;

async function askNodeHistory(fleet: Fleet, agent: Agent, request: HistoryRequest): Promise<NodeHistory> {
  const answer = await fleet.request<NodeHistory>(agent, { command: 'history', ...request });
  if (!Array.isArray(answer?.lookups))
    throw new OperatorError('its answer is not a history that this version can read');
  return { ...entriesIn(answer), auditLog: answer.auditLog === true };
}

async function readLog(fleet: Fleet, agent: Agent, request: HistoryRequest): Promise<NodeHistory & Reading> {
  const { filter, audit, maxSums } = request;
  const shape = { ...(audit ? AUDIT_SHAPE : TROUBLE_SHAPE), maxSums };
  const logged = new LoggedHistory(audit ? 'audit' : 'history', shape, (sum) => matches(sum, filter));
  const times: { first?: number; last?: number } = {};
  let auditLog = false;
  // A period that began earlier is known from the recap or the line that began it, so a day is read whatever was asked.
  for await (const { time, fields } of recordsOf(fleet, agent, HISTORY_MS + STATUS_WINDOW_MS)) {
    times.first ??= time;
    times.last = time;
    if (fields.log === 'status') auditLog = Object(fields.status).auditLog === true;
    auditLog ||= fields.log === 'audit';
    logged.read(fields);
  }
  if (times.first === undefined || times.last === undefined) throw new OperatorError('its log holds no history');
  const isWhole = logged.hasRecap || times.first <= Math.max(filter.since, Date.now() - HISTORY_MS);
  const reading = { loggedSecondsAgo: secondsSince(times.last), loggedFrom: isWhole ? undefined : times.first };
  return { ...logged.history.select(filter), auditLog, ...reading };
}

/** After these failures the node itself can still be reached. */
export const mayHaveLog = ({ kind }: Failure): boolean =>
  kind === 'forbidden' || kind === 'not-running' || kind === 'frozen';

/** Asks the agent. If the user may not, or the agent does not answer, its log is read. */
export async function nodeHistory(fleet: Fleet, agent: Agent, request: HistoryRequest): Promise<NodeHistory & Reading> {
  try {
    return await askNodeHistory(fleet, agent, request);
  } catch (error) {
    const failure = failureOf(error);
    if (!mayHaveLog(failure)) throw error;
    return { ...(await insteadOf(failure, readLog(fleet, agent, request))), failure };
  }
}

export async function fleetHistory(
  fleet: Fleet,
  request: Omit<HistoryRequest, 'maxSums'>,
  onProgress?: Progress,
): Promise<HistoryReport> {
  const agents = await fleet.agents();
  const maxSums = Math.max(Math.floor(MAX_SUMS / agents.length), MIN_SUMS_OF_A_NODE);
  const directory = new PodDirectory(fleet.reader, request.filter.namespace);
  const ask = async (agent: Agent) => {
    const { node } = agent;
    const { lookups, events, ...reading } = await nodeHistory(fleet, agent, { ...request, maxSums });
    const workloadOf = lookups.some(({ pod }) => pod) ? await directory.workloadsOn(agent) : undefined;
    return {
      lookups: lookups.map((sum) => ({ ...sum, node, workload: workloadOf?.(sum.namespace, sum.pod) })),
      events: events.map((event) => ({ ...event, node })),
      reading: { node, ...reading },
    };
  };
  const results = await fanOut(agents, ask, onProgress);
  const answers = results.flatMap(({ value }) => value ?? []);
  return {
    since: request.filter.since,
    lookups: answers.flatMap(({ lookups }) => lookups).sort((a, b) => a.from - b.from),
    events: answers.flatMap(({ events }) => events).sort((a, b) => a.from - b.from),
    nodes: answers.map(({ reading }) => reading),
    failures: failuresOf(results),
  };
}
