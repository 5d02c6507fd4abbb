import { type Endpoint, formatEndpoint } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { mapInSlices } from '../base/slices.js';
import type { Files } from '../config/files.js';
import type { Config, ForwardConfig, Target, ZoneConfig } from '../config/model.js';
import type { SourceItem } from '../config/sources.js';
import type { ClusterDns, Destination } from '../destinations/destinations.js';
import { isOwn } from '../destinations/server-discovery.js';
import type { Facts, PlanContext } from '../stages/descriptor.js';
import type { ClusterDnsUse } from '../upstream/forwarders.js';
import {
  clusterDestination,
  clusterDnsFaults,
  findClusterDns,
  goesToClusterDns,
  namesClusterDns,
} from './cluster-dns.js';
import { planFallback } from './fallback.js';
import { guardOf, planFilters } from './filters.js';
import { followAsAgent } from './follow/agent.js';
import { followAsResolver, surveyAsAgent, unaccepted } from './follow/follow.js';
import { assignListeners, planHttp } from './listeners.js';
import type { Plan } from './plan.js';
import { embedEngine, planPods, planRecords } from './records.js';
import type { Settings } from './settings.js';
import { planPublications, planZones } from './zones.js';

interface Surroundings {
  readonly settings: Settings;
  readonly listeners: readonly Endpoint[];
  readonly clusterDns: ClusterDns | undefined;
  readonly facts: Facts;
}

function destinationOf(target: Target, { settings, listeners, clusterDns, facts }: Surroundings): Destination {
  if (target.kind === 'cluster') {
    if (settings.role === 'resolver') return { kind: 'fixed', servers: settings.follow.kubeDns };
    const domain = clusterDns?.domain ?? settings.clusterDomain;
    return clusterDestination({ domain, servers: settings.clusterDns }, listeners, settings);
  }
  if (target.kind === 'server') {
    const { address, port, tls } = target;
    const servers = [{ address, port, ...(tls && { tls }) }];
    const isClusterDns = clusterDns && dataDigest(servers) === dataDigest(clusterDns.servers);
    return isClusterDns ? clusterDns.destination : { kind: 'fixed', servers };
  }
  if (target.kind === 'node' && settings.upstreams)
    return {
      kind: 'fixed',
      servers: settings.upstreams.filter((server) => !isOwn(server, listeners, facts.addresses)),
    };
  return { kind: 'resolvConf', path: target.kind === 'node' ? settings.resolvConf : target.path, listeners };
}

function unusedSettings(zones: readonly ZoneConfig[], listeners: readonly Endpoint[], settings: Settings): string[] {
  const notices: string[] = [];
  const served = listeners.map(formatEndpoint);
  const unused = [...settings.listen.node, ...settings.listen.cluster]
    .map(formatEndpoint)
    .filter((key) => !served.includes(key));
  if (settings.listenGiven && unused.length > 0)
    notices.push(`not listening on ${unused.join(', ')}: the Corefile's bind and ports decide`);
  if ((settings.records ?? settings.embedded) && !zones.some(({ kubernetes }) => kubernetes))
    notices.push('no zone uses the record engine, so the source of cluster records has no effect');
  return notices;
}

/** A query that the agent sends twice reaches CoreDNS twice, so the resolver adds no send of its own. */
const CLUSTER_DNS_SENDS = { agent: 2, resolver: 1 };

function clusterDnsUseOf(forward: ForwardConfig, { settings, clusterDns }: Surroundings): ClusterDnsUse | undefined {
  const use = { sends: CLUSTER_DNS_SENDS[settings.role], domain: clusterDns?.domain ?? settings.clusterDomain };
  const { corefile, kubeDns } = settings.follow;
  const coreDns: Destination | undefined =
    corefile !== undefined && kubeDns.length > 0 ? { kind: 'fixed', servers: kubeDns } : undefined;
  const lastResort = clusterDns?.destination ?? coreDns;
  // A zone with servers of its own never goes anywhere else.
  if (forward.to.every(({ kind }) => kind === 'node')) return lastResort && { ...use, lastResort };
  const isDirect = namesClusterDns(forward) || goesToClusterDns(forward, clusterDns, settings);
  return isDirect ? { ...use, lastResort: undefined } : undefined;
}

