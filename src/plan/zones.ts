import { dataDigest, digestInSlices } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import { mapInSlices } from '../base/slices.js';
import { exposedRecords } from '../cluster/open.js';
import { isEmptySet, namesWithin } from '../config/corefile/survey.js';
import type { ZoneConfig } from '../config/model.js';
import { cache } from '../stages/cache/descriptor.js';
import type { PlanContext } from '../stages/descriptor.js';
import { STAGES, stageNamed } from '../stages/order.js';
import { isWithin, type Name } from '../wire/name.js';
import { zoneFor } from './cluster-dns.js';
import type { ListenerConfig } from './listeners.js';
import type { PublicationPlan, StagePlan, ZonePlan } from './plan.js';

function planStages(zone: ZoneConfig, context: PlanContext): StagePlan[] {
  return STAGES.flatMap((descriptor) =>
    descriptor.plan(zone, context).map((spec) => ({ name: descriptor.name, spec })),
  );
}

/** Every field counts unless it is named as tuning, so a forgotten field costs a cold cache and never a wrong answer. */
export function essentialsOf({ name, spec }: StagePlan): [string, object] {
  const { tuning } = stageNamed(name);
  return [name, Object.fromEntries(Object.entries(spec).filter(([field]) => !tuning?.includes(field)))];
}

function digestOf(zone: ZoneConfig, stages: readonly StagePlan[]): Promise<string> {
  return digestInSlices([zone.listener, zone.name, zone.only, stages.map(essentialsOf)]);
}

/** Returns the function that gives a zone's `cacheId`. */
function cacheIds(
  listeners: readonly ListenerConfig[],
  stagesOf: (zone: ZoneConfig) => StagePlan[],
): (zone: ZoneConfig) => Promise<string> {
  const listenerDigestOf = memoize(async ({ zones }: ListenerConfig) =>
    dataDigest((await mapInSlices(zones, (zone) => digestOf(zone, stagesOf(zone)))).sort()),
  );
  return async (zone) => {
    const stages = stagesOf(zone);
    const first = stages.findIndex(({ name }) => name === cache.name);
    const cached = stages.slice(Math.max(first, 0));
    const followsAliases = cached.some(({ name, spec }) => stageNamed(name).followsAliases?.(spec));
    const servedOn = followsAliases ? listeners.filter(({ zones }) => zones.includes(zone)) : [];
    return dataDigest([await digestOf(zone, cached), await mapInSlices(servedOn, listenerDigestOf)]);
  };
}

/** Returns each listener's zones. A zone on several listeners has one plan, and so one cache. */
export async function planZones(listeners: readonly ListenerConfig[], context: PlanContext): Promise<ZonePlan[][]> {
  const stagesOf = memoize((zone: ZoneConfig) => planStages(zone, context));
  const cacheIdOf = cacheIds(listeners, stagesOf);
  const planOf = memoize(async (zone: ZoneConfig): Promise<ZonePlan> => {
    const [{ endpoint }] = listeners.filter(({ zones }) => zones.includes(zone));
    return {
      config: zone,
      stages: stagesOf(zone),
      cacheId: await cacheIdOf(zone),
      destinations: zone.forwards.flatMap(({ to }) => to.map(context.destinationOf)),
      firstEndpoint: endpoint,
    };
  });
  return mapInSlices(listeners, ({ zones }) => mapInSlices(zones, planOf));
}

/** An agent may deny a name in a published domain only if nothing but the cluster's records could answer it. */
export async function planPublications(zones: readonly ZonePlan[], context: PlanContext): Promise<PublicationPlan[]> {
  const configs = zones.map(({ config }) => config);
  const publications = new Map<Name, PublicationPlan>();
  for (const { config, stages } of zones) {
    const { kubernetes } = config;
    if (!kubernetes) continue;
    for (const domain of kubernetes.zones.filter((zone) => zoneFor(configs, zone)?.name === config.name)) {
      const rivals = await mapInSlices(stages, ({ name, spec }) => stageNamed(name).mayAnswerIn(spec, domain));
      const isRival = ({ name, only, kubernetes: records }: ZoneConfig): boolean =>
        name === config.name
          ? !records && only !== undefined && !isEmptySet(namesWithin(only, domain))
          : name !== domain && isWithin(name, domain);
      const deniable = !rivals.includes(true) && !configs.some(isRival);
      const policy = { deniable, ttl: Math.min(kubernetes.ttl, kubernetes.denialTtl ?? kubernetes.ttl) };
      publications.set(domain, { domain, records: exposedRecords(context.recordsOf(kubernetes), kubernetes), policy });
    }
  }
  return [...publications.values()];
}
