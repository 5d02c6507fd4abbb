import { formatEndpoint } from '../base/address.js';
import { Timer } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { memoryLimit } from '../base/limits.js';
import { pauseIfDue } from '../base/slices.js';
import { recordSources } from '../cluster/open.js';
import { exportRecordMetrics, type RecordSource } from '../cluster/source.js';
import type { HttpRoute, Server } from '../config/model.js';
import { type Destination, serverDiscoveries } from '../destinations/destinations.js';
import type { ServerDiscovery } from '../destinations/server-discovery.js';
import { Recorder } from '../history/recorder.js';
import { format2Ids } from '../plan/format-2.js';
import type { Plan, ZonePlan } from '../plan/plan.js';
import { listenersToServe } from '../plan/routing.js';
import type { Settings } from '../plan/settings.js';
import { PodNames } from '../pods/pod-names.js';
import { type PublishedDomain, subscriptionHandler } from '../push/accept.js';
import { publishers } from '../push/publisher.js';
import { exportSubscriptionMetrics, type Subscription, subscriptions } from '../push/subscription.js';
import { Resources, type Transaction } from '../resources/resources.js';
import { PortTaken } from '../server/bind.js';
import type { Service } from '../server/listener.js';
import { exportCacheMetrics } from '../stages/cache/counters.js';
import { zoneCaches } from '../stages/cache/descriptor.js';
import type { SavedZone } from '../stages/cache/saved-cache.js';
import { type CacheScope, CacheStore } from '../stages/cache/store.js';
import type { StageEnv } from '../stages/descriptor.js';
import { Filters } from '../stages/filter/filter.js';
import { Activity } from '../telemetry/activity.js';
import { NamespaceMetrics } from '../telemetry/namespace-metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { Tail } from '../telemetry/tail.js';
import { exportUpstreamMetrics, forwarders, type UpstreamState, upstreamStates } from '../upstream/forwarders.js';
import { openUpstreams } from '../upstream/open-upstreams.js';
import type { Name } from '../wire/name.js';
import { type Fallbacks, HostRules, hostModeOf } from './host-rules.js';
import { ListenerHooks } from './listener-hooks.js';
import { defaultCacheBytes } from './memory.js';
import type { DnsSocket, Platform } from './platform.js';
import { type BuiltRouter, buildRouter } from './routers.js';
import { type ServingSocket, Sockets } from './sockets.js';

/** An HTTP port that another program holds is tried again this often. */
const REOPEN_MS = 4000;

interface PublishingService extends Service, Pick<BuiltRouter, 'uncached'> {
  readonly published: ReadonlyMap<Name, PublishedDomain>;
}

interface AppliedPlan {
  readonly plan: Plan;
  /** The services by address. Outside the mode Required they are relays. */
  readonly services: ReadonlyMap<string, PublishingService>;
  readonly filters: Filters | undefined;
  readonly savedZones: () => SavedZone[];
  readonly fallbacks: Fallbacks;
  /** The present servers of each destination that a zone has. */
  readonly lists: ReadonlyMap<Destination, ServerDiscovery>;
  /** The members of cluster DNS, if it is a Service. */
  readonly clusterDns: ServerDiscovery | undefined;
}

/** Carries out plans, one at a time, on top of what outlives them: the cache, connections, watches and sockets. */
export class Applier {
  serving: AppliedPlan | undefined;
  readonly store: CacheStore;
  readonly activity: Activity;
  readonly tail: Tail;
  readonly pods: PodNames | undefined;
  /** Only an agent keeps a history. */
  readonly recorder: Recorder | undefined;
  readonly resources: Resources<StageEnv>;
  readonly dnsSockets: Sockets<Service, DnsSocket>;
  readonly httpSockets: Sockets<readonly HttpRoute[], ServingSocket<readonly HttpRoute[]>>;
  readonly namespaces: NamespaceMetrics | undefined;
  private readonly hostRules: HostRules;
  private readonly reopening = new Timer(this.runtime.clock);

