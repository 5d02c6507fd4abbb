import type { Endpoint } from '../../base/address.js';
import { dataDigest } from '../../base/digest.js';
import { flatMapSteps, type Steps } from '../../base/slices.js';
import { bareZone, defaultForward } from '../../config/defaults.js';
import type { Facts } from '../../config/facts.js';
import type { ZoneConfig } from '../../config/model.js';
import { isWithin, isWithinAny, type Name } from '../../wire/name.js';
import { zoneFor } from '../cluster-dns.js';
import type { RouteOrigin } from '../plan.js';
import type { FollowSettings, Settings } from '../settings.js';
import { type ClusterCorefile, clusterCorefileSteps, readAgentZones } from './files.js';

// The resolver answers for a node whose agent has failed open, and follows the targets of ExternalNames. So it must
// know all that CoreDNS and the agents know.

interface FollowedZones {
  readonly zones: readonly ZoneConfig[];
  readonly routes: readonly RouteOrigin[];
  readonly faults: readonly string[];
  readonly notices: readonly string[];
}

/** A block of the cluster's Corefile, as the resolver serves it. */
function adopt(block: ZoneConfig, { pods, ttl }: FollowSettings): ZoneConfig {
  const kubernetes = block.kubernetes && {
    ...block.kubernetes,
    pods: pods ?? block.kubernetes.pods,
    ttl: ttl ?? block.kubernetes.ttl,
  };
  const isIdle = block.autopath?.search === 'kubernetes' && kubernetes?.pods !== 'verified';
  return {
    ...block,
    listener: 'cluster',
    metrics: true,
    kubernetes,
    autopath: isIdle ? undefined : block.autopath,
    // Agents ask over TCP where the pod used UDP, and some stub servers lack TCP.
    forwards: block.forwards.map((forward) =>
      forward.transport === 'client' ? { ...forward, transport: 'udp' } : forward,
    ),
  };
}

function delegation(name: Name, kubeDns: readonly Endpoint[]): ZoneConfig {
  const forwards = [defaultForward(kubeDns.map((server) => ({ kind: 'server', ...server })))];
  return { ...bareZone(name, 'cluster'), metrics: true, errors: [], detectLoops: true, forwards };
}

function withCorefile(
  builtIn: readonly ZoneConfig[],
  corefile: ClusterCorefile,
  domain: Name,
  follow: FollowSettings,
): FollowedZones {
  const { file } = corefile;
  const { kubeDns, substitute } = follow;
  const isRun = substitute !== 'without the Corefile';
  const blocks = isRun ? corefile.zones.map((block) => adopt(block, follow)) : [];
  const foreign = isRun ? corefile.foreign : [{ zone: '.', reason: `${file} cannot be run here` }];
  const main = zoneFor(blocks, domain);
  // Cluster names are in memory, so they get a zone without a cache.
  const records =
    main?.kubernetes && isWithinAny(domain, main.kubernetes.zones)
      ? [{ ...main, name: domain, cache: undefined, detectLoops: false }]
      : [];
  const delegated = kubeDns.length > 0 ? foreign : [];
  const zones = [...builtIn, ...blocks, ...records, ...delegated.map(({ zone }) => delegation(zone, kubeDns))];
  const written = zoneFor(corefile.zones, domain)?.kubernetes?.pods;
  const noKubeDns = foreign.map(
    ({ zone, reason }) => `${reason}. Names in ${zone} need CoreDNS: give its address in --kube-dns`,
  );
  return {
    zones: [...new Map(zones.map((zone) => [zone.name, zone])).values()],
    routes: [
      { zones: blocks.map(({ name }) => name), names: [], to: 'its own blocks', from: file },
      ...delegated.map(({ zone, reason }) => ({ zones: [zone], names: [], to: 'kube-dns', from: reason })),
    ],
    faults: corefile.faults.length > 0 || delegated.length > 0 ? corefile.faults : noKubeDns,
    notices: [
      ...corefile.notices,
      ...delegated.map(({ zone, reason }) => `${reason}; names in ${zone} go to kube-dns`),
      ...(follow.pods && written && written !== follow.pods
        ? [`--pods ${follow.pods} overrides "pods ${written}" in ${file}`]
        : []),
    ],
  };
}

