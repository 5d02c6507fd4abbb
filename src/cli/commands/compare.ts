import { asker } from '../../admin/ask.js';
import { openSession } from '../../admin/client.js';
import type { KnownQuestions } from '../../admin/questions.js';
import { podListenerOf } from '../../admin/silent-servers.js';
import type { Status } from '../../admin/status.js';
import { formatEndpoint } from '../../base/address.js';
import { systemClock as clock } from '../../base/clock.js';
import { OperatorError, UsageError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import { DEFAULT_CLUSTER_DOMAIN } from '../../config/defaults.js';
import { realSources } from '../../config/sources.js';
import { type CompareOptions, compare } from '../../diagnose/compare/compare.js';
import { readNamesFile } from '../../diagnose/compare/names-file.js';
import { CACHED_QUESTIONS, compareOnNodes, leadersOf } from '../../diagnose/compare/on-nodes.js';
import { pacer } from '../../diagnose/compare/pace.js';
import type { NamedType } from '../../diagnose/compare/questions.js';
import { findQuestions } from '../../diagnose/compare/sources.js';
import { Report } from '../../diagnose/report.js';
import { agentExists, findRunningAgent } from '../../diagnose/running-agent.js';
import { Fleet } from '../../fleet/fleet.js';
import { askNodeStatus } from '../../fleet/status.js';
import { findKubeconfig } from '../../kube/cluster-reader.js';
import { type CompareReport, compareLines } from '../compare-lines.js';
import { FLAGS, type FlagsOf, typedIn } from '../flags.js';
import { printJson, printLines, printRemark } from '../output.js';
import { showProgress } from '../progress.js';
import { stateDirOf } from '../state-dir.js';

type Flags = FlagsOf<'compare'>;
type Results = Pick<CompareReport, 'comparisons' | 'failures'>;

/** This is a few percent of what one CoreDNS pod answers. */
const RATE = 500;
/** The usual Corefile caches for 30 s. */
const SETTLE_MS = 35_000;

/** Finds the questions, and returns them with the options for each node. */
async function prepare(
  flags: Flags,
  names: NamedType[],
  report: Report,
  agent?: { status?: Status; known?: KnownQuestions; fleet?: Fleet },
) {
  const domain = flags.clusterDomain ?? agent?.status?.flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN;
  const { found, survey } = await findQuestions(
    {
      domain,
      records: flags.records ?? agent?.known?.records,
      corefile: flags.clusterCorefile ?? agent?.known?.corefile,
      cluster: async () => (agent?.fleet ?? (await Fleet.connect(flags))).reader,
    },
    report,
  );
  const pace = pacer(flags.rate ?? RATE, clock);
  const optionsFor = (node?: string): CompareOptions => ({
    server: flags.server && formatEndpoint(flags.server),
    against: flags.against && formatEndpoint(flags.against),
    ignored: flags.ignore ?? [],
    settleMs: flags.settle ?? SETTLE_MS,
    survey,
    domain,
    pace,
    clock,
    onProgress: showProgress(`Comparing${node ? ` on ${node}` : ''}`),
    onWait: (count, waitMs) =>
      printRemark(
        `${plural(count, 'answer differs', 'answers differ')} so far. A cache may be the cause, so the question is repeated in ${Math.ceil(waitMs / 1000)}s.`,
      ),
  });
  return { found: { ...found, names }, optionsFor };
}

async function onNodes(flags: Flags, names: NamedType[], report: Report): Promise<Results> {
  const fleet = await Fleet.connect(flags);
  const agents = await fleet.agents();
  const status = await askNodeStatus(fleet, leadersOf(agents)[0]).catch(() => undefined);
  const { found, optionsFor } = await prepare(flags, names, report, { status, fleet });
  return compareOnNodes(fleet, { agents, everyNode: Boolean(flags.allNodes || flags.node) }, found, optionsFor);
}

async function besideAgent(flags: Flags, names: NamedType[], report: Report, status: Status): Promise<Results> {
  const session = await openSession({ stateDir: stateDirOf(flags) });
  try {
    const known = await session.request<KnownQuestions>({ command: 'questions', limit: CACHED_QUESTIONS });
    const { found, optionsFor } = await prepare(flags, names, report, { status, known });
    const vantage = { ask: session.ask, agent: { status, session, known } };
    return { comparisons: [await compare(vantage, { ...found, caches: known.cached }, optionsFor())], failures: [] };
  } finally {
    session.close();
  }
}

async function fromHere(flags: Flags, names: NamedType[], report: Report): Promise<Results> {
  if (!flags.server || !flags.against)
    throw new UsageError(
      'without an agent to ask, compare needs both --server and --against. For a cluster, give --kubeconfig',
    );
  const { found, optionsFor } = await prepare(flags, names, report);
  return { comparisons: [await compare({ ask: asker(clock) }, found, optionsFor())], failures: [] };
}

async function compareWhereAsked(flags: Flags, names: NamedType[], report: Report): Promise<Results> {
  const isTyped = typedIn(FLAGS.compare, flags);
  if (flags.allNodes || flags.node || flags.agentNamespace) return onNodes(flags, names, report);
  const server = flags.server && formatEndpoint(flags.server);
  const isPair = server !== undefined && flags.against !== undefined;
  if ((isTyped('kubeconfig') || isTyped('context')) && !isPair && !isTyped('stateDir'))
    return onNodes(flags, names, report);
  const agent = await findRunningAgent(stateDirOf(flags));
  const { status } = agent;
  const listeners = status ? [podListenerOf(status), ...status.listeners.map(({ address }) => address)] : [];
  if (status && (!isPair || listeners.includes(server))) return besideAgent(flags, names, report, status);
  if (isPair) return fromHere(flags, names, report);
  if (agent.failure && (agentExists(agent) || isTyped('stateDir')))
    throw new OperatorError(agent.failure.reason, agent.failure.kind);
  return findKubeconfig(flags.kubeconfig) ? onNodes(flags, names, report) : fromHere(flags, names, report);
}

export async function run(flags: Flags): Promise<number> {
  if (flags.allNodes && flags.node)
    throw new UsageError('--all-nodes and --node each say which nodes to ask: give one');
  const { clusterCorefile } = flags;
  // The variable may name a Corefile that this pod cannot mount, but a mistyped flag must not pass for a clean result.
  if (clusterCorefile && clusterCorefile !== 'none' && typedIn(FLAGS.compare, flags)('clusterCorefile'))
    realSources.read(clusterCorefile);
  const names = flags.names === undefined ? [] : await readNamesFile(flags.names);
  const skipped = new Report();
  const { comparisons, failures } = await compareWhereAsked(flags, names, skipped);
  const same =
    failures.length === 0 && comparisons.every(({ differences, complete }) => complete && differences.length === 0);
  const report: CompareReport = { same, comparisons, failures, unchecked: skipped.unchecked };
  if (flags.json) printJson(report);
  else printLines(compareLines(report));
  return same ? 0 : 1;
}
