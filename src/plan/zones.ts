import { dataDigest, dataDigestSteps } from '../base/digest.js';
import { memoize, memoizeSteps } from '../base/memoize.js';
import { mapSteps, type Steps } from '../base/slices.js';
import type { ZoneConfig } from '../config/model.js';
import { cache } from '../stages/cache/descriptor.js';
import type { AnyStage, PlanContext } from '../stages/descriptor.js';
import { STAGES, stageNamed } from '../stages/order.js';
import { isWithin } from '../wire/name.js';
import { zoneFor } from './cluster-dns.js';
import type { ListenerConfig } from './listeners.js';
import type { PublicationPlan, StagePlan, ZonePlan } from './plan.js';

interface PlannedStage extends StagePlan {
  readonly descriptor: AnyStage;
}

function planStages(zone: ZoneConfig, context: PlanContext): PlannedStage[] {
  return STAGES.flatMap((descriptor) =>
    descriptor.plan(zone, context).map((spec) => ({ descriptor, name: descriptor.name, spec })),
  );
}

/** Every field counts unless it is named as tuning, so a forgotten field costs a cold cache and never a wrong answer. */
function digestOf(zone: ZoneConfig, stages: readonly PlannedStage[]): Steps<string> {
  const specs = stages.map(({ descriptor: { name, tuning }, spec }) => [
    name,
    Object.fromEntries(Object.entries(spec).filter(([field]) => !tuning?.includes(field))),
  ]);
  return dataDigestSteps([zone.listener, zone.name, zone.only, specs]);
}

/** Returns each listener's zones. A zone on several listeners has one plan, and so one cache. */
export function* planZones(listeners: readonly ListenerConfig[], context: PlanContext): Steps<ZonePlan[][]> {
  const stagesOf = memoize((zone: ZoneConfig) => planStages(zone, context));
  const listenerDigestOf = memoizeSteps(function* ({ zones }: ListenerConfig) {
    return dataDigest((yield* mapSteps(zones, (zone) => digestOf(zone, stagesOf(zone)))).sort());
  });
  const planOf = memoizeSteps(function* (zone: ZoneConfig): Steps<ZonePlan> {
    const stages = stagesOf(zone);
    const servedOn = listeners.filter(({ zones }) => zones.includes(zone));
    const cached = stages.slice(
      Math.max(
        stages.findIndex(({ descriptor }) => descriptor === cache),
        0,
      ),
    );
    const followsAliases = cached.some(({ descriptor, spec }) => descriptor.followsAliases?.(spec));
    const surroundings = followsAliases ? yield* mapSteps(servedOn, listenerDigestOf) : [];
    return {
      config: zone,
      stages: stages.map(({ name, spec }) => ({ name, spec })),
      cacheId: dataDigest([yield* digestOf(zone, cached), surroundings]),
      destinations: zone.forwards.flatMap(({ to }) => to.map(context.destinationOf)),
      firstEndpoint: servedOn[0].endpoint,
    };
  });
  return yield* mapSteps(listeners, ({ zones }) => mapSteps(zones, planOf));
}

/** An agent may deny a name in a published domain only if nothing but the cluster's records could answer it. */
export function* planPublications(zones: readonly ZonePlan[], context: PlanContext): Steps<PublicationPlan[]> {
  const configs = zones.map(({ config }) => config);
  const publications: PublicationPlan[] = [];
  for (const { config, stages } of zones) {
    const { kubernetes } = config;
    if (!kubernetes) continue;
    for (const domain of kubernetes.zones.filter((zone) => zoneFor(configs, zone) === config)) {
      const rivals = yield* mapSteps(stages, ({ name, spec }) => stageNamed(name).mayAnswerIn(spec, domain));
      const hasRival = rivals.includes(true) || configs.some(({ name }) => name !== domain && isWithin(name, domain));
      const policy = { deniable: !hasRival, ttl: kubernetes.ttl };
      publications.push({ domain, records: context.recordsOf(kubernetes), policy });
    }
  }
  return publications;
}
