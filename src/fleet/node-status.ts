import type { NodeStatus, Status } from '../admin/status.js';
import type { Agent } from './agents.js';
import type { Uptake } from './config-files.js';
import type { NodeResult } from './fan-out.js';

export interface Answered {
  readonly status: Status;
  readonly uptake: Uptake;
}

/** A stub resolver's users feel a higher median on every miss. */
const SLOW_UPSTREAM_MS = 500;

// The texts hold no figures, so that the nodes with one fault fall into one group.
function faultsOf({ ready, whyNotReady, configuration, objections, upstreams, host }: Status): string[] {
  return [
    ...(ready ? [] : [`not ready: ${whyNotReady.join('; ')}`]),
    ...(configuration.rejection === undefined ? [] : [`refused the configuration, because ${configuration.rejection}`]),
    ...objections,
    ...upstreams.flatMap(({ address, healthy, looping, latencyMs }) => {
      if (looping) return [`the upstream ${address} sends queries back in a loop`];
      if (!healthy) return [`the upstream ${address} is down`];
      return latencyMs && latencyMs.p50 > SLOW_UPSTREAM_MS
        ? [`the upstream ${address} takes over ${SLOW_UPSTREAM_MS} ms for most replies`]
        : [];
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
  ];
}

/** An agent's rules outlive it, so a node fails open once one has run there. */
function hasRun({ object, container }: Agent): boolean {
  const status = object.status?.containerStatuses?.find(({ name }) => name === container);
  return (status?.state?.terminated ?? status?.lastState?.terminated) !== undefined;
}

export function judgeNode({ agent, value, failure }: NodeResult<Answered>, isNodeReady = true): NodeStatus {
  const { node, namespace, pod } = agent;
  const nodeFaults = isNodeReady ? [] : ['the node itself is not Ready'];
  if (failure) {
    // An agent that has been silent for seconds has lost its lease.
    const isAway = failure.kind === 'frozen' || (failure.kind === 'not-running' && hasRun(agent));
    const state = isAway ? 'failing-open' : 'unknown';
    const ready = agent.ready && isNodeReady;
    return { node, namespace, pod, state, ready, faults: [...nodeFaults, failure.reason], notes: [], failure };
  }
  const { status, uptake } = value;
  const serves = status.configuration.mode === 'Required' && status.host?.leaseHeld !== false;
  const lagging = status.ready && !agent.ready ? ['its pod is not Ready, though the agent says that it is'] : [];
  const state = serves ? 'serving' : 'failing-open';
  const ready = status.ready && agent.ready && isNodeReady;
  const faults = [...nodeFaults, ...faultsOf(status), ...lagging];
  return { node, namespace, pod, state, ready, faults, notes: notesOf(value), uptake: uptake.state, status };
}
