import { type Endpoint, formatEndpoint } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { mapInSlices } from '../base/slices.js';
import type { ForwardSpec } from '../stages/forward/descriptor.js';
import { stageNamed } from '../stages/order.js';
import { isWithin, isWithinAny, longestZone, type Name } from '../wire/name.js';
import { isAllRecords, takes } from './cluster-dns.js';
import type { ListenerPlan, Plan, ZonePlan } from './plan.js';
import { listenersToServe, zoneServing } from './routing.js';

/** The forwards that one name is offered to, in order. */
export interface Way {
  readonly listener: ListenerPlan;
  readonly zone: ZonePlan;
  readonly forwards: readonly ForwardSpec[];
  /** The addresses at which this zone is served. */
  readonly servedOn: readonly Endpoint[];
}

/** A zone whose names an edit sends to other servers, or to the same ones by other means. */
export interface Change {
  readonly zone: Name;
  readonly before: Way;
  readonly after: Way;
  /** The digest of the new servers, and of how they are reached. */
  readonly servers: string;
  /** Tells whether both plans send this name the same ways as they send the zone's own. */
  covers(name: Name): boolean;
}

/** Behind the cache, only these stages answer a name without a forward. */
const LOCAL_STAGES = ['template', 'hosts', 'k8s_external', 'file'];

const forwardsOf = ({ stages }: ZonePlan): ForwardSpec[] =>
  stages.flatMap(({ name, spec }) => (name === 'forward' ? (spec as ForwardSpec) : []));

function wayOf(listener: ListenerPlan, name: Name, all: readonly ListenerPlan[] = []): Way | undefined {
  const zone = zoneServing(listener, name);
  const forwards = zone && !isAllRecords(zone.config) ? forwardsOf(zone).filter((spec) => takes(spec, name)) : [];
  const servedOn = all.filter((other) => zoneServing(other, name) === zone).map(({ endpoint }) => endpoint);
  return zone && forwards.length > 0 ? { listener, zone, forwards, servedOn } : undefined;
}

const serversOf = ({ forwards }: Way): string =>
  dataDigest(forwards.map(({ destinations, tlsFiles, transport }) => [destinations, tlsFiles, transport]));

function forwardedZones({ zones }: ListenerPlan): Name[] {
  return zones.flatMap(({ config: { name, forwards } }) =>
    forwards.map(({ from }) => (isWithin(from, name) ? from : name)),
  );
}

/** The operator has written these servers' addresses, and they are not those of cluster DNS. */
export const namesOwnServers = ({ to, clusterDns }: ForwardSpec): boolean =>
  !clusterDns && to.some(({ kind }) => kind === 'server');

export const hasOwnServers = ({ listeners }: Plan): boolean =>
  listeners.some(({ zones }) => zones.some((zone) => forwardsOf(zone).some(namesOwnServers)));

/** A name that may be answered on the node must not be sent to any server. */
export async function mayStayLocal({ zone: { config, stages } }: Way, name: Name): Promise<boolean> {
  const local = stages.filter((stage) => LOCAL_STAGES.includes(stage.name));
  const verdicts = await mapInSlices(local, (stage) => stageNamed(stage.name).mayAnswerIn(stage.spec, name));
  return verdicts.includes(true) || isWithinAny(name, config.kubernetes?.zones ?? []);
}

async function changesOn(old: ListenerPlan, next: ListenerPlan, plan: Plan): Promise<Change[]> {
  const zones = [...new Set([...forwardedZones(next), ...forwardedZones(old)])];
  const changes = await mapInSlices(zones, (zone): Change[] => {
    const [before, after] = [wayOf(old, zone), wayOf(next, zone, plan.listeners)];
    // CoreDNS has the last word on the names of its Corefile, even where it fails them.
    if (!before || !after || after.zone.config.only || serversOf(before) === serversOf(after)) return [];
    const covers = (name: Name): boolean =>
      longestZone(name, zones) === zone &&
      [before, after].every((way) => wayOf(way.listener, name)?.forwards[0] === way.forwards[0]);
    return [{ zone, before, after, servers: serversOf(after), covers }];
  });
  return changes.flat();
}

/** Lists the zones whose servers change. Listeners that share their zones count once. */
export async function changesOf(serving: Plan, next: Plan): Promise<Change[]> {
  const before = listenersToServe(serving);
  const changes = await mapInSlices(next.listeners, (listener) => {
    const old =
      before.find(({ endpoint }) => formatEndpoint(endpoint) === formatEndpoint(listener.endpoint)) ??
      before.find(({ role }) => role === listener.role);
    return old ? changesOn(old, listener, next) : [];
  });
  const keyOf = ({ zone, servers, after }: Change): string => [zone, servers, after.listener.role].join(' ');
  return [...new Map(changes.flat().map((change) => [keyOf(change), change])).values()];
}
