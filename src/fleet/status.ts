import type { V1Node } from '@kubernetes/client-node';
import type { FleetStatus, NodeStatus, Status } from '../admin/status.js';
import { refuseOlder } from '../admin/version.js';
import { OperatorError } from '../base/errors.js';
import { groupBy } from '../base/lists.js';
import { describeApiFault } from '../kube/cluster-reader.js';
import { type Agent, isReady } from './agents.js';
import { configMapFiles, type Uptake, uptakeOf } from './config-files.js';
import { fanOut, type NodeResult, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { groupNodes } from './node-groups.js';
import { type Answered, judgeNode } from './node-status.js';

/** An answer of an unknown shape, from a later version perhaps, fails its own node and no other. */
export async function askNodeStatus(fleet: Fleet, agent: Agent): Promise<Status> {
  const status = await fleet.request<Status>(agent, { command: 'status' });
  const { version, configuration, upstreams, records, whyNotReady } = Object(status);
  refuseOlder(version);
  if (typeof configuration?.hash === 'string' && [upstreams, records, whyNotReady].every(Array.isArray)) return status;
  throw new OperatorError('its answer is not a status that this version can read');
}

/** Upstreams that are down somewhere come first, and then those that most nodes use. */
function summarizeUpstreams(nodes: readonly NodeStatus[]): FleetStatus['upstreams'] {
  const uses = nodes.flatMap(({ node, status }) => status?.upstreams.map((upstream) => ({ ...upstream, node })) ?? []);
  const summaries = groupBy(uses, ({ address }) => address).map((all) => {
    const up = all.filter(({ healthy, looping }) => healthy && !looping).length;
    const timed = all.flatMap(({ node, latencyMs }) => (latencyMs ? [{ node, ms: latencyMs.p50 }] : []));
    const [slowest] = timed.sort((a, b) => b.ms - a.ms);
    const latencyMs = slowest && {
      p50: timed[(timed.length - 1) >> 1].ms,
      slowest: slowest.ms,
      slowestNode: slowest.node,
    };
    return { address: all[0].address, up, down: all.length - up, latencyMs };
  });
  return summaries.sort((a, b) => b.down - a.down || b.up - a.up);
}

/** Sums up the nodes' answers. The list of Nodes tells which are not Ready and which have no agent. */
export async function summarize(
  fleet: Fleet,
  results: readonly NodeResult<Answered>[],
  unchecked: FleetStatus['unchecked'] = [],
): Promise<FleetStatus> {
  const known = await fleet.reader.list<V1Node>('/api/v1/nodes').catch((error) => {
    unchecked.push({ check: 'the nodes themselves', reason: describeApiFault(error) });
    return [];
  });
  const readiness = new Map(known.map((node) => [node.metadata?.name ?? '', isReady(node)]));
  const nodes = results.map((result) => judgeNode(result, readiness.get(result.agent.node)));
  for (const { node } of nodes) readiness.delete(node);
  const groupsOf = (textOf: (node: NodeStatus) => string | undefined) =>
    groupNodes(nodes.map((each) => [each.node, textOf(each) ?? ''])).filter(({ text }) => text !== '');
  const versions = groupsOf(({ status, failure }) => (status ?? failure)?.version);
  const configurations = groupsOf(({ status }) => status?.configuration.hash);
  const count = (wanted: NodeStatus['state']): number => nodes.filter(({ state }) => state === wanted).length;
  return {
    counts: {
      nodes: nodes.length,
      serving: count('serving'),
      failingOpen: count('failing-open'),
      unknown: count('unknown'),
      notReady: nodes.filter(({ ready }) => !ready).length,
    },
    versions: versions.map(({ text, nodes }) => ({ version: text, nodes })),
    configurations: configurations.map(({ text, nodes }) => ({ hash: text, nodes })),
    upstreams: summarizeUpstreams(nodes),
    withoutAgent: fleet.options.node ? [] : [...readiness.keys()],
    unchecked,
    nodes,
  };
}

export async function fleetStatus(fleet: Fleet, onProgress?: Progress): Promise<FleetStatus> {
  const filesOf = configMapFiles(fleet.reader);
  const unchecked: FleetStatus['unchecked'] = [];
  const ask = async (agent: Agent): Promise<Answered> => {
    const status = await askNodeStatus(fleet, agent);
    const uptake = await uptakeOf(status.configuration, filesOf(agent)).catch((error): Uptake => {
      unchecked[0] = { check: "the ConfigMap's content", reason: describeApiFault(error) };
      return { state: 'unknown' };
    });
    return { status, uptake };
  };
  return summarize(fleet, await fanOut(await fleet.agents(), ask, onProgress), unchecked);
}
