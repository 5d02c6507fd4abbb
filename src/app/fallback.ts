import { type Endpoint, familyOf, formatEndpoint, isLoopback, isWildcard } from '../base/address.js';
import type { Wish } from '../host/keeper.js';
import { fixedServers, type Layout, type ListenerLayout, zoneFor } from './layout.js';
import type { Settings } from './settings.js';

export interface PlannedListener extends Wish {
  /** Why there is no fallback. */
  readonly obstacle: string | undefined;
}

/** The servers that this listener asks for its main job: cluster names, or for the node listener everything else. */
function candidates(listener: ListenerLayout, layout: Layout, settings: Settings, nodeServers: readonly Endpoint[]) {
  const name = listener.role === 'node' ? '.' : (layout.cluster?.domain ?? settings.clusterDomain);
  const zone = zoneFor(listener.zones, name);
  const [forward] = zone?.forwards ?? [];
  const outside = [
    ...fixedServers(forward, settings),
    ...(forward?.to.some(({ kind }) => kind === 'node') ? nodeServers : []),
  ];
  if (listener.role === 'node') return { servers: outside, masquerade: true, wanted: 'plain node upstream' };
  if (zone?.name === name && !zone.kubernetes)
    return { servers: fixedServers(forward, settings), masquerade: false, wanted: 'cluster DNS' };
  const isOutside = settings.clusterDns.length === 0 && !zone?.kubernetes;
  return { servers: isOutside ? outside : settings.clusterDns, masquerade: isOutside, wanted: 'cluster DNS' };
}

/**
 * The listeners that need rules, each with where the kernel is to send its traffic while no agent answers.
 * @param nodeServers The node's upstreams, best first.
 */
export function planFallbacks(layout: Layout, settings: Settings, nodeServers: readonly Endpoint[]): PlannedListener[] {
  const reachable = layout.listeners.filter(
    ({ endpoint }) => !isLoopback(endpoint.address) && !isWildcard(endpoint.address),
  );
  return reachable.map((listener) => {
    const { servers, masquerade, wanted } = candidates(listener, layout, settings, nodeServers);
    const family = familyOf(listener.endpoint.address);
    // A pod's packet can be neither translated to the other family nor routed to the node's loopback.
    const server = servers.find(
      ({ address }) => familyOf(address) === family && !isLoopback(address) && !address.includes('%'),
    );
    const obstacle =
      servers.length === 0
        ? `there is no ${wanted} to fall back on`
        : `no ${wanted} (${servers.map(formatEndpoint).join(', ')}) has an IPv${family} address that pods can reach`;
    const fallback = server && { address: server.address, port: server.port };
    return { listener: listener.endpoint, fallback, masquerade, obstacle: fallback ? undefined : obstacle };
  });
}
