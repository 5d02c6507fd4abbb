import { pushTo } from '../base/lists.js';
import { memoizeWeakly } from '../base/memoize.js';
import type { Claim, Survey } from '../config/corefile/survey.js';
import type { NameSet } from '../config/model.js';
import { nameSetMatcher } from '../server/name-set.js';
import { type Name, suffixesOf } from '../wire/name.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import { makeQuery, SELF } from '../wire/query.js';
import { zoneFor } from './cluster-dns.js';
import type { ListenerPlan, Plan, ZonePlan } from './plan.js';

// These functions say from a plan alone where a name would go.

const matcherOf = memoizeWeakly(nameSetMatcher);
const includes = (set: NameSet, name: Name): boolean =>
  matcherOf(set)(makeQuery({ name, type: Type.A, class: CLASS_IN }, SELF, 0));

const zonesByName = memoizeWeakly((zones: readonly ZonePlan[]) => {
  const byName = new Map<Name, ZonePlan[]>();
  for (const zone of zones) pushTo(byName, zone.config.name, zone);
  return byName;
});

/** Outside `Required` a listener with rules relays to its fallback. With no fallback, only its own zones can answer. */
export function listenersToServe({ config, listeners }: Plan): readonly ListenerPlan[] {
  if (config.mode === 'Required') return listeners;
  return listeners.flatMap((listener) =>
    listener.fallback ? [{ ...listener, zones: listener.fallback.relay ?? listener.zones }] : [],
  );
}

/** The zone that the listener's router picks. A zone for followed names stands before the plain one of its name. */
export function zoneServing({ zones }: ListenerPlan, name: Name): ZonePlan | undefined {
  return suffixesOf(name)
    .flatMap((suffix) => zonesByName(zones).get(suffix) ?? [])
    .find(({ config: { only } }) => !only || includes(only, name));
}

/** The claim of the cluster's Corefile that says most about a name: a line for that very name before one for all. */
export function claimOn({ zones }: Survey, name: Name): Claim | undefined {
  const claims = zoneFor(zones, name)?.claims.filter(({ names, line }) => line && includes(names, name)) ?? [];
  return (
    claims.find(({ names }) => !names.zones?.includes('.')) ?? claims.find(({ line }) => line?.servers) ?? claims[0]
  );
}
