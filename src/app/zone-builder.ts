import { type Endpoint, formatEndpoint, isLinkLocal, isLoopback, localAddresses } from '../base/address.js';
import { fingerprint } from '../base/digest.js';
import type { Resources } from '../base/resources.js';
import { RecordEngine } from '../cluster/engine.js';
import type { Subscription } from '../cluster/push/subscription.js';
import type { RecordSource } from '../cluster/source.js';
import type { CacheConfig, ForwardConfig, ZoneConfig } from '../config/model.js';
import { parseResolvConf } from '../config/resolv-conf.js';
import { realSources } from '../config/sources.js';
import type { Route } from '../server/router.js';
import { autopathStage } from '../stages/autopath.js';
import { cacheStage, Flights } from '../stages/cache/cache.js';
import { cacheCounters } from '../stages/cache/counters.js';
import { CacheScope, type CacheStore } from '../stages/cache/store.js';
import { forwardStage } from '../stages/forward.js';
import { HostsTable, hostsStage } from '../stages/hosts.js';
import { kubernetesStage } from '../stages/kubernetes.js';
import { localDenialStage } from '../stages/local-denial.js';
import { assemble, type ZoneStages } from '../stages/pipeline.js';
import { rewriteStage } from '../stages/rewrite.js';
import type { Resolver, Stage } from '../stages/stage.js';
import { templateStage } from '../stages/template.js';
import { whoamiStage } from '../stages/whoami.js';
import { ErrorLog } from '../telemetry/error-log.js';
import type { Observer } from '../telemetry/observer.js';
import { QueryLog } from '../telemetry/query-log.js';
import { RequestMetrics } from '../telemetry/request-metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { isWithin, type Name, overlaps, parseName } from '../wire/name.js';
import { MAX_UDP_BYTES } from '../wire/protocol.js';
import type { Destinations } from './destinations.js';
import { fixedServers, type Layout } from './layout.js';
import type { Settings } from './settings.js';

/** What the zones of one configuration have in common. */
export interface Workshop {
  readonly layout: Layout;
  readonly settings: Settings;
  readonly resources: Resources;
  readonly destinations: Destinations;
  readonly store: CacheStore;
  readonly subscription: Subscription | undefined;
  /** Those that see every query, whatever its zone. */
  readonly observers: readonly Observer[];
  readonly runtime: Runtime;
}

export interface ZoneSite {
  readonly zone: ZoneConfig;
  readonly endpoint: Endpoint;
  readonly source: RecordSource | undefined;
  /** The whole listener, for following aliases. */
  readonly lookUp: Resolver;
}

export function serverLabel(endpoint: Endpoint): string {
  return `dns://${formatEndpoint(endpoint)}`;
}

/** Builds one zone of one listener. Its cache and upstreams are shared with the zone's other listeners. */
export class ZoneBuilder {
  readonly hosts: HostsTable | undefined;
  private readonly zone: ZoneConfig;
  private readonly server: string;
  private readonly own: readonly Endpoint[];
  /** A hash of what a cached answer depends on. Saved caches hold it, so changing its form needs a migration. */
  private readonly basis: string;

  constructor(
    private readonly site: ZoneSite,
    private readonly shop: Workshop,
  ) {
    const { zone } = site;
    const { resources, runtime, store } = shop;
    this.zone = zone;
    this.server = serverLabel(site.endpoint);
    this.own = shop.layout.listeners.map(({ endpoint }) => endpoint);
    const { cache, hosts } = zone;
    const destinations = zone.forwards.map(({ from, except, to }) => [from, except, to]);
    const limits = cache && [cache.zones, cache.success, cache.denial, cache.uniformTtl];
    const basis = fingerprint([zone.listener, zone.name, limits, zone.templates, hosts, zone.kubernetes, destinations]);
    this.basis = basis;
    const forgetAnswers = (): number => store.removeWhere(({ scope }) => scope.basis === basis);
    this.hosts = hosts && resources.use(`hosts ${basis}`, () => new HostsTable(hosts, runtime, forgetAnswers));
  }

  build(): Omit<Route, 'zone'> {
    const { zone, server } = this;
    const { metrics, log } = this.shop.runtime;
    const stages = this.stages();
    const { maxUdpSize = MAX_UDP_BYTES } = zone;
    const observers = [
      ...(zone.metrics ? [new RequestMetrics(metrics, server, zone.name)] : []),
      ...(zone.errors ? [new ErrorLog(zone.errors, this.shop.runtime)] : []),
      ...(zone.log.length > 0
        ? [new QueryLog(zone.log, log, { address: this.site.endpoint.address, maxUdpSize })]
        : []),
    ];
    const enabled = {
      ...Object.fromEntries(
        Object.entries(stages).map(([name, list]) => [name, name !== 'localDenial' && list.length > 0]),
      ),
      prometheus: zone.metrics,
      errors: zone.errors,
      log: zone.log.length > 0,
      loadbalance: zone.rotate,
      loop: zone.detectLoops,
      nsid: zone.nsid,
      bufsize: zone.maxUdpSize,
    };
    for (const [name, isOn] of Object.entries(enabled)) {
      if (isOn)
        metrics.gauge('coredns_plugin_enabled', 'The stages of each zone.', {
          server,
          zone: zone.name,
          view: '',
          name,
        }).value = 1;
    }
    const nsid = zone.nsid === undefined ? undefined : Buffer.from(zone.nsid).toString('latin1');
    const style = { nsid, rotate: zone.rotate, maxUdpSize };
    return { resolve: assemble(stages), style, observers: [...observers, ...this.shop.observers] };
  }

