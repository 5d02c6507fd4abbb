import { type Endpoint, formatEndpoint } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { atOnce, mapSteps, type Steps } from '../base/slices.js';
import type { Facts } from '../config/facts.js';
import type { Config, Target, ZoneConfig } from '../config/model.js';
import type { Destination } from '../destinations/destinations.js';
import { isOwn } from '../destinations/server-discovery.js';
import type { ClusterDns } from '../push/subscription.js';
import type { PlanContext } from '../stages/descriptor.js';
import { clusterDestination, clusterDnsFaults, findClusterDns, goesToClusterDns } from './cluster-dns.js';
import { planFallback } from './fallback.js';
import { followAsAgent, followedRoutes } from './follow/agent.js';
import { absentFiles } from './follow/files.js';
import { followAsResolver } from './follow/resolver.js';
import { assignListeners, planHttp } from './listeners.js';
import type { Plan } from './plan.js';
import { embedEngine, planRecords } from './records.js';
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

/**
 * Decides everything about serving a configuration. It does no I/O, and the same arguments give the same plan. It
 * throws only if the zones cannot be assigned to addresses; other obstacles are the plan's `faults`.
 */
export function compile(config: Config, settings: Settings, facts: Facts): Plan {
  return atOnce(compileSteps(config, settings, facts));
}

export function* compileSteps(config: Config, settings: Settings, facts: Facts): Steps<Plan> {
  const followed = settings.role === 'resolver' ? yield* followAsResolver(config.zones, settings, facts) : undefined;
  const zones = followed?.zones ?? config.zones.map((zone) => (settings.embedded ? embedEngine(zone, settings) : zone));
  const listeners = yield* assignListeners(zones, settings, facts);
  const endpoints = listeners.map(({ endpoint }) => endpoint);
  const forPods = listeners.find(({ role }) => role === 'cluster') ?? listeners.at(0);
  const found = findClusterDns(forPods?.zones ?? [], settings);
  const clusterDns = found && { ...found, destination: clusterDestination(found, endpoints, settings) };
  const context: PlanContext = {
    facts,
    clusterDns,
    resolvConf: settings.resolvConf,
    upstreamTimeoutMs: settings.upstreamTimeoutMs,
    destinationOf: (target) => destinationOf(target, { settings, listeners: endpoints, clusterDns, facts }),
    goesToClusterDns: (forward) => goesToClusterDns(forward, clusterDns, settings),
    recordsOf: planRecords(zones, settings, facts),
  };
  const following = yield* followAsAgent(listeners, config.zones, settings, context);
  const zonePlans = yield* planZones(following, context);
  const publications =
    settings.role === 'resolver' ? yield* mapSteps(zonePlans, (plans) => planPublications(plans, context)) : [];
  const served = listeners.flatMap((listener) => listener.zones);
  const faults = [
    ...(followed?.faults ?? []),
    ...(listeners.length === 0 ? ['there is no address to listen on'] : []),
    ...clusterDnsFaults(served, (server) => isOwn(server, endpoints, facts.addresses), settings),
  ];
  return {
    config,
    clusterDns,
    listeners: listeners.map((listener, index) => ({
      ...listener,
      zones: zonePlans[index],
      fallback: settings.host && planFallback(listener, settings, context),
      publications: publications.at(index),
    })),
    http: planHttp(config, settings),
    routes: followed?.routes ?? followedRoutes(following),
    faults: config.mode === 'Required' ? faults : [],
    notices: [
      ...(config.mode === 'Preferred' ? faults.map((fault) => `mode Required would fail: ${fault}`) : []),
      ...(followed?.notices ?? []),
      ...absentFiles(settings, facts),
      ...(settings.role === 'agent' && settings.follow?.corefile && !clusterDns
        ? ['--cluster-corefile has no effect without cluster DNS to send its names to: give --cluster-dns']
        : []),
      ...unusedSettings(zones, endpoints, settings),
    ],
  };
}
