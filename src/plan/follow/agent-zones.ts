import { MISSING_FILE } from '../../base/files.js';
import { mapInSlices, pauseIfDue } from '../../base/slices.js';
import { bareZone, defaultForward } from '../../config/defaults.js';
import { Diagnostics, formatDiagnostic } from '../../config/diagnostics.js';
import type { Files } from '../../config/files.js';
import type { Filter } from '../../config/filters.js';
import { readLocalDns, salvageFilters } from '../../config/json/localdns.js';
import type { ZoneConfig } from '../../config/model.js';
import { isWithin, type Name } from '../../wire/name.js';
import { zoneFor } from '../cluster-dns.js';
import type { RouteOrigin } from '../plan.js';

// The resolver answers for a node whose agent has failed open, and follows the targets of ExternalNames. So it must
// know the agents' zones, hosts and filters.

/** The zone's names go neither to cluster DNS nor, as the root zone's do by default, to the node's upstreams. */
export const goesElsewhere = ({ name, forwards }: ZoneConfig): boolean =>
  forwards.some(({ to }) => to.some(({ kind }) => kind !== 'cluster' && (kind !== 'node' || name !== '.')));

export const withDefaultRoot = (zone: ZoneConfig): ZoneConfig =>
  zone.name === '.' ? { ...zone, forwards: [defaultForward([{ kind: 'node' }])] } : zone;

/** The zones that the agents serve to pods, and their filters. */
export async function readAgentZones(
  file: string,
  clusterDomain: Name,
  files: Files,
): Promise<{ zones: ZoneConfig[]; filters: readonly Filter[]; faults: string[]; notices: string[] }> {
  const { text, fault } = files.snapshot(file);
  // The ConfigMap is mounted as optional.
  if (fault === MISSING_FILE)
    return {
      zones: [],
      filters: [],
      faults: [],
      notices: [`there is no ${file} to follow; it is read as soon as it appears`],
    };
  if (fault !== undefined) return { zones: [], filters: [], faults: [`cannot read ${file}: ${fault}`], notices: [] };
  const diagnostics = new Diagnostics();
  const config = await readLocalDns(text, file, clusterDomain, diagnostics);
  const faults = diagnostics
    .list()
    .filter(({ severity }) => severity === 'error')
    .map(formatDiagnostic);
  if (faults.length > 0) return { zones: [], filters: (await salvageFilters(text, file)).filters, faults, notices: [] };
  const zones = config?.zones.filter(({ listener, forwards }) => listener === 'cluster' && forwards.length > 0);
  return { zones: zones ?? [], filters: config?.filters ?? [], faults, notices: [] };
}

/** One listener's zones, with those of the agents laid over them. As on the node, the agents' zones win. */
export async function withAgentZones(
  own: readonly ZoneConfig[],
  agentZones: readonly ZoneConfig[],
): Promise<ZoneConfig[]> {
  const overriding = agentZones.filter((zone) => zone.name !== '.' && goesElsewhere(zone));
  const zones = new Map<Name, ZoneConfig>();
  for (const zone of own) {
    const rival = zoneFor(agentZones, zone.name);
    if (!rival || !overriding.includes(rival)) zones.set(zone.name, zone);
    await pauseIfDue();
  }
  for (const zone of agentZones) {
    await pauseIfDue();
    const { name, forwards, cache, detectLoops, rotate } = zone;
    const base = zoneFor(own, name);
    if (overriding.includes(zone)) {
      const { listener, metrics, errors, inherits } = base ?? own[0];
      // The records stay, because an agent finds the resolver's pods through a reverse lookup.
      const kept = { metrics, errors, inherits, kubernetes: base?.kubernetes };
      zones.set(name, { ...bareZone(name, listener), ...kept, rotate, cache, detectLoops, forwards });
    } else if (base && goesElsewhere(zone)) {
      zones.set(name, {
        ...base,
        rotate,
        forwards: [...base.forwards.filter(({ from }) => from !== '.'), ...forwards],
      });
    } else if (base && overriding.some((outer) => isWithin(name, outer.name))) zones.set(name, { ...base, name });
  }
  const hosts = agentZones.flatMap((zone) => zone.hosts ?? []);
  return mapInSlices(zones.values(), (zone) => {
    const entries = hosts.flatMap((config) => config.entries).filter(({ name }) => isWithin(name, zone.name));
    return entries.length > 0 ? { ...zone, agentHosts: { ...hosts[0], zones: [zone.name], entries } } : zone;
  });
}

export function agentZoneRoutes(zones: readonly ZoneConfig[], from: string): RouteOrigin[] {
  const route = {
    zones: zones.filter(goesElsewhere).map(({ name }) => name),
    names: zones.flatMap(({ hosts }) => hosts?.entries.map(({ name }) => name) ?? []),
  };
  const isEmpty = route.zones.length + route.names.length === 0;
  return isEmpty ? [] : [{ ...route, to: "the agents' zones and hosts", from, shortcut: false }];
}
