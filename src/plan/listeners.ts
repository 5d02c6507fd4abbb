import { canonicalIp, DNS_PORT, type Endpoint, formatEndpoint, isLinkLocal, isWildcard } from '../base/address.js';
import { OperatorError } from '../base/errors.js';
import { pauseIfDue } from '../base/slices.js';
import { quote } from '../base/text.js';
import type { Binding, Config, HttpConfig, HttpRoute, ListenerRole, ZoneConfig } from '../config/model.js';
import type { Facts } from '../stages/descriptor.js';
import type { HttpPlan } from './plan.js';
import type { Settings } from './settings.js';

export interface ListenerConfig {
  readonly endpoint: Endpoint;
  readonly role: ListenerRole;
  readonly zones: readonly ZoneConfig[];
}

const ALL_ROUTES: readonly HttpRoute[] = ['metrics', 'health', 'ready'];

function addressesOf(names: readonly string[], facts: Facts): string[] {
  return names.flatMap((name) => {
    if (canonicalIp(name)) return [name];
    const found = facts.addresses(name).filter((address) => !(address.includes(':') && isLinkLocal(address)));
    if (found.length === 0)
      throw new OperatorError(`bind: ${quote(name)} is neither an IP address nor an interface that has one`);
    return found;
  });
}

/** As in any Go program, 0.0.0.0 in a Corefile stands for both families. */
function asInCorefile(address: string, port: number): Endpoint {
  return address === '0.0.0.0' ? { address, port, bothFamilies: true } : { address, port };
}

/**
 * The given addresses that only a wildcard would serve. Each gets a listener of its own beside the wildcard's, because
 * a listener is what puts an address on the link and makes it fail open.
 */
function coveredByWildcard(zones: readonly ZoneConfig[], { listen, listenGiven, host }: Settings): string[] {
  if (!listenGiven || !host?.manageLink) return [];
  const bound = new Set(zones.flatMap(({ listener }) => (typeof listener === 'string' ? [] : listener.bind)));
  return [...listen.node, ...listen.cluster]
    .map(({ address }) => address)
    .filter((address) => !isWildcard(address) && !bound.has(address));
}

function endpointsOf(
  listener: ZoneConfig['listener'],
  covered: readonly string[],
  settings: Settings,
  facts: Facts,
): readonly Endpoint[] {
  if (typeof listener === 'string') return settings.listen[listener];
  const { bind, except, port }: Binding = listener;
  if (bind.length > 0) {
    const excepted = addressesOf(except, facts);
    const named = addressesOf(bind, facts);
    // One socket takes both families, so a second wildcard would only clash with it.
    const wildcard = named.find(isWildcard);
    const addresses = wildcard ? [wildcard, ...named.filter((address) => !isWildcard(address)), ...covered] : named;
    return addresses.flatMap((address) => (excepted.includes(address) ? [] : [asInCorefile(address, port)]));
  }
  // The default addresses exist only on our own link. Without that link, listen on every address, as CoreDNS does.
  if (!settings.listenGiven && !settings.host) return [{ address: '', port }];
  const given = [...settings.listen.node, ...settings.listen.cluster];
  return port === DNS_PORT ? given : given.map(({ address }) => ({ address, port }));
}

export async function assignListeners(
  zones: readonly ZoneConfig[],
  settings: Settings,
  facts: Facts,
): Promise<ListenerConfig[]> {
  const listeners = new Map<string, ListenerConfig & { zones: ZoneConfig[] }>();
  const covered = coveredByWildcard(zones, settings);
  for (const zone of zones) {
    for (const endpoint of endpointsOf(zone.listener, covered, settings, facts)) {
      const key = formatEndpoint(endpoint);
      const role = settings.listen.node.some((node) => formatEndpoint(node) === key) ? 'node' : 'cluster';
      const listener = listeners.get(key) ?? { endpoint, role, zones: [] };
      listeners.set(key, listener);
      if (listener.zones.includes(zone)) continue;
      if (listener.zones.some(({ name, only }) => name === zone.name && !only && !zone.only)) {
        throw new OperatorError(
          `the zone ${zone.name} is served twice on ${key}: give each listener its own address, and each zone one block`,
        );
      }
      listener.zones.push(zone);
    }
    await pauseIfDue();
  }
  return [...listeners.values()];
}

export function planHttp(config: Config, settings: Settings): HttpPlan[] {
  const own =
    config.format !== 'corefile' || settings.metricsGiven
      ? ALL_ROUTES.map((route) => ({ route, ...settings.metricsListen }))
      : [];
  const endpoints = new Map<string, { endpoint: Endpoint; routes: HttpRoute[] }>();
  const wanted: HttpConfig[] = [
    ...own,
    ...config.http.map(({ route, address, port }) => ({ route, ...asInCorefile(address, port) })),
  ];
  for (const { route, ...asked } of wanted) {
    // A socket on every address already serves each single one.
    const wildcards = wanted.filter(
      (other) => other.port === asked.port && (other.address === '' || other.bothFamilies),
    );
    const { route: _, ...endpoint } = wildcards.find(({ address }) => address === '') ??
      wildcards[0] ?? { route, ...asked };
    const entry = endpoints.get(formatEndpoint(endpoint)) ?? { endpoint, routes: [] };
    endpoints.set(formatEndpoint(endpoint), entry);
    if (!entry.routes.includes(route)) entry.routes.push(route);
  }
  return [...endpoints.values()];
}
