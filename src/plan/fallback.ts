import { type Endpoint, familyOf, formatEndpoint, isLoopback, isWildcard } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { bareZone, defaultForward } from '../config/defaults.js';
import type { Server, Target, ZoneConfig } from '../config/model.js';
import type { Destination } from '../destinations/destinations.js';
import type { PlannedListener } from '../host/decide.js';
import { sameListener } from '../host/table/installed-rules.js';
import type { PlanContext } from '../stages/descriptor.js';
import { findClusterDns, forwardFor } from './cluster-dns.js';
import type { ListenerConfig } from './listeners.js';
import type { FallbackPlan, Guard, Plan } from './plan.js';
import type { Settings } from './settings.js';
import { planZones } from './zones.js';

/** The self-test names a fallback by one digit, and each one lengthens the path of a diverted packet. */
const MAX_FALLBACKS = 8;

/** The cluster listener falls back to cluster DNS. The node listener falls back to where its outside names go. */
function fallbackTargets({ role, zones }: ListenerConfig, settings: Settings): readonly Target[] {
  const servers = role === 'cluster' ? findClusterDns(zones, settings)?.servers : undefined;
  if (!servers) return forwardFor(zones, role === 'node' ? '.' : settings.clusterDomain)?.to ?? [];
  if (dataDigest(servers) === dataDigest(settings.clusterDns)) return [{ kind: 'cluster' }];
  return servers.map((server) => ({ kind: 'server', ...server }));
}

/** A relay does what the kernel would: it passes every query on as it came, and caches nothing. */
function relayZone({ role, zones }: ListenerConfig, targets: readonly Target[]): ZoneConfig {
  const forward = { ...defaultForward(targets), transport: 'client', maxConcurrent: 0 } as const;
  return { ...bareZone('.', role), metrics: zones[0].metrics, nsid: zones[0].nsid, forwards: [forward] };
}

export async function planFallback(
  listener: ListenerConfig,
  settings: Settings,
  context: PlanContext,
): Promise<FallbackPlan | undefined> {
  if (isLoopback(listener.endpoint.address) || isWildcard(listener.endpoint.address)) return undefined;
  const targets = fallbackTargets(listener, settings);
  const withoutPush = { ...context, clusterDns: undefined, goesToClusterDns: () => false };
  const [relay] = await planZones([{ ...listener, zones: [relayZone(listener, targets)] }], withoutPush);
  const isClusterDns = listener.role === 'cluster' && findClusterDns(listener.zones, settings) !== undefined;
  const differentViews = !isClusterDns && !targets.every(({ kind }) => kind === 'cluster');
  return {
    candidates: targets.map(context.destinationOf),
    differentViews,
    relay: targets.length > 0 ? relay : undefined,
  };
}

function usableFallbacks(listener: Endpoint, servers: readonly Server[], guard: Guard | undefined): Endpoint[] {
  // A pod's packet can be neither translated to the other family nor routed to the node's loopback.
  const reachable = servers.filter(
    ({ address }) => familyOf(address) === familyOf(listener.address) && !isLoopback(address) && !address.includes('%'),
  );
  // Before we held the kube-dns address its queries went to kube-dns, so that is where they go.
  const place = reachable.findIndex((server) => sameListener({ listener }, { listener: server }));
  if (place === 0 || (place > 0 && !guard?.prefersResolver)) return [listener];
  const port = reachable.at(0)?.port ?? listener.port;
  const addresses = new Set(reachable.filter((server) => server.port === port).map(({ address }) => address));
  return Array.from(addresses, (address) => ({ address, port })).slice(0, MAX_FALLBACKS);
}

/**
 * The listeners that need rules, each with the servers that the kernel is to try while no agent answers.
 * @param serversOf Gives the present servers of a listener's candidates, best first.
 */
export function chooseFallbacks(
  plan: Plan,
  serversOf: (candidates: readonly Destination[]) => readonly Server[],
): PlannedListener[] {
  const rules = new Set(plan.survey?.zones.flatMap(({ settings }) => settings.acl ?? []));
  const networks = [...rules].flatMap(({ policies }) => policies.flatMap((policy) => policy.networks));
  return plan.listeners.flatMap(({ endpoint, role, fallback }) => {
    if (!fallback) return [];
    const aclNetworks = role === 'cluster' ? networks : [];
    const servers = serversOf(fallback.candidates).filter(({ tls }) => !tls);
    const fallbacks = usableFallbacks(endpoint, servers, plan.guard);
    const wanted = role === 'node' ? 'plain node upstream' : 'cluster DNS';
    const obstacle =
      servers.length === 0
        ? `there is no ${wanted} to fall back on`
        : `no ${wanted} (${servers.map(formatEndpoint).join(', ')}) has an IPv${familyOf(endpoint.address)} address that pods can reach`;
    const { differentViews } = fallback;
    return {
      listener: endpoint,
      fallbacks,
      differentViews,
      aclNetworks,
      gated: plan.guard?.gated,
      obstacle: fallbacks.length > 0 ? undefined : obstacle,
    };
  });
}
