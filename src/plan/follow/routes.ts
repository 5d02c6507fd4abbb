import { type Claim, isEmptySet, namesWithin, type Survey } from '../../config/corefile/survey.js';
import { isWithinAny, type Name, zonesWithin } from '../../wire/name.js';
import type { RouteOrigin } from '../plan.js';

export const SHORTCUTS = { records: "the cluster's records", outside: "the node's upstreams" } as const;

/**
 * Says which names take which shortcut, and which line sends the others to CoreDNS.
 * @param to The name of the way to CoreDNS.
 */
export function routesOf({ zones }: Survey, to: string): RouteOrigin[] {
  const routes = new Map<string, RouteOrigin>();
  const add = (route: RouteOrigin): void => {
    const key = `${route.to} ${route.from}`;
    const { zones = [], names = [] } = routes.get(key) ?? {};
    const both = { zones: [...new Set([...zones, ...route.zones])], names: [...new Set([...names, ...route.names])] };
    routes.set(key, { ...route, ...both });
  };
  for (const { name, settings, claims, places } of zones) {
    const unclaimed = (offered: readonly Name[], by: readonly Claim[]): Name[] =>
      zonesWithin(offered, name).filter((zone) => !by.some(({ names }) => isWithinAny(zone, names.zones ?? [])));
    const before = claims.filter(({ isBehindRecords }) => !isBehindRecords);
    const records = unclaimed(settings.kubernetes?.zones ?? [], before);
    if (records.length > 0 && places.kubernetes)
      add({ zones: records, names: [], to: SHORTCUTS.records, from: places.kubernetes, shortcut: true });
    if (unclaimed([name], claims).length > 0 && places.forward)
      add({ zones: [name], names: [], to: SHORTCUTS.outside, from: places.forward, shortcut: true });
    for (const claim of claims) {
      const set = namesWithin(claim.names, name);
      const names = [...set.names, ...set.matches.map(({ kind, text }) => `${kind} ${text}`)];
      if (!isEmptySet(set))
        add({ zones: set.zones, names, to, from: claim.reason, shortcut: false, servers: claim.line?.servers });
    }
  }
  return [...routes.values()];
}
