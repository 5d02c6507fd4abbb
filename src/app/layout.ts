import { canonicalIp, DNS_PORT, type Endpoint, formatEndpoint, isLinkLocal, localAddresses } from '../base/address.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { defaultKubernetes } from '../config/defaults.js';
import type { Binding, Config, ForwardConfig, HttpRoute, ListenerRole, ZoneConfig } from '../config/model.js';
import { isOwn } from '../upstream/server-list.js';
import { isWithinAny, longestZone, type Name, REVERSE_ZONES } from '../wire/name.js';
import type { Settings } from './settings.js';

export interface ListenerLayout {
  readonly endpoint: Endpoint;
  readonly role: ListenerRole;
  readonly zones: readonly ZoneConfig[];
}

export interface HttpLayout {
  readonly endpoint: Endpoint;
  readonly routes: readonly HttpRoute[];
}

/** Where cluster names go, when that is another process. */
export interface ClusterRoute {
  readonly domain: Name;
  readonly servers: readonly Endpoint[];
}

/** A configuration laid over the command line: what is served on which address. */
export interface Layout {
  readonly config: Config;
  readonly listeners: readonly ListenerLayout[];
  readonly http: readonly HttpLayout[];
  readonly cluster: ClusterRoute | undefined;
  readonly notices: readonly string[];
}

const EMBEDDED_TTL = 30;
const ALL_ROUTES: readonly HttpRoute[] = ['metrics', 'health', 'ready'];

const goesToCluster = (forward: ForwardConfig): boolean => forward.to.some(({ kind }) => kind === 'cluster');

/** The engine takes the place of cluster DNS, and what it does not hold goes where the resolver would send it. */
function embed(zone: ZoneConfig, settings: Settings): ZoneConfig {
  if (!zone.forwards.some(goesToCluster)) return zone;
  return {
    ...zone,
    kubernetes: zone.kubernetes ?? defaultKubernetes(settings.clusterDomain, 'insecure', EMBEDDED_TTL),
    detectLoops: zone.detectLoops && !isWithinAny(zone.name, [settings.clusterDomain]),
    forwards: zone.forwards.map((forward) =>
      goesToCluster(forward) ? { ...forward, to: [{ kind: 'node' }], transport: 'udp' } : forward,
    ),
  };
}

function addressesOf(names: readonly string[]): string[] {
  return names.flatMap((name) => {
    if (canonicalIp(name)) return [name];
    const found = localAddresses(name).filter((address) => !(address.includes(':') && isLinkLocal(address)));
    if (found.length === 0)
      throw new OperatorError(`bind: ${quote(name)} is neither an IP address nor an interface that has one`);
    return found;
  });
}

function endpointsOf(listener: ZoneConfig['listener'], settings: Settings): readonly Endpoint[] {
  if (typeof listener === 'string') return settings.listen[listener];
  const { bind, except, port }: Binding = listener;
  if (bind.length > 0) {
    const excepted = addressesOf(except);
    return addressesOf(bind).flatMap((address) => (excepted.includes(address) ? [] : [{ address, port }]));
  }
  // With no link of our own, the default addresses do not exist; CoreDNS's default does.
  if (!settings.listenGiven && !settings.host) return [{ address: '', port }];
  const given = [...settings.listen.node, ...settings.listen.cluster];
  return port === DNS_PORT ? given : given.map(({ address }) => ({ address, port }));
}

function layListeners(zones: readonly ZoneConfig[], settings: Settings): ListenerLayout[] {
  const listeners = new Map<string, ListenerLayout & { zones: ZoneConfig[] }>();
  for (const zone of zones) {
    for (const endpoint of endpointsOf(zone.listener, settings)) {
      const key = formatEndpoint(endpoint);
      const role = settings.listen.node.some((node) => formatEndpoint(node) === key) ? 'node' : 'cluster';
      const listener = listeners.get(key) ?? { endpoint, role, zones: [] };
      listeners.set(key, listener);
      if (listener.zones.includes(zone)) continue;
      if (listener.zones.some(({ name }) => name === zone.name)) {
        throw new OperatorError(
          `the zone ${zone.name} is served twice on ${key}: give each listener its own address, and each zone one block`,
        );
      }
      listener.zones.push(zone);
    }
  }
  return [...listeners.values()];
}

