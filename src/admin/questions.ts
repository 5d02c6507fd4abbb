import { formatEndpoint } from '../base/address.js';
import type { Server, ZoneConfig } from '../config/model.js';
import { goesElsewhere } from '../plan/follow/agent-zones.js';
import type { Plan } from '../plan/plan.js';
import type { Settings } from '../plan/settings.js';
import { recentQuestions } from '../stages/cache/recent.js';
import type { CacheStore } from '../stages/cache/store.js';
import type { Name } from '../wire/name.js';
import { addressType } from '../wire/records.js';

/** What an agent can tell `compare`. */
export interface KnownQuestions {
  readonly cached: readonly { name: Name; type: number }[];
  /** The pods' zones that do not go where they would without the agent's own file. */
  readonly zones: readonly Name[];
  readonly hosts: readonly { name: Name; type: number }[];
  /** The address at which the node reaches the DNS that pods had before, even if the agent holds its usual one. */
  readonly kubeDns: string | undefined;
  /** The files that the agent follows, and takes its records from. */
  readonly corefile: string | undefined;
  readonly records: string | undefined;
}

const MAX_OF_EACH = 2000;

const ownZonesOf = (zones: readonly ZoneConfig[]): Name[] => [
  ...new Set(zones.filter((zone) => !zone.only && goesElsewhere(zone)).map(({ name }) => name)),
];

export async function knownQuestions(
  plan: Plan | undefined,
  { store, clusterDns }: { store: CacheStore; clusterDns: readonly Server[] | undefined },
  { records }: Settings,
  limit: number,
): Promise<KnownQuestions> {
  const cached = [];
  for await (const { name, type } of recentQuestions(store)) {
    if (cached.length >= Math.min(limit, MAX_OF_EACH)) break;
    cached.push({ name, type });
  }
  const zones = plan?.listeners.find(({ role }) => role === 'cluster')?.zones.map(({ config }) => config) ?? [];
  const entries = [...new Set(zones.map(({ hosts }) => hosts?.entries ?? []))].flat().slice(0, MAX_OF_EACH);
  const members: readonly Server[] = clusterDns ?? plan?.clusterDns?.servers ?? [];
  const kubeDns = members.find(({ spare }) => spare === 'kube-dns') ?? members.at(0);
  return {
    cached,
    zones: ownZonesOf(zones),
    hosts: entries.map(({ name, address }) => ({ name, type: addressType(address) })),
    kubeDns: kubeDns && formatEndpoint(kubeDns),
    corefile: plan?.survey?.file,
    records,
  };
}