  constructor(
    private readonly settings: Settings,
    private readonly platform: Platform,
    private readonly runtime: Runtime,
  ) {
    const { metrics, clock } = runtime;
    const { openTransports, dial, clusterDnsLookup, subscriberSlots } = platform;
    const limit = memoryLimit();
    const budgetWith = (sources: readonly RecordSource[]): number =>
      settings.cacheBytes ??
      defaultCacheBytes(
        limit,
        sources.reduce((sum, { store }) => sum + store.estimatedBytes, 0),
        settings.audit,
        this.serving?.filters?.bytes,
      );
    this.store = new CacheStore(budgetWith([]), () => budgetWith(this.sources));
    this.activity = new Activity(clock);
    this.tail = new Tail(clock);
    this.pods = settings.cniCache === undefined ? undefined : new PodNames(settings.cniCache, runtime);
    this.recorder = settings.role === 'agent' ? new Recorder(settings.audit, runtime) : undefined;
    this.namespaces = this.pods && new NamespaceMetrics(runtime);
    this.resources = new Resources<StageEnv>({
      ...runtime,
      openTransports,
      dial,
      clusterDnsLookup,
      subscriberSlots,
      store: this.store,
    });
    this.hostRules = new HostRules(platform.host, () => this.upstreams);
    this.dnsSockets = new Sockets(platform.openDns);
    this.httpSockets = new Sockets(platform.openHttp);
    exportCacheMetrics(metrics, this.store, () => this.resources.all(zoneCaches).map(({ scope }) => scope));
    exportRecordMetrics(runtime, () => this.sources);
    exportUpstreamMetrics(metrics, () => this.upstreams);
    exportSubscriptionMetrics(metrics, () => this.subscription);
    metrics.computed(
      'neardns_corefile_objections',
      "Lines of the cluster's Corefile that do not do what they did, and that nobody has accepted.",
      () => this.serving?.plan.objections.length ?? 0,
    );
    if (settings.role === 'resolver')
      metrics.computed('neardns_push_subscribers', 'Agents subscribed to this resolver.', () => this.subscriberCount);
  }

  get sources(): RecordSource[] {
    return this.resources.all(recordSources);
  }

  get upstreams(): UpstreamState[] {
    return upstreamStates(this.resources.all(openUpstreams), this.resources.all(forwarders));
  }

  /** Unlike `upstreams`, this works out no latencies, so it can be read often. */
  get downUpstreams(): string[] {
    const all = this.resources.all(openUpstreams).flatMap(({ upstreams }) => upstreams);
    return [...new Set(all.filter(({ health }) => health.down).map(({ label }) => label))];
  }

  get clusterDns(): readonly Server[] | undefined {
    return this.serving?.clusterDns?.servers;
  }

  get subscription(): Subscription | undefined {
    return this.resources.all(subscriptions).at(0);
  }

  get subscriberCount(): number {
    return this.resources.all(publishers).reduce((sum, { size }) => sum + size, 0);
  }

  /** Writes the records and the members of cluster DNS, without waiting for their turns on the disk. */
  async save(): Promise<void> {
    await Promise.all([...this.sources, ...this.resources.all(serverDiscoveries)].map((state) => state.save()));
  }

  /** Gives the kernel this plan's fallbacks, and serves nothing. The first plan that is applied replaces it. */
  async applyUnconfigured(plan: Plan): Promise<void> {
    await this.resources.transact(async (tx) =>
      this.hostRules.prepare(await this.hostRules.open(plan, tx), 'unconfigured', tx),
    );
  }

