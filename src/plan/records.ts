import { join } from 'node:path';
import { dataDigest } from '../base/digest.js';
import { recordsFile } from '../base/state-files.js';
import { format1RecordFiles } from '../cluster/format-1.js';
import type { Kind } from '../cluster/objects.js';
import type { RecordSourceSpec } from '../cluster/open.js';
import { UNFILTERED } from '../cluster/slim.js';
import { defaultKubernetes } from '../config/defaults.js';
import type { ApiAccess, Config, KubernetesConfig, ZoneConfig } from '../config/model.js';
import type { Facts, PlanContext } from '../stages/descriptor.js';
import { isWithin } from '../wire/name.js';
import { namesClusterDns } from './cluster-dns.js';
import type { Settings } from './settings.js';

const EMBEDDED_TTL = 30;

/** The record engine takes the place of cluster DNS. What it does not hold goes where the resolver would send it. */
export function embedEngine(zone: ZoneConfig, { clusterDomain }: Settings): ZoneConfig {
  if (!zone.forwards.some(namesClusterDns)) return zone;
  return {
    ...zone,
    inherits: zone.kubernetes ? zone.inherits : [...(zone.inherits ?? []), 'records'],
    kubernetes: zone.kubernetes ?? defaultKubernetes(clusterDomain, 'insecure', EMBEDDED_TTL),
    detectLoops: zone.detectLoops && !isWithin(zone.name, clusterDomain),
    forwards: zone.forwards.map((forward) =>
      namesClusterDns(forward) ? { ...forward, to: [{ kind: 'node' }], transport: 'udp' } : forward,
    ),
  };
}

const accessOf = ({ api }: KubernetesConfig, settings: Settings): ApiAccess =>
  settings.api.kubeconfig ? settings.api : api;

/** Each way of reaching an API server that a plan for this configuration could use. */
export function apiAccessesOf({ zones }: Config, settings: Settings): ApiAccess[] {
  if (settings.records !== undefined) return [];
  const named = zones.flatMap(({ kubernetes }) => (kubernetes ? [accessOf(kubernetes, settings)] : []));
  return settings.embedded ? [settings.api, ...named] : named;
}

/** A source of nothing but Pods, by which `acl` tells a pod from an agent. */
export function planPods({ records, api, stateDir }: Settings, facts: Facts): RecordSourceSpec {
  if (records !== undefined) return { kind: 'file', path: records, filter: UNFILTERED };
  const savePath = join(stateDir, recordsFile(dataDigest([facts.apiServer(api), ['Pod'], UNFILTERED])));
  return { kind: 'api', access: api, kinds: ['Pod'], filter: UNFILTERED, savePath, formerPaths: [] };
}

/** Returns the function that gives a zone's source of records: the file, if there is one, or else its API server. */
export function planRecords(zones: readonly ZoneConfig[], settings: Settings, facts: Facts): PlanContext['recordsOf'] {
  const { records, stateDir } = settings;
  const clusterOf = (config: KubernetesConfig): string => facts.apiServer(accessOf(config, settings));
  // Release 2468990 could save two clusters under one name. Nobody can tell whose records such a file holds.
  const formerUsers = new Map<string, Set<string>>();
  for (const { kubernetes } of records === undefined ? zones : []) {
    if (!kubernetes) continue;
    for (const name of format1RecordFiles(kubernetes))
      formerUsers.set(name, (formerUsers.get(name) ?? new Set<string>()).add(clusterOf(kubernetes)));
  }

  return (config) => {
    const { labels, namespaceLabels, endpointPodNames, externalAddresses } = config;
    const filter = { labels, namespaceLabels, endpointPodNames, ...(externalAddresses && { externalAddresses }) };
    if (records !== undefined) return { kind: 'file', path: records, filter };
    const kinds: Kind[] = ['Namespace', 'Service'];
    if (config.endpoints) kinds.push('EndpointSlice');
    if (config.pods === 'verified') kinds.push('Pod');
    const name = recordsFile(dataDigest([clusterOf(config), kinds, filter]));
    const formerNames = format1RecordFiles(config).filter((former) => formerUsers.get(former)?.size === 1);
    return {
      kind: 'api',
      access: accessOf(config, settings),
      kinds,
      filter,
      savePath: join(stateDir, name),
      formerPaths: formerNames.map((former) => join(stateDir, former)).sort(),
    };
  };
}
