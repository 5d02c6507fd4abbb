import { type Endpoint, formatEndpoint, isLoopback } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import type { ForwardConfig, Target, ZoneConfig } from '../config/model.js';
import type { ClusterDns, Destination } from '../destinations/destinations.js';
import { isWithin, isWithinAny, longestZone, type Name, overlapsAny, REVERSE_ZONES } from '../wire/name.js';
import type { Settings } from './settings.js';

// This file alone decides where cluster DNS is. Forwarding, push, failing open, `--dry-run` and `doctor` all ask it.

export function zoneFor<Zone extends { readonly name: Name }>(zones: readonly Zone[], name: Name): Zone | undefined {
  const longest = longestZone(
    name,
    zones.map((zone) => zone.name),
  );
  return zones.find((zone) => zone.name === longest);
}

/** No query reaches a forward if the cluster's records have the last word on the whole zone. */
export const isAllRecords = ({ name, kubernetes }: ZoneConfig): boolean =>
  kubernetes !== undefined && isWithinAny(name, kubernetes.zones) && !overlapsAny(name, kubernetes.fallthrough);

export const takes = ({ from, except }: ForwardConfig, name: Name): boolean =>
  isWithin(name, from) && !isWithinAny(name, except);

/** The forward that a query for this name reaches first, unless the cluster's records answer it. */
export function forwardFor(zones: readonly ZoneConfig[], name: Name): ForwardConfig | undefined {
  const zone = zoneFor(zones, name);
  if (zone?.kubernetes && isWithinAny(name, zone.kubernetes.zones)) return undefined;
  return zone?.forwards.find((forward) => takes(forward, name));
}

export const namesClusterDns = (forward: ForwardConfig): boolean => forward.to.some(({ kind }) => kind === 'cluster');

export const haveSameTargets = (left: ForwardConfig | undefined, right: ForwardConfig | undefined): boolean =>
  left !== undefined && dataDigest(left.to) === dataDigest(right?.to ?? []);

/** A target's plain servers, where the configuration or the command line fixes them. */
function fixedServers(target: Target, settings: Settings): readonly Endpoint[] {
  if (target.kind === 'cluster') return settings.clusterDns;
  return target.kind === 'server' && !target.tls ? [{ address: target.address, port: target.port }] : [];
}

/** NodeLocal DNSCache has no flag for the domain, but its Corefile sends the domain where it sends the reverse zones. */
function findDomain(zones: readonly ZoneConfig[], { clusterDomain, guessClusterDomain }: Settings): Name {
  const forward = forwardFor(zones, clusterDomain);
  const isConfirmed = zoneFor(zones, clusterDomain)?.name === clusterDomain || (forward && namesClusterDns(forward));
  if (!guessClusterDomain || isConfirmed) return clusterDomain;
  const reverse = zones.find(({ name }) => name === REVERSE_ZONES[0])?.forwards[0];
  const isLikeReverse = ({ name, forwards }: ZoneConfig): boolean =>
    name !== '.' && !isWithinAny(name, REVERSE_ZONES) && haveSameTargets(forwards[0], reverse);
  return zones.find(isLikeReverse)?.name ?? clusterDomain;
}

/** The fixed servers that these zones forward the cluster domain to, or else those of `--cluster-dns`. */
export function findClusterDns(
  zones: readonly ZoneConfig[],
  settings: Settings,
): Omit<ClusterDns, 'destination'> | undefined {
  if (settings.role !== 'agent') return undefined;
  const domain = findDomain(zones, settings);
  const forwarded = forwardFor(zones, domain)?.to.flatMap((target) => fixedServers(target, settings)) ?? [];
  const servers = forwarded.length > 0 ? forwarded : settings.clusterDns;
  return servers.length > 0 ? { domain, servers } : undefined;
}

/** Addresses on loopback are no Service's, so they stay fixed. */
export function clusterDestination(
  { domain, servers }: Omit<ClusterDns, 'destination'>,
  listeners: readonly Endpoint[],
  settings: Settings,
): Destination {
  if (servers.length === 0 || servers.some(({ address }) => isLoopback(address))) return { kind: 'fixed', servers };
  // A Corefile may send the cluster domain to any server. Only DNS can then show that kube-dns may stand in for it.
  const kubeDns = dataDigest(servers) === dataDigest(settings.clusterDns) ? settings.kubeDns : undefined;
  return { kind: 'clusterDns', domain, given: servers, kubeDns, listeners };
}

export function goesToClusterDns(
  { to }: ForwardConfig,
  clusterDns: ClusterDns | undefined,
  settings: Settings,
): boolean {
  const known = clusterDns?.servers.map(formatEndpoint) ?? [];
  return to.every((target) => {
    const servers = fixedServers(target, settings);
    return servers.length > 0 && servers.every((server) => known.includes(formatEndpoint(server)));
  });
}

/** Why the zones that name cluster DNS as their destination cannot reach it. */
export function clusterDnsFaults(
  zones: readonly ZoneConfig[],
  isOwnAddress: (server: Endpoint) => boolean,
  settings: Settings,
): string[] {
  if (!zones.some(({ forwards }) => forwards.some(namesClusterDns))) return [];
  const hint =
    settings.clusterDnsHint ??
    'give --cluster-dns with its address, or --records or --watch-cluster for the embedded engine';
  if (settings.clusterDns.length === 0) return [`cluster DNS is missing: ${hint}`];
  return settings.clusterDns
    .filter(isOwnAddress)
    .map(
      (server) =>
        `cluster DNS, ${formatEndpoint(server)}, is one of our own addresses: give --cluster-dns the address of a second Service, such as kube-dns-upstream`,
    );
}