const goesElsewhere = ({ name, forwards }: ZoneConfig): boolean =>
  forwards.some(({ to }) => to.some(({ kind }) => kind === 'server' || (kind === 'node' && name !== '.')));

/** One listener's zones, with those of the agents laid over them. As on the node, the agents' zones win. */
function* withAgentZones(own: readonly ZoneConfig[], agentZones: readonly ZoneConfig[]): Steps<ZoneConfig[]> {
  const overriding = agentZones.filter((zone) => zone.name !== '.' && goesElsewhere(zone));
  const zones = new Map<Name, ZoneConfig>();
  for (const zone of own) {
    const rival = zoneFor(agentZones, zone.name);
    if (!rival || !overriding.includes(rival)) zones.set(zone.name, zone);
    yield;
  }
  for (const zone of agentZones) {
    yield;
    const { name, forwards, cache, detectLoops } = zone;
    const base = zoneFor(own, name);
    if (overriding.includes(zone)) {
      const { listener, metrics, errors, rotate } = base ?? own[0];
      // The records stay, because an agent finds the resolver's pods through a reverse lookup.
      zones.set(name, {
        ...bareZone(name, listener),
        metrics,
        errors,
        rotate,
        kubernetes: base?.kubernetes,
        cache,
        detectLoops,
        forwards,
      });
    } else if (base && goesElsewhere(zone)) {
      zones.set(name, { ...base, forwards: [...base.forwards.filter(({ from }) => from !== '.'), ...forwards] });
    } else if (base && overriding.some((outer) => isWithin(name, outer.name))) zones.set(name, { ...base, name });
  }
  const hosts = agentZones.flatMap((zone) => zone.hosts ?? []);
  return yield* flatMapSteps(zones.values(), (zone) => {
    const entries = hosts.flatMap((config) => config.entries).filter(({ name }) => isWithin(name, zone.name));
    return [entries.length > 0 ? { ...zone, agentHosts: { ...hosts[0], zones: [zone.name], entries } } : zone];
  });
}

/** The resolver's zones, with the cluster's Corefile and then the agents' file laid over them. */
export function* followAsResolver(own: readonly ZoneConfig[], settings: Settings, facts: Facts): Steps<FollowedZones> {
  const { follow, clusterDomain } = settings;
  const corefile = yield* clusterCorefileSteps(settings, facts);
  const followed =
    follow && corefile
      ? withCorefile(own, corefile, clusterDomain, follow)
      : { zones: own, routes: [], faults: [], notices: [] };
  const agent = yield* readAgentZones(settings, facts);
  const listeners = new Map<string, ZoneConfig[]>();
  for (const zone of followed.zones) {
    const key = dataDigest(zone.listener);
    if (!listeners.get(key)?.push(zone)) listeners.set(key, [zone]);
    yield;
  }
  const route = {
    zones: agent.zones.filter(goesElsewhere).map(({ name }) => name),
    names: agent.zones.flatMap(({ hosts }) => hosts?.entries.map(({ name }) => name) ?? []),
    to: "the agents' zones and hosts",
    from: follow?.agentConfig ?? '',
  };
  return {
    zones:
      agent.zones.length > 0
        ? yield* flatMapSteps(listeners.values(), (zones) => withAgentZones(zones, agent.zones))
        : followed.zones,
    routes: [...followed.routes, route].filter(({ zones, names }) => zones.length + names.length > 0),
    // A substitute serves what it can. The faults have been reported by the attempt before it.
    faults: follow?.substitute ? [] : [...followed.faults, ...agent.faults],
    notices: followed.notices,
  };
}