  /**
   * Makes this plan the one that serves. If it throws, nothing has changed. A start is an apply with nothing serving.
   * @param beforeListening Runs once the kernel has its fallback, and before any new socket takes a query.
   */
  async apply(plan: Plan, beforeListening?: (next: AppliedPlan) => Promise<void>): Promise<void> {
    await this.resources.transact(async (tx) => {
      const next = await this.build(plan, tx);
      await this.hostRules.prepare(next.fallbacks, hostModeOf(plan), tx);
      await beforeListening?.(next);
      // An agent shares its node's ports with every program there, and DNS matters more than metrics.
      const skipHttp = (error: unknown): void => {
        if (this.settings.role !== 'agent' || !(error instanceof PortTaken)) throw error;
        tx.log.warn(`${messageOf(error)}. DNS is served meanwhile`);
        this.reopening.set(REOPEN_MS, () => void this.reopenHttp());
      };
      await this.httpSockets.prepare(
        plan.http.map(({ endpoint, routes }) => [endpoint, routes]),
        tx,
        skipHttp,
      );
      const { host } = this.platform;
      // A placeholder's relay has no filters, so the pods that wait at the gate must not find it.
      const listening = (plan.placeholder && host?.hasGate ? [] : plan.listeners).flatMap(({ endpoint }) => {
        const service = next.services.get(formatEndpoint(endpoint));
        return service ? [[endpoint, service] as const] : [];
      });
      // A listener that leaves gives up its lease, is then drained, and only then loses its address.
      tx.onRetire(() => host?.holdLeaseFor(this.dnsSockets.all));
      // A relay is only a precaution, and `Preferred` must be able to run beside another program on the same port.
      const skipRelay = (error: unknown) => tx.log.warn(`cannot relay queries: ${messageOf(error)}`);
      await this.dnsSockets.prepare(listening, tx, plan.config.mode === 'Required' ? undefined : skipRelay);
      tx.onRetire(() => this.hostRules.retire());
      tx.onCommit(() => {
        this.serving = next;
        for (const publisher of this.resources.all(publishers)) publisher.flush();
      });
    });
    for (const { group } of this.resources.all(forwarders)) {
      group.probeForLoops();
      await pauseIfDue();
    }
  }

  private async reopenHttp(): Promise<void> {
    const opened = await this.httpSockets.openMissing();
    for (const endpoint of opened) this.runtime.log.info(`listening on ${formatEndpoint(endpoint)} now`);
    if (this.httpSockets.unopened.length > 0) this.reopening.set(REOPEN_MS, () => void this.reopenHttp());
  }

  private async build(plan: Plan, tx: Transaction<StageEnv>): Promise<AppliedPlan> {
    const services = new Map<string, PublishingService>();
    const scopes = new Map<ZonePlan, CacheScope>();
    const clusterDomain = plan.clusterDns?.domain ?? this.settings.clusterDomain;
    const table = () => this.subscription ?? this.sources.at(0)?.store.digests;
    const filters = plan.filters && (await Filters.of(plan.filters, table, tx));
    for (const listener of listenersToServe(plan)) {
      const key = formatEndpoint(listener.endpoint);
      const hooks = new ListenerHooks(this, listener.role, clusterDomain, filters);
      const built = await buildRouter(listener, hooks, filters, tx);
      for (const [zone, scope] of built.scopes) scopes.set(zone, scope);
      const published = new Map<Name, PublishedDomain>();
      for (const { domain, records, policy } of listener.publications ?? [])
        published.set(domain, { publisher: await tx.use(publishers, records), policy });
      const findDomain = (domain: Name) => (this.serving?.services ?? services).get(key)?.published.get(domain);
      const onStateful = listener.publications && subscriptionHandler(findDomain);
      services.set(key, { router: built.router, uncached: built.uncached, published, onStateful });
    }
    await this.awaitNewRecords(tx);

    const lists = new Map<Destination, ServerDiscovery>();
    const zones = listenersToServe(plan).flatMap((listener) => listener.zones);
    for (const destination of zones.flatMap(({ destinations }) => destinations))
      lists.set(destination, await tx.use(serverDiscoveries, destination));
    // Cluster DNS gives the same answers wherever it is, so saved entries go by the addresses that were given for it.
    const serversOf = (destination: Destination) =>
      destination.kind === 'clusterDns' ? destination.given : (lists.get(destination)?.servers ?? []);
    const recordsFile = this.settings.records;
    const given = plan.clusterDns?.destination;
    return {
      plan,
      services,
      filters,
      lists,
      clusterDns: given?.kind === 'clusterDns' ? await tx.use(serverDiscoveries, given) : undefined,
      savedZones() {
        const formerIdsOf = format2Ids(listenersToServe(plan));
        return Array.from(scopes, ([zone, scope]) => ({
          scope,
          config: zone.config,
          format2Ids: () => formerIdsOf(zone),
          servers: zone.destinations.map(serversOf),
          recordsFile,
        }));
      },
      fallbacks: await this.hostRules.open(plan, tx),
    };
  }

  /** During a reload the old records keep serving, so new ones are worth a short wait. */
  private async awaitNewRecords(tx: Transaction<StageEnv>): Promise<void> {
    const before = this.sources;
    if (before.length === 0) return;
    for (const source of tx.all(recordSources)) if (!before.includes(source)) await source.whenFilled();
  }
}
