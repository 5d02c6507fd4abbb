import { mapInSlices } from '../../base/slices.js';
import {
  type Claim,
  coversAll,
  isEmptySet,
  namesWithin,
  type Survey,
  type SurveyedZone,
} from '../../config/corefile/survey.js';
import type { CacheConfig, ForwardConfig, KubernetesConfig, NameSet, ZoneConfig } from '../../config/model.js';
import { isWithinAny, type Name, REVERSE_ZONES, zonesWithin } from '../../wire/name.js';
import { isAllRecords, namesClusterDns, zoneFor } from '../cluster-dns.js';

// Our own zones are the two shortcuts. This file gives them the Corefile's settings, and puts zones in front of them
// for the names that CoreDNS must answer. The agent and the resolver use it alike.

interface Follower {
  readonly survey: Survey;
  readonly toCoreDns: ForwardConfig;
  /** The operator has chosen where this zone's names go. */
  isOwn(zone: ZoneConfig): boolean;
  /** All the names of this zone go to cluster DNS already. */
  isRelayed(zone: ZoneConfig): boolean;
  /** Lays the operator's own values over the Corefile's. */
  adjust(settings: ZoneConfig): ZoneConfig;
}

/** CoreDNS's cache caps the TTL of cluster records too. */
export function cappedRecords({ kubernetes, cache }: ZoneConfig): KubernetesConfig | undefined {
  if (!kubernetes || !cache) return kubernetes;
  const ttl = Math.min(kubernetes.ttl, cache.success.maxTtl);
  return {
    ...kubernetes,
    ttl,
    uniformTtl: true,
    ...(cache.denial.maxTtl < ttl && { denialTtl: cache.denial.maxTtl }),
  };
}

function cappedCache({ cache, inherits = [], forwards }: ZoneConfig, theirs: ZoneConfig): CacheConfig | undefined {
  // CoreDNS leaves cluster names uncached because they are in its memory. Ours are kept fresh by pushes.
  const domains = theirs.kubernetes?.zones.filter((zone) => !isWithinAny(zone, REVERSE_ZONES)) ?? [];
  const limitsOf = (kind: 'success' | 'denial', ours: CacheConfig): CacheConfig[typeof kind] => {
    if (!theirs.cache || !inherits.includes(kind)) return ours[kind];
    const { maxTtl, except } = theirs.cache[kind];
    return { ...ours[kind], maxTtl, except: except.filter((zone) => !isWithinAny(zone, domains)) };
  };
  // Cluster DNS has evened out the TTLs of its own answers already.
  const uniformTtl = Boolean(theirs.cache && inherits.includes('success') && !forwards.some(namesClusterDns));
  return (
    cache && {
      ...cache,
      uniformTtl: cache.uniformTtl || uniformTtl,
      success: limitsOf('success', cache),
      denial: limitsOf('denial', cache),
    }
  );
}

function withSettings(zone: ZoneConfig, theirs: ZoneConfig, isOwn: boolean): ZoneConfig {
  const watched = {
    ...zone,
    acl: theirs.acl && zone.acl ? [...zone.acl, ...theirs.acl] : (theirs.acl ?? zone.acl),
    log: zone.log.length > 0 ? zone.log : theirs.log,
    kubernetes: zone.kubernetes && zone.inherits?.includes('records') ? theirs.kubernetes : zone.kubernetes,
  };
  if (isOwn) return watched;
  return {
    ...watched,
    isFollowed: !zone.hosts && !zone.agentHosts,
    cache: cappedCache(zone, theirs),
    rotate: zone.inherits?.includes('rotate') ? theirs.rotate : zone.rotate,
    maxUdpSize: zone.maxUdpSize ?? theirs.maxUdpSize,
  };
}

function unionWithin(sets: readonly NameSet[], zone: Name): Required<NameSet> {
  const parts = sets.map((set) => namesWithin(set, zone));
  return {
    names: [...new Set(parts.flatMap(({ names }) => names))],
    zones: [...new Set(parts.flatMap(({ zones }) => zones))],
    matches: parts.flatMap(({ matches }) => matches),
  };
}

/** Returns the zones that take this one's place, in the order in which they are tried. */
function split(zone: ZoneConfig, block: SurveyedZone, claims: readonly Claim[], follower: Follower): ZoneConfig[] {
  const { name, kubernetes } = zone;
  const setsOf = (isBehind: boolean): NameSet[] =>
    claims.flatMap(({ names, isBehindRecords = false }) => (isBehindRecords === isBehind ? [names] : []));
  // A zone without an engine leaves the cluster's records to cluster DNS.
  const records = { zones: zonesWithin(block.settings.kubernetes?.zones ?? [], block.name) };
  const parts = kubernetes
    ? [
        { sets: setsOf(false), kubernetes: undefined },
        { sets: isAllRecords(zone) ? [] : setsOf(true), kubernetes },
      ]
    : [{ sets: [...claims.map(({ names }) => names), records], kubernetes }];
  const { file, digest } = follower.survey;
  const zones: ZoneConfig[] = [];
  for (const part of parts) {
    const names = unionWithin(part.sets, name);
    if (isEmptySet(names)) continue;
    const only = { ...names, file, digest };
    // A probe for loops asks for a random name, which only a set of every name leads back here.
    const detectLoops = zone.detectLoops && names.zones.includes('.');
    zones.push({ ...zone, only, kubernetes: part.kubernetes, detectLoops, forwards: [follower.toCoreDns] });
    if (names.zones.includes(name)) return zones;
  }
  return [...zones, zone];
}

/** One listener's zones, with one more for each zone of the Corefile, because each block has settings of its own. */
export async function withShortcuts(zones: readonly ZoneConfig[], follower: Follower): Promise<ZoneConfig[]> {
  const blocks = follower.survey.zones;
  const names = new Set([...zones, ...blocks].map(({ name }) => name));
  const followed = await mapInSlices(names, (name) => {
    const [ours, block] = [zoneFor(zones, name), zoneFor(blocks, name)];
    if (!ours || !block) return [];
    const isWritten = ours.name === name;
    if (ours.forwards.length === 0) return isWritten ? [ours] : [];
    const isOwn = follower.isOwn(ours);
    const named = { ...ours, name, detectLoops: ours.detectLoops && isWritten };
    const zone = withSettings(named, follower.adjust(block.settings), isOwn);
    if (isOwn ? ours.name !== '.' : isWritten && follower.isRelayed(ours)) return [zone];
    // The root zone is only a default, so its own servers win over the root block but not over the Corefile's zones.
    const claims = isOwn && block.name === '.' ? block.claims.filter((claim) => !coversAll(claim)) : block.claims;
    return split(zone, block, claims, follower);
  });
  return followed.flat();
}
