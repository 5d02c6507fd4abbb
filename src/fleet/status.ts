import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { findSilentServers, stubRoutesOf } from '../admin/silent-servers.js';
import type { FleetStatus, NodeStatus, Status } from '../admin/status.js';
import { refuseOlder } from '../admin/version.js';
import { OperatorError } from '../base/errors.js';
import { groupBy, pushTo } from '../base/lists.js';
import { describeApiFault } from '../kube/cluster-reader.js';
import { insteadOf, type LogRecord, recordsOf, STATUS_WINDOW_MS, secondsSince } from './agent-log.js';
import { type Agent, isReady, onePerNode, RESOLVER_LABEL, RESOLVER_NAME, toAgents } from './agents.js';
import { configMapFiles, type Uptake, uptakeOf } from './config-files.js';
import { failureOf, fanOut, type NodeResult, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { type Answered, judgeNode, judgePod, type StatusReading } from './node-status.js';
import { isStaying } from './pod-directory.js';

/** An answer of an unknown shape, from a later version perhaps, fails its own node and no other. */
function checked(status: unknown): Status {
  const { version, configuration, upstreams, records, routes, whyNotReady } = Object(status);
  refuseOlder(version);
  const lists = [upstreams, records, whyNotReady, routes, configuration?.directories];
  if (typeof configuration?.hash === 'string' && lists.every(Array.isArray)) return status as Status;
  throw new OperatorError('its answer is not a status that this version can read');
}

export async function askNodeStatus(fleet: Fleet, agent: Agent): Promise<Status> {
  return checked(await fleet.request(agent, { command: 'status' }));
}

async function loggedStatus(fleet: Fleet, agent: Agent): Promise<StatusReading> {
  let last: LogRecord | undefined;
  for await (const record of recordsOf(fleet, agent, STATUS_WINDOW_MS))
    if (record.fields.log === 'status') last = record;
  if (!last) throw new OperatorError(`its log has no status from the last ${STATUS_WINDOW_MS / 60_000} minutes`);
  return { status: checked(last.fields.status), loggedSecondsAgo: secondsSince(last.time) };
}

/** Asks the pod for its status. A user who may not enter it gets the last one in its log. */
export async function readNodeStatus(fleet: Fleet, agent: Agent): Promise<StatusReading> {
  try {
    return { status: await askNodeStatus(fleet, agent) };
  } catch (error) {
    const failure = failureOf(error);
    if (failure.kind !== 'forbidden') throw error;
    return insteadOf(failure, loggedStatus(fleet, agent));
  }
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
    return { address: all[0].address, role: all[0].role, up, down: all.length - up, latencyMs };
  });
  return summaries.sort((a, b) => b.down - a.down || b.up - a.up);
}

/** The resolver runs in its agents' namespace. */
export async function listResolvers({ reader }: Fleet, agents: readonly Agent[]): Promise<Agent[]> {
  const lists = [...new Set(agents.map(({ namespace }) => namespace))].map((namespace) =>
    reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, { [RESOLVER_LABEL]: RESOLVER_NAME }),
  );
  return toAgents((await Promise.all(lists)).flat().filter(isStaying));
}

interface Answers {
  /** Every agent's pod on the chosen nodes. */
  readonly pods: readonly Agent[];
  readonly nodes: readonly NodeResult<Answered>[];
  readonly resolvers: readonly NodeResult<Answered>[];
}

/** Gathers the nodes of one pool that have the same value, commonest first. */
function sharing(nodes: readonly NodeStatus[], read: (node: NodeStatus) => string | undefined) {
  return groupBy(nodes, (each) => `${each.pool} ${read(each)}`)
    .flatMap((same) => {
      const value = read(same[0]);
      return value ? { value, pool: same[0].pool, nodes: same.map(({ node }) => node) } : [];
    })
    .sort((a, b) => b.nodes.length - a.nodes.length);
}

