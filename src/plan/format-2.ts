import { dataDigest } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import { defaultCache } from '../config/defaults.js';
import type { ZoneConfig } from '../config/model.js';
import type { FileSpec } from '../stages/file/descriptor.js';
import { stageNamed } from '../stages/order.js';
import type { ListenerPlan, StagePlan, ZonePlan } from './plan.js';
import { essentialsOf } from './zones.js';

// Format 2 of the saved cache names a zone by the `cacheId` that release 2e7568b gave it. This file works that out from
// today's plan, and only when such a file is opened. Never change what it produces.

/** That release's shipped files kept outside denials for 30 s, and any other file kept them for an hour. */
const FORMER_DENIAL_CAPS = [30, 3600];

function formerCache({ cache, inherits = [] }: ZoneConfig, denialCap: number | undefined): object | undefined {
  if (!cache || denialCap === undefined || !inherits.includes('success')) return cache;
  const isShippedClusterZone = denialCap === 30 && !inherits.includes('denial');
  const { success, denial } = defaultCache(isShippedClusterZone ? 30 : 3600, denialCap);
  return { ...cache, success, denial: inherits.includes('denial') ? denial : cache.denial, uniformTtl: false };
}

/** Each template and each zone file was a stage of its own. */
function formerStages({ config, stages }: ZonePlan, denialCap: number | undefined): StagePlan[] {
  return stages.flatMap(({ name, spec }) => {
    if (name === 'cache') return { name, spec: formerCache(config, denialCap) ?? spec };
    if (name === 'template') return config.templates.map((template) => ({ name, spec: template }));
    if (name !== 'file') return { name, spec };
    const { files, snapshots } = spec as FileSpec;
    return files.map((file) => ({ name, spec: { ...file, file: snapshots.find(({ path }) => path === file.path) } }));
  });
}

const digestOf = ({ listener, name, only }: ZoneConfig, stages: readonly StagePlan[]): string =>
  dataDigest([listener, name, only, stages.map(essentialsOf)]);

function idsUnder(listeners: readonly ListenerPlan[], denialCap: number | undefined): (zone: ZonePlan) => string {
  const listenerDigestOf = memoize(({ zones }: ListenerPlan) =>
    dataDigest(zones.map((zone) => digestOf(zone.config, formerStages(zone, denialCap))).sort()),
  );
  return (zone) => {
    const from = <T extends StagePlan>(stages: readonly T[]): T[] =>
      stages.slice(Math.max(stages.map(({ name }) => name).indexOf('cache'), 0));
    const followsAliases = from(zone.stages).some(({ name, spec }) => stageNamed(name).followsAliases?.(spec));
    const servedOn = followsAliases ? listeners.filter(({ zones }) => zones.includes(zone)) : [];
    return dataDigest([digestOf(zone.config, from(formerStages(zone, denialCap))), servedOn.map(listenerDigestOf)]);
  };
}

/** Returns the function that lists the ids that a zone may have had. */
export function format2Ids(listeners: readonly ListenerPlan[]): (zone: ZonePlan) => string[] {
  const [present, ...formers] = [undefined, ...FORMER_DENIAL_CAPS].map((cap) => idsUnder(listeners, cap));
  return (zone) => {
    const { inherits, cache } = zone.config;
    const hasNewCaps = inherits?.includes('success') && cache && cache.denial.maxTtl !== 3600;
    return [present, ...(hasNewCaps ? formers : [])].map((idOf) => idOf(zone));
  };
}
