import type { NodeStatus, PodStatus, Status } from '../admin/status.js';
import type { Agent } from './agents.js';
import type { Uptake } from './config-files.js';
import type { NodeResult } from './fan-out.js';
import { isStaying } from './pod-directory.js';

export interface StatusReading {
  readonly status: Status;
  /** Only a status that was read from the pod's log has an age. */
  readonly loggedSecondsAgo?: number | undefined;
}

export interface Answered extends StatusReading {
  readonly uptake: Uptake;
}

/** A stub resolver's users feel a higher median on every miss. */
const SLOW_UPSTREAM_MS = 500;

// The texts hold no figures, so that the nodes with one fault fall into one group.
function faultsOf({
  ready,
  whyNotReady,
  configuration,
  objections,
  listFaults = [],
  upstreams,
  host,
}: Status): string[] {
  const { corefileError } = configuration;
  return [
    ...(ready ? [] : [`not ready: ${whyNotReady.join('; ')}`]),
    ...(configuration.rejection === undefined ? [] : [`refused the configuration, because ${configuration.rejection}`]),
    ...(corefileError === undefined ? [] : [`the cluster's Corefile is not valid: ${corefileError}`]),
    ...objections.filter((text) => corefileError === undefined || !text.startsWith(corefileError)),
    ...listFaults.map((fault) => `a filter's list is not followed: ${fault}`),
    ...upstreams.flatMap(({ address, role, healthy, looping, latencyMs }) => {
      const upstream = `${address}, ${role},`;
      if (looping) return [`${upstream} sends queries back in a loop`];
      if (!healthy) return [`${upstream} is down`];
      const isSlow = latencyMs && latencyMs.p50 > SLOW_UPSTREAM_MS;
      return isSlow ? [`${upstream} takes over ${SLOW_UPSTREAM_MS} ms for most replies`] : [];
    }),
    ...(host?.listeners ?? []).flatMap(({ listener, fallback, obstacle, selfTest }) => {
      if (!fallback) return [`${listener} cannot fail open: ${obstacle}`];
      return selfTest === 'broken' ? [`the fallback of ${listener} does not answer`] : [];
    }),
    ...(host?.podsBlocked ? ['a firewall or a route keeps some pods from the agent'] : []),
  ];
}

function notesOf({ status, uptake }: Answered): string[] {
  const { mode } = status.configuration;
  return [
    ...(mode === 'Required' || !status.ready ? [] : [`the mode is ${mode}, so nothing is served`]),
    ...(uptake.state === 'pending' ? [uptake.reason] : []),
    ...(status.records.some(({ live }) => !live) ? ['its cluster records are not current'] : []),
    ...(status.podNames?.fault ? [`pods are not named: ${status.podNames.fault}`] : []),
  ];
}

/** An agent's rules outlive it, so a node fails open once one has run there. */
function hasRun({ object, container }: Agent): boolean {
  const status = object.status?.containerStatuses?.find(({ name }) => name === container);
  return (status?.state?.terminated ?? status?.lastState?.terminated) !== undefined;
}

export function judgePod({ agent, value, failure }: NodeResult<Answered>): PodStatus {
  const { node, namespace, pod } = agent;
  if (failure) return { node, namespace, pod, ready: agent.ready, faults: [failure.reason], notes: [], failure };
  const { status, uptake, loggedSecondsAgo } = value;
  const lagging =
    status.ready && !agent.ready ? [`its pod is not Ready, though the ${status.role} says that it is`] : [];
  const faults = [...faultsOf(status), ...lagging];
  const ready = status.ready && agent.ready;
  return { node, namespace, pod, ready, faults, notes: notesOf(value), uptake: uptake.state, status, loggedSecondsAgo };
}

function stateOf({ agent, value, failure }: NodeResult<Answered>): NodeStatus['state'] {
  if (value)
    return value.status.configuration.mode === 'Required' && value.status.host?.leaseHeld !== false
      ? 'serving'
      : 'failing-open';
  // An agent that has been silent for seconds has lost its lease.
  return failure.kind === 'frozen' || (failure.kind === 'not-running' && hasRun(agent)) ? 'failing-open' : 'unknown';
}

/** @param pods The node's agents. A rollout gives it two, but of one DaemonSet. */
export function judgeNode(result: NodeResult<Answered>, pods: readonly Agent[], isNodeReady = true): NodeStatus {
  const judged = judgePod(result);
  const owners = pods
    .filter(({ object }) => isStaying(object))
    .flatMap(
      ({ namespace, object }) => object.metadata?.ownerReferences?.map(({ name }) => `${namespace}/${name}`) ?? [],
    );
  const daemonSets = [...new Set(owners)].sort();
  const faults = [
    ...(isNodeReady ? [] : ['the node itself is not Ready']),
    ...(daemonSets.length > 1 ? [`the DaemonSets ${daemonSets.join(' and ')} each have an agent there`] : []),
    ...judged.faults,
  ];
  return { ...judged, pool: result.agent.pool, state: stateOf(result), ready: judged.ready && isNodeReady, faults };
}