function layHttp(config: Config, settings: Settings): HttpLayout[] {
  const isCorefile = config.zones.some(({ listener }) => typeof listener !== 'string');
  const own =
    !isCorefile || settings.metricsGiven ? ALL_ROUTES.map((route) => ({ route, ...settings.metricsListen })) : [];
  const endpoints = new Map<string, { endpoint: Endpoint; routes: HttpRoute[] }>();
  const wanted = [...own, ...config.http];
  for (const { route, address, port } of wanted) {
    // A socket on every address already serves each single one.
    const endpoint = {
      address: wanted.some((other) => other.port === port && other.address === '') ? '' : address,
      port,
    };
    const entry = endpoints.get(formatEndpoint(endpoint)) ?? { endpoint, routes: [] };
    endpoints.set(formatEndpoint(endpoint), entry);
    if (!entry.routes.includes(route)) entry.routes.push(route);
  }
  return [...endpoints.values()];
}

export function zoneFor(zones: readonly ZoneConfig[], name: Name): ZoneConfig | undefined {
  const longest = longestZone(
    name,
    zones.map((zone) => zone.name),
  );
  return zones.find((zone) => zone.name === longest);
}

/** A forward's plain servers, where the configuration or the command line fixes them. */
export function fixedServers(forward: ForwardConfig | undefined, settings: Settings): Endpoint[] {
  return (forward?.to ?? []).flatMap((target) => {
    if (target.kind === 'cluster') return settings.clusterDns;
    return target.kind === 'server' && !target.tls ? [{ address: target.address, port: target.port }] : [];
  });
}

/** NodeLocal DNSCache has no flag for the domain. Its Corefile gives it away: it goes where the reverse zones go. */
function findClusterRoute(zones: readonly ZoneConfig[], settings: Settings): ClusterRoute | undefined {
  const targetsOf = (zone: ZoneConfig | undefined): string => JSON.stringify(zone?.forwards[0]?.to ?? null);
  const reverse = zones.find(({ name }) => name === REVERSE_ZONES[0]);
  const isLikeReverse = (zone: ZoneConfig): boolean =>
    zone.name !== '.' && !isWithinAny(zone.name, REVERSE_ZONES) && targetsOf(zone) === targetsOf(reverse);
  const zone = zones.find(({ name }) => name === settings.clusterDomain) ?? zones.find(isLikeReverse);
  const servers = zone?.kubernetes ? [] : fixedServers(zone?.forwards[0], settings);
  return zone && servers.length > 0 && settings.role === 'agent' ? { domain: zone.name, servers } : undefined;
}

function checkDestinations(listeners: readonly ListenerLayout[], settings: Settings): void {
  const own = listeners.map(({ endpoint }) => endpoint);
  if (!listeners.some(({ zones }) => zones.some(({ forwards }) => forwards.some(goesToCluster)))) return;
  if (settings.clusterDns.length === 0) {
    const hint =
      settings.clusterDnsHint ??
      'give --cluster-dns with its address, or --records or --watch-cluster for the embedded engine';
    throw new OperatorError(`cluster DNS is missing: ${hint}`);
  }
  const looping = settings.clusterDns.find((server) => isOwn(server, own));
  if (looping) {
    throw new OperatorError(
      `cluster DNS, ${formatEndpoint(looping)}, is one of our own addresses: give --cluster-dns the address of a second Service, such as kube-dns-upstream`,
    );
  }
}

/** Throws if the configuration cannot be served with these settings, naming what is missing. */
export function layOut(config: Config, settings: Settings): Layout {
  const zones = settings.embedded ? config.zones.map((zone) => embed(zone, settings)) : config.zones;
  const listeners = layListeners(zones, settings);
  const notices: string[] = [];
  if (config.mode === 'Required') {
    if (listeners.length === 0) throw new OperatorError('there is no address to listen on');
    checkDestinations(listeners, settings);
  } else if (config.mode === 'Preferred') {
    try {
      checkDestinations(listeners, settings);
    } catch (error) {
      notices.push(`mode Required would fail: ${messageOf(error)}`);
    }
  }
  const served = listeners.map(({ endpoint }) => formatEndpoint(endpoint));
  const unused = [...settings.listen.node, ...settings.listen.cluster]
    .map(formatEndpoint)
    .filter((key) => !served.includes(key));
  if (settings.listenGiven && unused.length > 0)
    notices.push(`not listening on ${unused.join(', ')}: the Corefile's bind and ports decide`);
  if ((settings.records ?? settings.embedded) && !zones.some(({ kubernetes }) => kubernetes)) {
    notices.push('no zone uses the record engine, so the source of cluster records has no effect');
  }
  return { config, listeners, http: layHttp(config, settings), cluster: findClusterRoute(zones, settings), notices };
}
