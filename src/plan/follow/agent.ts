import { memoize } from '../../base/memoize.js';
import { atOnce, flatMapSteps, type Steps } from '../../base/slices.js';
import { defaultForward } from '../../config/defaults.js';
import type { NameSet, ZoneConfig } from '../../config/model.js';
import { nameSetMatcher } from '../../server/name-set.js';
import type { PlanContext } from '../../stages/descriptor.js';
import { STAGES } from '../../stages/order.js';
import { isWithin, type Name, zonesWithin } from '../../wire/name.js';
import { forwardFor, zoneFor } from '../cluster-dns.js';
import type { ListenerConfig } from '../listeners.js';
import type { RouteOrigin } from '../plan.js';
import type { Settings } from '../settings.js';
import { type ClusterCorefile, clusterCorefileSteps } from './files.js';

// The agent does not run the cluster's Corefile. It sends the names that the Corefile defines to cluster DNS.

/** The names that the Corefile treats otherwise than by its cluster records or the node's upstreams. */
export const specialNamesOf = (corefile: ClusterCorefile): NameSet[] => atOnce(specialNamesSteps(corefile));

function* specialNamesSteps({ zones, foreign, facts }: ClusterCorefile): Steps<NameSet[]> {
  function* ofBlock(block: ZoneConfig): Steps<NameSet[]> {
    if (block.name !== '.' && !block.kubernetes) return [{ zones: [block.name] }];
    const sets = yield* flatMapSteps(STAGES, (stage) => stage.specialNames?.(block, facts) ?? []);
    return sets.map((set) => ({
      names: set.names?.filter((name) => isWithin(name, block.name)),
      zones: zonesWithin(set.zones ?? [], block.name),
      matches: set.matches,
    }));
  }
  return [...(yield* flatMapSteps(zones, ofBlock)), { zones: foreign.map(({ zone }) => zone) }];
}

/** The part of the sets that would otherwise go to this zone. A name in any other of the agent's zones stays there. */
function partFor(zone: ZoneConfig, zones: readonly ZoneConfig[], sets: readonly NameSet[]): Required<NameSet> {
  const narrower = zones.flatMap(({ name }) => (name !== zone.name && isWithin(name, zone.name) ? [name] : []));
  const isElsewhere = nameSetMatcher({ zones: narrower });
  const own = (names: readonly Name[]): Name[] =>
    [...new Set(names)].filter((name) => isWithin(name, zone.name) && !isElsewhere(name)).sort();
  const hasOwnServers = zone.forwards.some(({ to }) => to.some(({ kind }) => kind === 'server'));
  return {
    names: own(sets.flatMap(({ names = [] }) => names)),
    zones: own(sets.flatMap((set) => set.zones ?? [])).filter((name) => name !== '.' || !hasOwnServers),
    matches: sets.flatMap(({ matches = [] }) => matches),
  };
}

/**
 * Adds a zone for the Corefile's names in front of each zone that would keep them from cluster DNS: the root zone,
 * and any zone that the embedded engine serves. Other zones were named by the operator, and win.
 * @param written The configuration's zones, before the engine was embedded.
 */
export function* followAsAgent(
  listeners: readonly ListenerConfig[],
  written: readonly ZoneConfig[],
  settings: Settings,
  { clusterDns, goesToClusterDns, facts }: PlanContext,
): Steps<readonly ListenerConfig[]> {
  // Only an agent has cluster DNS.
  const corefile = clusterDns && (yield* clusterCorefileSteps(settings, facts));
  if (!clusterDns || !corefile) return listeners;
  const podZones = written.filter(({ listener }) => listener !== 'node');
  const clusterForward = forwardFor(podZones, clusterDns.domain);
  const toCluster =
    clusterForward && goesToClusterDns(clusterForward) ? clusterForward : defaultForward([{ kind: 'cluster' }]);
  const special = yield* specialNamesSteps(corefile);
  const records = {
    zones: corefile.zones.flatMap(({ name, kubernetes }) => zonesWithin(kubernetes?.zones ?? [], name)),
  };
  const digest = corefile.digest();

  const followingZoneOf = memoize((zone: ZoneConfig): ZoneConfig[] => {
    if (!zone.kubernetes && (zone.name !== '.' || zone.forwards.every(goesToClusterDns))) return [];
    const siblings = listeners.find(({ zones }) => zones.includes(zone))?.zones ?? [];
    const part = partFor(zone, siblings, zone.kubernetes ? special : [...special, records]);
    if (Object.values(part).every(({ length }) => length === 0)) return [];
    return [
      {
        ...zone,
        only: { ...part, file: corefile.file, digest },
        kubernetes: undefined,
        detectLoops: false,
        cache: zoneFor(podZones, clusterDns.domain)?.cache,
        // CoreDNS asks a stub server over the transport that it was asked over, and some servers lack TCP.
        forwards: [{ ...toCluster, from: '.', except: [], transport: 'udp' }],
      },
    ];
  });
  return listeners.map((listener) =>
    listener.role === 'cluster'
      ? { ...listener, zones: [...listener.zones, ...listener.zones.flatMap(followingZoneOf)] }
      : listener,
  );
}

/** The routes that `followAsAgent` made, for `status`. */
export function followedRoutes(listeners: readonly ListenerConfig[]): RouteOrigin[] {
  return [...new Set(listeners.flatMap(({ zones }) => zones))].flatMap(({ only }) => {
    if (!only) return [];
    const { names = [], zones = [], matches = [], file } = only;
    return [
      {
        zones,
        names: [...names, ...matches.map(({ kind, text }) => `${kind} ${text}`)],
        to: 'cluster DNS',
        from: file,
      },
    ];
  });
}
