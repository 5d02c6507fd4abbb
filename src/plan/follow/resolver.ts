import { dataDigest } from '../../base/digest.js';
import { groupBy } from '../../base/lists.js';
import { memoizeWeakly } from '../../base/memoize.js';
import { mapInSlices } from '../../base/slices.js';
import type { Survey } from '../../config/corefile/survey.js';
import { defaultForward } from '../../config/defaults.js';
import { type AclRule, namesNetworks, type ZoneConfig } from '../../config/model.js';
import { isWithinAny, type Name } from '../../wire/name.js';
import { Rcode } from '../../wire/protocol.js';
import { isAllRecords, zoneFor } from '../cluster-dns.js';
import type { FollowSettings } from '../settings.js';
import { withAgentZones } from './agent-zones.js';
import { cappedRecords, withShortcuts } from './shortcuts.js';

/** The zones of one block must go on sharing its rules, or each would compile them again. */
const exemptingAgents = memoizeWeakly((rules: readonly AclRule[]) =>
  namesNetworks(rules) ? rules.map((rule) => ({ ...rule, exemptsAgents: true })) : rules,
);

/** The Corefile's settings, with the operator's own values laid over them. */
function adjusted(theirs: ZoneConfig, { pods, ttl }: FollowSettings): ZoneConfig {
  const acl = theirs.acl && exemptingAgents(theirs.acl);
  const records = ttl === undefined ? cappedRecords(theirs) : theirs.kubernetes && { ...theirs.kubernetes, ttl };
  return { ...theirs, acl, kubernetes: records && { ...records, pods: pods ?? records.pods } };
}

/** Each listener's zones, with the agents' zones and hosts laid over them. */
export async function withAgents(
  zones: readonly ZoneConfig[],
  agentZones: readonly ZoneConfig[],
): Promise<readonly ZoneConfig[]> {
  if (agentZones.length === 0) return zones;
  const listeners = groupBy(zones, ({ listener }) => dataDigest(listener));
  return (await mapInSlices(listeners, (own) => withAgentZones(own, agentZones))).flat();
}

/** The built-in zones, which leave to CoreDNS whatever the survey claims. */
export async function besideCoreDns(
  builtIn: readonly ZoneConfig[],
  agentZones: readonly ZoneConfig[],
  survey: Survey,
  follow: FollowSettings,
): Promise<ZoneConfig[]> {
  // Our pod has CoreDNS's name servers, so a SERVFAIL from them is what CoreDNS would get too.
  const toNode = { ...defaultForward([{ kind: 'node' }]), failover: [Rcode.REFUSED] };
  const zones = await withAgents(
    builtIn.map((zone) => ({ ...zone, cache: builtIn[0].cache, forwards: [toNode] })),
    agentZones,
  );
  const followed = await withShortcuts(zones, {
    survey,
    // Agents ask over TCP where the pod used UDP, and some stub servers lack TCP.
    toCoreDns: defaultForward([{ kind: 'cluster' }]),
    isOwn: (zone) => !zone.forwards.includes(toNode),
    isRelayed: () => false,
    adjust: (settings) => adjusted(settings, follow),
  });
  // CoreDNS caches its own names, and the cluster's records are in memory.
  return followed.map((zone) => (zone.only || isAllRecords(zone) ? { ...zone, cache: undefined } : zone));
}

/** The Corefile's own blocks, in place of the built-in zones. */
export function inPlaceOfCoreDns(
  builtIn: readonly ZoneConfig[],
  written: readonly ZoneConfig[],
  domain: Name,
  follow: FollowSettings,
): ZoneConfig[] {
  const blocks = written.map((block): ZoneConfig => {
    const zone = adjusted(block, follow);
    const isIdle = zone.autopath?.search === 'kubernetes' && zone.kubernetes?.pods !== 'verified';
    const forwards = zone.forwards.map((forward) =>
      forward.transport === 'client' ? { ...forward, transport: 'udp' as const } : forward,
    );
    return { ...zone, metrics: true, autopath: isIdle ? undefined : zone.autopath, forwards };
  });
  const main = zoneFor(blocks, domain);
  // Cluster names are in memory, so they get a zone without a cache.
  const records =
    main?.kubernetes && isWithinAny(domain, main.kubernetes.zones)
      ? [{ ...main, name: domain, cache: undefined, detectLoops: false }]
      : builtIn.filter(({ name }) => name === domain);
  const zones = blocks.length > 0 ? [...blocks, ...records] : builtIn;
  return [...new Map(zones.map((zone) => [zone.name, zone])).values()];
}
