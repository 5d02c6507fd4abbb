import type { V1Pod } from '@kubernetes/client-node';
import type { Status } from '../../admin/status.js';
import { type Endpoint, formatEndpoint } from '../../base/address.js';
import { OperatorError } from '../../base/errors.js';
import type { Agent } from '../../fleet/agents.js';
import { failureOf } from '../../fleet/fan-out.js';
import type { Fleet } from '../../fleet/fleet.js';
import { mayHaveLog, nodeHistory } from '../../fleet/history.js';
import { type PodName, readLivePod } from '../../fleet/live-pod.js';
import { askNodeStatus } from '../../fleet/status.js';
import { types } from '../../wire/protocol.js';
import { podDnsOf } from '../pod-dns.js';
import type { RunningAgent } from '../running-agent.js';
import type { Site } from './site.js';
import { type Asker, endsTheAsking, type Step, throughAgent, type Who } from './step.js';

/** Has the node's own `explain` look up one full name at a time, so that the search is walked only here. */
function byCommand(fleet: Fleet, agent: Agent, server: string): Asker {
  return async (name, asked) => {
    // Without --type the node asks for A and AAAA, which is the only pair that is ever wanted.
    const type = asked.length === 1 ? [`--type=${types.name(asked[0])}`] : [];
    return (await fleet.ask<{ steps: Step[] }>(agent, ['explain', `--server=${server}`, ...type, '--', name])).steps;
  };
}

function onNode(fleet: Fleet, agent: Agent, status: Status, servers: readonly Endpoint[], who: Who): Asker {
  const served = status.configuration.mode === 'Required' ? status.listeners.map(({ address }) => address) : [];
  const askers = servers
    .map(formatEndpoint)
    .map((server) =>
      served.includes(server)
        ? throughAgent((request) => fleet.request(agent, request), server, who)
        : byCommand(fleet, agent, server),
    );
  return async (name, asked, uncached) => {
    let steps: readonly Step[] = [];
    for (const ask of askers) {
      steps = await ask(name, asked, uncached);
      if (steps.some(({ result }) => endsTheAsking(result))) break;
    }
    return steps;
  };
}

/** A node whose agent cannot be asked is still a Site, since the cluster's objects may explain the name. */
export async function nodeSite(fleet: Fleet, node: string | undefined, client?: string): Promise<Site> {
  let found: Agent | undefined;
  let agent: RunningAgent;
  try {
    if (!node) throw new OperatorError('the pod is not scheduled to a node yet');
    [found] = await fleet.agents([node]);
    agent = { status: await askNodeStatus(fleet, found) };
  } catch (error) {
    const { kind, reason } = failureOf(error);
    agent = { failure: { kind, reason: found ? `${node}: ${reason}` : reason } };
  }
  return {
    node,
    agent,
    history:
      found && (agent.status || mayHaveLog(agent.failure)) ? nodeHistory.bind(undefined, fleet, found) : undefined,
    cluster: async () => fleet.reader,
    nodeResolvConf: async () =>
      found && agent.status && fleet.request<string>(found, { command: 'resolv-conf' }).catch(() => undefined),
    asker(servers, _, namespace, report) {
      if (found && agent.status) return onNode(fleet, found, agent.status, servers, { client, namespace });
      if (agent.failure) report.skip('the lookup itself', agent.failure.reason);
      return undefined;
    },
  };
}

/** Kubelet's `clusterDNS` is in no object, so only the pod's own file shows which servers the pod asks. */
async function readResolvConf(fleet: Fleet, { metadata, status }: V1Pod): Promise<string | undefined> {
  const container = status?.containerStatuses?.find(({ state }) => state?.running)?.name;
  if (!container || !metadata?.namespace || !metadata.name) return undefined;
  const target = { namespace: metadata.namespace, pod: metadata.name, container };
  // The container may lack the program, or the user may not enter it.
  const result = await fleet.run(target, ['cat', '/etc/resolv.conf']).catch(() => undefined);
  return result?.exitCode === 0 ? result.stdout : undefined;
}

export async function podSite(fleet: Fleet, name: PodName): Promise<Site> {
  const pod = await readLivePod(fleet, name);
  const id = `${pod.metadata?.namespace}/${pod.metadata?.name}`;
  const [site, resolvConf] = await Promise.all([
    nodeSite(fleet, pod.spec?.nodeName, pod.status?.podIP),
    readResolvConf(fleet, pod),
  ]);
  return { ...site, pod: { id, dns: podDnsOf({ ...pod, kind: 'Pod' }, id), resolvConf } };
}