  private stages(): ZoneStages {
    const { zone, server, hosts } = this;
    const { source, lookUp } = this.site;
    const { subscription, runtime } = this.shop;
    const { metrics } = runtime;
    const { kubernetes, autopath, cache } = zone;
    const engine = kubernetes && source && new RecordEngine(source, kubernetes, () => this.ownAddresses());
    const successes = () =>
      metrics.counter('coredns_autopath_success_total', 'Queries answered from the search list.', { server });
    return {
      rewrite: zone.rewrites.length > 0 ? [rewriteStage(zone.rewrites)] : [],
      autopath: autopath
        ? [autopathStage({ config: autopath, engine, nodeSearch: this.nodeSearch(), successes: successes() })]
        : [],
      cache: cache ? [this.cacheStage(cache)] : [],
      template: zone.templates.map((config) => templateStage({ config, server, metrics, lookUp })),
      hosts: zone.hosts && hosts ? [hostsStage(zone.hosts, hosts)] : [],
      kubernetes: engine ? [kubernetesStage({ config: kubernetes, source, engine, rotate: zone.rotate, lookUp })] : [],
      localDenial:
        subscription && this.sendsOnlyToCluster(subscription.domain) ? [localDenialStage(subscription, metrics)] : [],
      forward: zone.forwards.map((config, index) => {
        const { group, places } = this.shop.destinations.forwarding(zone, config, this.own);
        const hasNext = index + 1 < zone.forwards.length && (config.next.length > 0 || config.nextOnNodata);
        return forwardStage({ config, group, places, wantsStamps: this.goesToCluster(config), hasNext, metrics });
      }),
      whoami: zone.whoami ? [whoamiStage] : [],
    };
  }

  private cacheStage(config: CacheConfig): Stage {
    const { zone, basis } = this;
    const { resources, store, destinations, subscription, settings, runtime } = this.shop;
    const zones = config.zones.includes('.') ? zone.name : config.zones.join(',');
    const labels = { server: this.server, zones, view: '' };
    const scope = resources.use(`scope ${basis}`, () => new CacheScope(store, basis, labels));
    const lists = zone.forwards.flatMap(({ to }) => to.map((target) => destinations.serverList(target, this.own)));
    const table =
      this.site.source?.store.ledger ??
      (zone.forwards.some((forward) => this.goesToCluster(forward)) ? subscription : undefined);
    resources.onCommit(() => {
      scope.table = table;
      scope.destinations = () =>
        JSON.stringify([lists.map(({ servers }) => servers), zone.kubernetes && settings.records]);
    });
    const flights = resources.use(`flights ${basis}`, () => new Flights());
    return cacheStage({
      config,
      store,
      scope,
      flights,
      counters: cacheCounters(runtime.metrics, labels),
      clock: runtime.clock,
    });
  }

  private goesToCluster(forward: ForwardConfig): boolean {
    const { layout, settings } = this.shop;
    const servers = fixedServers(forward, settings);
    return forward.to.length <= servers.length && JSON.stringify(servers) === JSON.stringify(layout.cluster?.servers);
  }

  /** An agent may deny a name itself only if it would have taken cluster DNS's word for it. */
  private sendsOnlyToCluster(domain: Name): boolean {
    const forward = this.zone.forwards.find(({ from }) => overlaps(from, domain));
    if (!forward || !overlaps(this.zone.name, domain) || !isWithin(domain, forward.from)) return false;
    return (
      this.goesToCluster(forward) && forward.next.length === 0 && !forward.except.some((zone) => overlaps(zone, domain))
    );
  }

  /** The addresses by which this server may be an endpoint of a Service. */
  private ownAddresses(): string[] {
    const { address } = this.site.endpoint;
    const local = localAddresses().filter((candidate) => !isLoopback(candidate) && !isLinkLocal(candidate));
    return local.length === 0 && address !== '' ? [address] : local;
  }

  private nodeSearch(): Name[] {
    const { resolvConf } = this.shop.settings;
    const text = realSources.exists(resolvConf) ? realSources.read(resolvConf) : '';
    return parseResolvConf(text)
      .searches.flatMap((search) => parseName(search) ?? [])
      .filter((name) => name !== '.');
  }
}