/** One file may hold both a certificate and its key, and a key must never be copied. */
function certificatesOf(zones: readonly ZoneConfig[], files: Files): SourceItem[] {
  const paths = zones.flatMap(({ forwards }) => forwards.flatMap(({ tls }) => [tls.ca ?? [], tls.cert ?? []].flat()));
  return [...new Set(paths)]
    .map((path) => files.snapshot(path))
    .flatMap(({ path, text, fault }): SourceItem[] =>
      fault || text.includes('PRIVATE KEY') ? [] : [['file', path, text]],
    );
}

/**
 * Decides everything about serving a configuration. It reads only through `facts`, and the same arguments give the
 * same plan. It throws only if the zones cannot be assigned to addresses; other obstacles are the plan's `faults`.
 */
export async function compile(config: Config, settings: Settings, facts: Facts): Promise<Plan> {
  const isResolver = settings.role === 'resolver';
  const resolver = isResolver ? await followAsResolver(config.zones, settings, facts) : undefined;
  const zones = resolver?.zones ?? config.zones.map((zone) => (settings.embedded ? embedEngine(zone, settings) : zone));
  for (const { hosts } of zones) if (hosts?.file !== undefined) await facts.files.readAhead(hosts.file, hosts.reload);
  const listeners = await assignListeners(zones, settings, facts);
  const endpoints = listeners.map(({ endpoint }) => endpoint);
  const forPods = listeners.find(({ role }) => role === 'cluster') ?? listeners.at(0);
  const found = findClusterDns(forPods?.zones ?? [], settings);
  const clusterDns = found && { ...found, destination: clusterDestination(found, endpoints, settings) };
  const surroundings = { settings, listeners: endpoints, clusterDns, facts };
  const context: PlanContext = {
    facts,
    clusterDns,
    resolvConf: settings.resolvConf,
    upstreamTimeoutMs: settings.upstreamTimeoutMs,
    destinationOf: (target) => destinationOf(target, surroundings),
    goesToClusterDns: (forward) => goesToClusterDns(forward, clusterDns, settings),
    clusterDnsUseOf: (forward) => clusterDnsUseOf(forward, surroundings),
    recordsOf: planRecords(zones, settings, facts),
    pods: planPods(settings, facts),
  };
  const followed = resolver ?? (await surveyAsAgent(settings, facts, clusterDns));
  const zonePlans = await planZones(await followAsAgent(listeners, followed.survey, context), context);
  const isOwnAddress = (server: Endpoint): boolean => isOwn(server, endpoints, facts.addresses);
  const served = listeners.flatMap((listener) => listener.zones.filter(({ only }) => !only));
  const wanted = resolver?.filters ?? ((config.mode === 'Required' && config.filters) || []);
  const filters = await planFilters(wanted, { zones, survey: followed.survey, listeners: endpoints }, settings, facts);
  const faults = [
    ...followed.faults,
    ...(settings.follow.substitute ? [] : filters.faults),
    ...(listeners.length === 0 ? ['there is no address to listen on'] : []),
    ...clusterDnsFaults(served, isOwnAddress, settings),
  ];
  return {
    config,
    clusterDns,
    listeners: await mapInSlices(listeners.entries(), async ([index, listener]) => ({
      ...listener,
      zones: zonePlans[index],
      fallback: settings.host && (await planFallback(listener, settings, context)),
      publications: isResolver ? await planPublications(zonePlans[index], context) : undefined,
    })),
    filters: filters.spec,
    guard: guardOf(wanted, settings),
    http: planHttp(config, settings),
    routes: followed.routes,
    survey: followed.survey,
    objections: unaccepted(followed.objections, settings.follow.accepted),
    inputs: [...followed.inputs, ...certificatesOf(zones, facts.files)],
    faults: config.mode === 'Required' ? faults : [],
    notices: [
      ...(config.mode === 'Preferred' ? faults.map((fault) => `mode Required would fail: ${fault}`) : []),
      ...followed.notices,
      ...filters.notices,
      ...facts.files.notices,
      ...unusedSettings(config.zones.concat(zones), endpoints, settings),
    ],
  };
}
