import type { Endpoint } from '../base/address.js';
import type { Survey } from '../config/corefile/survey.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import { type Filter, failsClosed, gatedNamespaces, listFilesOf } from '../config/filters.js';
import type { ZoneConfig } from '../config/model.js';
import { searchListOf } from '../config/resolv-conf.js';
import type { Facts } from '../stages/descriptor.js';
import type { FilterSpec } from '../stages/filter/filter.js';
import { readLists } from '../stages/filter/lists.js';
import { isWithinAny, REVERSE_ZONES } from '../wire/name.js';
import type { Guard } from './plan.js';
import type { Settings } from './settings.js';

interface Served {
  readonly zones: readonly ZoneConfig[];
  readonly survey: Survey | undefined;
  readonly listeners: readonly Endpoint[];
}

interface PlannedFilters {
  readonly spec: FilterSpec | undefined;
  readonly faults: readonly string[];
  readonly notices: readonly string[];
}

/** Without pod names every pod would wait. Such a configuration is refused, and the node fails open. */
export function guardOf(filters: readonly Filter[], { host, cniCache }: Settings): Guard | undefined {
  const gated = cniCache === undefined ? [] : gatedNamespaces(filters);
  const prefersResolver = filters.some((filter) => failsClosed(filter) && !filter.namespaces);
  return host && (gated.length > 0 || prefersResolver) ? { gated, prefersResolver } : undefined;
}

export async function planFilters(
  all: readonly Filter[],
  { zones, survey, listeners }: Served,
  settings: Settings,
  { files }: Facts,
): Promise<PlannedFilters> {
  const isResolver = settings.role === 'resolver';
  const wanted = all.filter(({ namespaces }) => !(isResolver && namespaces));
  if (wanted.length === 0) return { spec: undefined, faults: [], notices: [] };
  const lists = await readLists(listFilesOf(wanted), files);
  const missing = lists.filter(({ content }) => !content);
  const nameless = wanted.filter(({ namespaces }) => namespaces && settings.cniCache === undefined);
  const lacksNames = ({ name }: Filter): string =>
    `the filter ${name} is for namespaces, but pods have no names here. Fix: give --cni-cache, or the chart's agent.cniCache`;
  // A second domain of the Corefile has the same Services under other names.
  const domains = [...zones, ...(survey?.zones.map((zone) => zone.settings) ?? [])]
    .flatMap(({ kubernetes }) => kubernetes?.zones ?? [])
    .filter((zone) => zone !== '.' && !isWithinAny(zone, REVERSE_ZONES));
  const search = wanted.some(({ allow }) => allow) ? searchListOf(files.lastingSnapshot(settings.resolvConf).text) : [];
  return {
    spec: {
      // Only the resolver's substitute is served with a list missing. A part of `allow` would deny what is needed.
      filters: wanted
        .filter((filter) => !nameless.includes(filter))
        .map((filter) =>
          missing.some(({ path }) => filter.allow?.files.includes(path)) ? { ...filter, allow: undefined } : filter,
        ),
      lists,
      clusterDomains: [...new Set([settings.clusterDomain, ...domains])],
      nodeSearch: search.filter((domain) => domain !== '.'),
      listeners: listeners.map(({ address }) => address),
      keepsAliases: isResolver,
    },
    faults: [
      ...missing.flatMap(({ fault }) => (fault ? formatDiagnostic(fault) : [])),
      ...nameless.filter(({ action }) => action === 'Enforce').map(lacksNames),
    ],
    notices: [
      ...lists.flatMap(({ content, fault }) =>
        content && fault ? `${formatDiagnostic(fault)}. Its last good content keeps serving` : [],
      ),
      ...nameless.filter(({ action }) => action === 'Audit').map(lacksNames),
    ],
  };
}
