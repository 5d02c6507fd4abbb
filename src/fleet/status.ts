import type { V1Node } from '@kubernetes/client-node';
import type { Status } from '../admin/status.js';
import { describeApiFault } from '../kube/cluster-reader.js';
import { type Agent, isReady } from './agents.js';
import { configMapFiles, type Uptake, uptakeOf } from './config-files.js';
import { fanOut, NodeFault, type NodeResult, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { groupNodes } from './node-groups.js';
import { type Answered, isOlder, judgeNode, type NodeStatus } from './node-status.js';

export interface UpstreamSummary {
  readonly address: string;
  /** These count nodes. */
  readonly up: number;
  readonly down: number;
  /** The middle one of the nodes' medians, and the node with the highest. */
  readonly latencyMs?: { readonly p50: number; readonly slowest: number; readonly slowestNode: string };
}

/** What `neardns status --all-nodes --json` prints. */
export interface FleetStatus {
  /** Each node is serving, failing open or unknown. Whether it is Ready is counted apart. */
  readonly counts: Record<'nodes' | 'serving' | 'failingOpen' | 'unknown' | 'notReady', number>;
  readonly versions: readonly { readonly version: string; readonly nodes: readonly string[] }[];
  readonly configurations: readonly { readonly hash: string; readonly nodes: readonly string[] }[];
  readonly upstreams: readonly UpstreamSummary[];
  readonly withoutAgent: readonly string[];
  readonly unchecked: readonly { readonly check: string; readonly reason: string }[];
  readonly nodes: readonly NodeStatus[];
}

/** An answer of an unknown shape, from a later version perhaps, fails its own node and no other. */
export async function askStatus(fleet: Fleet, agent: Agent): Promise<Status> {
  const status = await fleet.ask<Status>(agent, ['status']);
  const { configuration, upstreams, records, whyNotReady } = Object(status);
  if (typeof configuration?.hash === 'string' && [upstreams, records, whyNotReady].every(Array.isArray)) return status;
  throw new NodeFault('failed', 'its answer is not a status that this version can read');
}

/** Upstreams that are down somewhere come first, and then those that most nodes use. */
function summarizeUpstreams(answers: readonly (readonly [string, Status])[]): UpstreamSummary[] {
  const uses = new Map<string, (Status['upstreams'][number] & { node: string })[]>();
  for (const [node, { upstreams }] of answers) {
    for (const upstream of upstreams) {
      const others = uses.get(upstream.address) ?? [];
      others.push({ ...upstream, node });
      uses.set(upstream.address, others);
    }
  }
  const summaries = Array.from(uses, ([address, all]): UpstreamSummary => {
    const up = all.filter(({ healthy, looping }) => healthy && !looping).length;
    const timed = all.flatMap(({ node, latencyMs }) => (latencyMs ? [{ node, ms: latencyMs.p50 }] : []));
    const [slowest] = timed.sort((a, b) => b.ms - a.ms);
    const latencyMs = slowest && {
      p50: timed[(timed.length - 1) >> 1].ms,
      slowest: slowest.ms,
      slowestNode: slowest.node,
    };
    return { address, up, down: all.length - up, latencyMs };
  });
  return summaries.sort((a, b) => b.down - a.down || b.up - a.up);
}

/** Sums up the nodes' answers. The list of Nodes tells which are not Ready and which have no agent. */
export async function summarize(
  fleet: Fleet,
  results: readonly NodeResult<Answered>[],
  unchecked: FleetStatus['unchecked'] = [],
): Promise<FleetStatus> {
  const skipped = [...unchecked];
  const known = await fleet.reader.list<V1Node>('/api/v1/nodes').catch((error) => {
    skipped.push({ check: 'the nodes themselves', reason: describeApiFault(error) });
    return [];
  });
  const readiness = new Map(known.map((node) => [node.metadata?.name ?? '', isReady(node)]));
  const nodes = results.map((result) => judgeNode(result, readiness.get(result.agent.node)));
  for (const { node } of nodes) readiness.delete(node);
  const answers = nodes.flatMap(({ node, status }) => (status ? [[node, status] as const] : []));
  const groupBy = (key: (status: Status) => string) => groupNodes(answers.map(([node, status]) => [node, key(status)]));
  const count = (wanted: NodeStatus['state']): number => nodes.filter(({ state }) => state === wanted).length;
  return {
    counts: {
      nodes: nodes.length,
      serving: count('serving'),
      failingOpen: count('failing-open'),
      unknown: count('unknown'),
      notReady: nodes.filter(({ ready }) => !ready).length,
    },
    versions: groupBy((status) => `${status.version}${isOlder(status) ? ' (older)' : ''}`).map(({ text, nodes }) => ({
      version: text,
      nodes,
    })),
    configurations: groupBy(({ configuration }) => configuration.hash).map(({ text, nodes }) => ({
      hash: text,
      nodes,
    })),
    upstreams: summarizeUpstreams(answers),
    withoutAgent: fleet.options.node ? [] : [...readiness.keys()],
    unchecked: skipped,
    nodes,
  };
}

export async function fleetStatus(fleet: Fleet, onProgress?: Progress): Promise<FleetStatus> {
  const filesOf = configMapFiles(fleet.reader);
  const unchecked: FleetStatus['unchecked'][number][] = [];
  const ask = async (agent: Agent): Promise<Answered> => {
    const status = await askStatus(fleet, agent);
    const uptake = await uptakeOf(status.configuration, filesOf(agent)).catch((error): Uptake => {
      unchecked[0] = { check: "the ConfigMap's content", reason: describeApiFault(error) };
      return { state: 'unknown' };
    });
    return { status, uptake };
  };
  return summarize(fleet, await fanOut(await fleet.agents(), ask, onProgress), unchecked);
}
