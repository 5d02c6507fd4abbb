import { type Endpoint, formatEndpoint } from '../base/address.js';
import { Resources } from '../base/resources.js';
import { tcpDial } from '../cluster/push/dial.js';
import { Publisher } from '../cluster/push/publisher.js';
import { type Dial, SUBSCRIPTION_STATES, Subscription } from '../cluster/push/subscription.js';
import { exportRecordMetrics, RecordSource } from '../cluster/source.js';
import type { ZoneConfig } from '../config/model.js';
import type { Service } from '../server/listener.js';
import { Router } from '../server/router.js';
import { exportCacheMetrics } from '../stages/cache/counters.js';
import { CacheScope, CacheStore } from '../stages/cache/store.js';
import { Activity } from '../telemetry/activity.js';
import { RequestMetrics } from '../telemetry/request-metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { Tail } from '../telemetry/tail.js';
import type { OpenTransports } from '../upstream/registry.js';
import type { ServerList } from '../upstream/server-list.js';
import type { Name } from '../wire/name.js';
import { Destinations } from './destinations.js';
import { type Layout, type ListenerLayout, zoneFor } from './layout.js';
import { isDeniable, type Offer, subscriptionHandler } from './push-service.js';
import { recordSourceFor } from './record-sources.js';
import type { Settings } from './settings.js';
import { serverLabel, type Workshop, ZoneBuilder } from './zone-builder.js';

/** The ways out to other servers. */
export interface Network {
  readonly openTransports: OpenTransports;
  readonly dial?: (servers: readonly Endpoint[]) => Dial;
}

/** One configuration, ready to serve. */
export interface Generation {
  readonly layout: Layout;
  /** By address; none unless the mode is Required. */
  readonly services: ReadonlyMap<string, Service>;
  readonly nodeServers: ServerList;
}

/** Builds each configuration's stages, on top of what outlives them: the cache, connections, watches. */
export class Assembly {
  readonly resources = new Resources();
  readonly store: CacheStore;
  readonly destinations: Destinations;
  readonly activity: Activity;
  readonly tail: Tail;
  private offers = new Map<string, Offer>();

  constructor(
    private readonly settings: Settings,
    private readonly network: Network,
    private readonly runtime: Runtime,
  ) {
    const { metrics, clock } = runtime;
    this.store = new CacheStore(settings.cacheBytes);
    this.destinations = new Destinations(settings, this.resources, network.openTransports, runtime);
    this.activity = new Activity(clock);
    this.tail = new Tail(clock);
    exportCacheMetrics(metrics, this.store, () => this.scopes);
    exportRecordMetrics(runtime, () => this.sources);
    metrics.computed('neardns_push_subscribers', 'Agents subscribed to this resolver.', () =>
      settings.role === 'resolver' ? this.subscriberCount : [],
    );
    metrics.computed(
      'neardns_subscription_state',
      "1 for the state of this agent's subscription to cluster DNS.",
      () => {
        const { subscription } = this;
        return subscription
          ? SUBSCRIPTION_STATES.map((state) => [{ state }, Number(state === subscription.state)])
          : [];
      },
    );
    metrics.computed(
      'neardns_subscription_lag_seconds',
      'Since the resolver last said that this agent was up to date.',
      () => this.subscription?.lagSeconds ?? [],
    );
  }

  get scopes(): CacheScope[] {
    return this.resources.all(CacheScope);
  }

  get sources(): RecordSource[] {
    return this.resources.all(RecordSource);
  }

  get subscription(): Subscription | undefined {
    return this.resources.all(Subscription)[0];
  }

  get subscriberCount(): number {
    return this.resources.all(Publisher).reduce((sum, { size }) => sum + size, 0);
  }

  /** Nothing that is serving changes until `resources.commit`. After a failure, call `resources.rollBack`. */
  async build(layout: Layout): Promise<Generation> {
    const { settings, resources, destinations, store, runtime } = this;
    const serving = layout.config.mode === 'Required';
    const own = layout.listeners.map(({ endpoint }) => endpoint);
    const usesNode = layout.listeners.some(({ zones }) =>
      zones.some(({ forwards }) => forwards.some(({ to }) => to.some(({ kind }) => kind === 'node'))),
    );
    const nodeServers = usesNode ? destinations.serverList({ kind: 'node' }, own) : { servers: [] };
    const { cluster } = layout;
    const dial = this.network.dial ?? tcpDial;
    const subscription =
      serving && cluster
        ? resources.use(
            `subscription ${JSON.stringify(cluster)}`,
            () => new Subscription(cluster.domain, dial(cluster.servers), runtime),
          )
        : undefined;
    const shop: Workshop = {
      layout,
      settings,
      resources,
      destinations,
      store,
      subscription,
      observers: [this.activity, this.tail],
      runtime,
    };

    const services = new Map<string, Service>();
    const offers = new Map<string, Offer>();
    for (const listener of serving ? layout.listeners : []) {
      services.set(formatEndpoint(listener.endpoint), await this.buildService(listener, shop, offers));
    }
    resources.onCommit(() => {
      this.offers = offers;
      for (const { publisher } of offers.values()) publisher.flush();
    });
    return { layout, services, nodeServers };
  }

  private async buildService(
    { endpoint, zones }: ListenerLayout,
    shop: Workshop,
    offers: Map<string, Offer>,
  ): Promise<Service> {
    const { runtime, resources } = this;
    const offerKey = (domain: Name): string => `${formatEndpoint(endpoint)} ${domain}`;
    const isResolver = this.settings.role === 'resolver';
    const counted = zones.some(({ metrics }) => metrics)
      ? [new RequestMetrics(runtime.metrics, serverLabel(endpoint), 'dropped')]
      : [];
    const router = new Router([...counted, ...shop.observers], this.store);
    for (const zone of zones) {
      const { key, source } = (await this.recordSource(zone)) ?? {};
      const builder = new ZoneBuilder({ zone, endpoint, source, lookUp: (query) => router.resolve(query) }, shop);
      router.add(zone.name, builder.build());
      const { kubernetes } = zone;
      if (!isResolver || !kubernetes || !source) continue;
      const publisher = resources.use(`publisher ${key}`, () => new Publisher(source, runtime));
      for (const domain of kubernetes.zones.filter((name) => zoneFor(zones, name) === zone)) {
        const isPlain = isDeniable(domain, zone, zones);
        offers.set(offerKey(domain), {
          publisher,
          terms: () => ({ deniable: isPlain && !builder.hosts?.hasNamesIn(domain), ttl: kubernetes.ttl }),
        });
      }
    }
    return {
      router,
      onStateful: isResolver ? subscriptionHandler((domain) => this.offers.get(offerKey(domain))) : undefined,
    };
  }

  private async recordSource({ kubernetes }: ZoneConfig): Promise<{ key: string; source: RecordSource } | undefined> {
    if (!kubernetes) return undefined;
    const { key, create } = await recordSourceFor(kubernetes, this.settings, this.runtime);
    let starting: Promise<void> | undefined;
    const source = this.resources.use(`records ${key}`, () => {
      const created = create();
      starting = created.start();
      return created;
    });
    await starting;
    // On a reload the old records keep serving meanwhile, so new ones are worth a short wait.
    if (starting && this.sources.length > 0) await source.whenFilled();
    return { key, source };
  }
}