/** Sums up the answers. The list of Nodes tells which are not Ready and which have no agent. */
export async function summarize(
  fleet: Fleet,
  answers: Answers,
  unchecked: FleetStatus['unchecked'],
): Promise<FleetStatus> {
  const known = await fleet.reader.list<V1Node>('/api/v1/nodes').catch((error) => {
    unchecked.push({ check: 'the nodes themselves', reason: describeApiFault(error) });
    return [];
  });
  const readiness = new Map(known.map((node) => [node.metadata?.name ?? '', isReady(node)]));
  const podsOn = new Map<string, Agent[]>();
  for (const pod of answers.pods) pushTo(podsOn, pod.node, pod);
  const nodes = answers.nodes.map((result) =>
    judgeNode(result, podsOn.get(result.agent.node) ?? [], readiness.get(result.agent.node)),
  );
  for (const { node } of nodes) readiness.delete(node);
  const versions = sharing(nodes, ({ status, failure }) => (status ?? failure)?.version);
  const configurations = sharing(nodes, ({ status }) => status?.configuration.hash);
  const count = (wanted: NodeStatus['state']): number => nodes.filter(({ state }) => state === wanted).length;
  return {
    counts: {
      nodes: nodes.length,
      serving: count('serving'),
      failingOpen: count('failing-open'),
      unknown: count('unknown'),
      notReady: nodes.filter(({ ready }) => !ready).length,
    },
    pools: sharing(nodes, ({ pool }) => pool).map(({ value, nodes }) => ({ name: value, nodes })),
    versions: versions.map(({ value, ...rest }) => ({ version: value, ...rest })),
    configurations: configurations.map(({ value, ...rest }) => ({ hash: value, ...rest })),
    upstreams: summarizeUpstreams(nodes),
    withoutAgent: fleet.options.node ? [] : [...readiness.keys()],
    unchecked,
    nodes,
    resolvers: answers.resolvers.map(judgePod),
  };
}

/** Returns the function that asks a pod for its status, and compares that with the ConfigMaps. */
export function statusAsker(fleet: Fleet, onUnreadable: (reason: string) => void): (pod: Agent) => Promise<Answered> {
  const filesOf = configMapFiles(fleet.reader);
  return async (pod) => {
    const reading = await readNodeStatus(fleet, pod);
    const uptake = await uptakeOf(reading.status.configuration, filesOf(pod)).catch((error): Uptake => {
      onUnreadable(describeApiFault(error));
      return { state: 'unknown' };
    });
    return { ...reading, uptake };
  };
}

/** Every node follows the same Corefile, so one of them asks its servers. */
async function silentServersOf(fleet: Fleet, nodes: readonly NodeResult<Answered>[]) {
  const asking = nodes.find(({ value }) => value && stubRoutesOf(value.status).length > 0);
  if (!asking?.value) return [];
  const session = await fleet.session(asking.agent);
  return findSilentServers(asking.value.status, session.ask).finally(() => session.close());
}

export async function fleetStatus(fleet: Fleet, onProgress?: Progress): Promise<FleetStatus> {
  const unchecked = new Map<string, string>();
  const skip = (check: string) => (error: unknown) => void unchecked.set(check, failureOf(error).reason);
  const ask = statusAsker(fleet, (reason) => unchecked.set("the ConfigMap's content", reason));
  const pods = await fleet.pods();
  const [nodes, resolvers] = await Promise.all([
    fanOut(onePerNode(pods), ask, onProgress),
    listResolvers(fleet, pods).then((found) => fanOut(found, ask), skip('the resolver')),
  ]);
  if (nodes.some(({ value }) => value?.loggedSecondsAgo !== undefined))
    unchecked.set("the zones, the routes and the Corefile's servers", 'a status in a log leaves them out');
  const silentServers = await silentServersOf(fleet, nodes).catch(skip("the servers in the cluster's Corefile"));
  const reasons = Array.from(unchecked, ([check, reason]) => ({ check, reason }));
  return { ...(await summarize(fleet, { pods, nodes, resolvers: resolvers ?? [] }, reasons)), silentServers };
}
