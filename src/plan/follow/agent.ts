import { dataDigest } from '../../base/digest.js';
import { memoize } from '../../base/memoize.js';
import { mapInSlices } from '../../base/slices.js';
import {
  isEmptySet,
  namesWithin,
  type Objection,
  type Survey,
  type SurveyedZone,
  withClaims,
} from '../../config/corefile/survey.js';
import { defaultForward } from '../../config/defaults.js';
import { namesNetworks, type ZoneConfig } from '../../config/model.js';
import type { PlanContext } from '../../stages/descriptor.js';
import { under } from '../../wire/name.js';
import { forwardFor } from '../cluster-dns.js';
import type { ListenerConfig } from '../listeners.js';
import type { Settings } from '../settings.js';
import { goesElsewhere } from './agent-zones.js';
import { cappedRecords, withShortcuts } from './shortcuts.js';

/** CoreDNS applies an `acl` once more to the names that it gets, and then to our address in place of the pod's. */
export function aclObjections({ zones }: Survey, getsEveryName: boolean): Objection[] {
  const guardedBy = memoize(({ acl = [] }: ZoneConfig) => {
    const lists = new Set(acl.filter((rule) => namesNetworks([rule])).map((rule) => rule.zones));
    return [...new Set([...lists].flat())];
  });
  return zones.flatMap(({ name, settings, claims, places }) => {
    const sets = [...claims.map(({ names }) => namesWithin(names, name)), { zones: getsEveryName ? [name] : [] }];
    const isAsked = (zone: string): boolean => sets.some((set) => !isEmptySet(namesWithin(set, zone)));
    if (!guardedBy(settings).some(isAsked)) return [];
    const remark = 'CoreDNS applies it to the address of neardns too, so its networks must let that address pass';
    return [{ directive: 'acl', message: `${places.acl}: acl: ${remark}` }];
  });
}

/** Verifying pods on every node would take a watch of all the cluster's Pods from each. */
function withoutPodWatch(zone: SurveyedZone): SurveyedZone {
  const { kubernetes } = zone.settings;
  if (kubernetes?.pods !== 'verified') return zone;
  const names = { zones: kubernetes.zones.map((domain) => under(domain, 'pod')) };
  const settings = { ...zone.settings, kubernetes: { ...kubernetes, pods: 'disabled' as const } };
  const reason = `${zone.places.kubernetes}: kubernetes: an agent does not watch Pods`;
  return withClaims([{ ...zone, settings }], [{ names, reason }])[0];
}

export function surveyForAgent(survey: Survey, { embedded, records }: Settings): Survey {
  return embedded && records === undefined ? { ...survey, zones: survey.zones.map(withoutPodWatch) } : survey;
}

/** Only the pods' listeners follow the Corefile. */
export async function followAsAgent(
  listeners: readonly ListenerConfig[],
  survey: Survey | undefined,
  { clusterDns, goesToClusterDns }: PlanContext,
): Promise<readonly ListenerConfig[]> {
  if (!clusterDns || !survey) return listeners;
  const isRelayed = (zone: ZoneConfig): boolean => !zone.kubernetes && zone.forwards.every(goesToClusterDns);
  const follow = (zones: readonly ZoneConfig[]): Promise<ZoneConfig[]> => {
    const forward = forwardFor(zones, clusterDns.domain);
    const toCluster = forward && goesToClusterDns(forward) ? forward : defaultForward([{ kind: 'cluster' }]);
    return withShortcuts(zones, {
      survey,
      // CoreDNS asks a stub server over the transport that it was asked over, and some servers lack TCP.
      toCoreDns: { ...toCluster, from: '.', except: [], transport: 'udp' },
      isOwn: (zone) => !zone.kubernetes && !isRelayed(zone) && goesElsewhere(zone),
      isRelayed,
      adjust: (settings) => ({ ...settings, kubernetes: cappedRecords(settings) }),
    });
  };
  // Listeners with the same zones must go on sharing them, because each zone has one cache.
  const followed = new Map<string, ZoneConfig[]>();
  return mapInSlices(listeners, async (listener) => {
    if (listener.role !== 'cluster') return listener;
    const key = dataDigest(listener.zones.map((zone) => [zone.name, zone.listener]));
    const zones = followed.get(key) ?? (await follow(listener.zones));
    followed.set(key, zones);
    return { ...listener, zones };
  });
}
