import type { Endpoint } from '../base/address.js';
import type { Server } from '../config/model.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Name } from '../wire/name.js';
import { ClusterDnsList, type ClusterDnsLookup, type ClusterDnsSpec, membersOf } from './cluster-dns-list.js';
import { ResolvConfServers, readNameservers, ServerDiscovery } from './server-discovery.js';

/** Where a forward's target leads. */
export type Destination =
  | { readonly kind: 'fixed'; readonly servers: readonly Server[] }
  | ({ readonly kind: 'clusterDns' } & ClusterDnsSpec)
  /** `listeners` are our own addresses, which are never upstreams. */
  | { readonly kind: 'resolvConf'; readonly path: string; readonly listeners: readonly Endpoint[] };

/** Where the names of the cluster domain are answered. */
export interface ClusterDns {
  readonly domain: Name;
  readonly servers: readonly Endpoint[];
  /** The destination says where those addresses lead now. */
  readonly destination: Destination;
}

export interface DiscoveryNetwork {
  /** Tests and short commands have no lookup, and use the given addresses of cluster DNS as they are. */
  readonly clusterDnsLookup?: ClusterDnsLookup | undefined;
}

export const serverDiscoveries: ResourceKind<Destination, ServerDiscovery, DiscoveryNetwork> = {
  name: 'server discovery',
  async open(destination, context) {
    if (destination.kind === 'fixed') return new ServerDiscovery(destination.servers);
    if (destination.kind === 'resolvConf')
      return new ResolvConfServers(destination.path, destination.listeners, context);
    if (!context.clusterDnsLookup) return new ServerDiscovery(destination.given);
    const list = new ClusterDnsList(destination, context.clusterDnsLookup, context);
    await list.start();
    return list;
  },
  close: (list) => list.close(),
};

/** A destination's members as far as they are known without the network, for commands that do not go on running. */
export function serversNow(destination: Destination): readonly Server[] {
  if (destination.kind === 'clusterDns') return membersOf(destination, []);
  return destination.kind === 'fixed'
    ? destination.servers
    : readNameservers(destination.path, destination.listeners).servers;
}
