import { type Endpoint, formatEndpoint } from '../base/address.js';
import { FairShare } from '../base/fair-share.js';
import type { Resources } from '../base/resources.js';
import type { ForwardConfig, Target, ZoneConfig } from '../config/model.js';
import { CONCURRENCY_CEILING } from '../stages/forward.js';
import type { Runtime } from '../telemetry/runtime.js';
import { UpstreamGroup } from '../upstream/group.js';
import type { LoopProbes } from '../upstream/loop.js';
import { type OpenTransports, UpstreamRegistry } from '../upstream/registry.js';
import { isOwn, ResolvConfServers, type ServerList } from '../upstream/server-list.js';
import type { Settings } from './settings.js';

/** One forward's upstreams and its places under `maxConcurrent`. */
export class Forwarding {
  lists: readonly ServerList[] = [];

  constructor(
    readonly group: UpstreamGroup,
    readonly places: FairShare,
  ) {}

  close(): void {
    this.group.close();
  }
}

/** Turns a configuration's targets into live upstreams, and keeps them in step with resolv.conf. */
export class Destinations {
  readonly registry: UpstreamRegistry;
  private readonly probes: LoopProbes = new Map();

  constructor(
    private readonly settings: Settings,
    private readonly resources: Resources,
    openTransports: OpenTransports,
    private readonly runtime: Runtime,
  ) {
    this.registry = new UpstreamRegistry(openTransports, runtime);
    runtime.metrics.computed('neardns_upstream_looping', '1 for an upstream that sends our queries back to us.', () =>
      this.looping().map((to) => [{ to }, 1]),
    );
  }

  /** @param own Our listeners, which are never upstreams. */
  serverList(target: Target, own: readonly Endpoint[]): ServerList {
    const { settings, runtime } = this;
    if (target.kind === 'cluster') return { servers: settings.clusterDns };
    if (target.kind === 'server')
      return { servers: [{ address: target.address, port: target.port, ...(target.tls && { tls: target.tls }) }] };
    if (target.kind === 'node' && settings.upstreams)
      return { servers: settings.upstreams.filter((server) => !isOwn(server, own)) };
    const path = target.kind === 'node' ? settings.resolvConf : target.path;
    return this.resources.use(
      `resolv.conf ${JSON.stringify([path, own])}`,
      () => new ResolvConfServers(path, own, runtime, () => this.refresh()),
    );
  }

  forwarding(zone: ZoneConfig, config: ForwardConfig, own: readonly Endpoint[]): Forwarding {
    const lists = config.to.map((target) => this.serverList(target, own));
    const key = `forward ${JSON.stringify([zone.listener, zone.name, zone.detectLoops, config, own])}`;
    return this.resources.use(key, () => {
      const narrowest = config.from.length > zone.name.length ? config.from : zone.name;
      const options = {
        config,
        loopZone: zone.detectLoops ? narrowest : undefined,
        timeoutMs: config.timeoutMs ?? this.settings.upstreamTimeoutMs,
        registry: this.registry,
        probes: this.probes,
      };
      const forwarding = new Forwarding(
        new UpstreamGroup(options, this.runtime),
        new FairShare(config.maxConcurrent || CONCURRENCY_CEILING),
      );
      forwarding.lists = lists;
      forwarding.group.follow(lists);
      return forwarding;
    });
  }

  probeForLoops(): void {
    for (const { group } of this.resources.all(Forwarding)) group.probeForLoops();
  }

  looping(): string[] {
    return [...new Set(this.resources.all(Forwarding).flatMap(({ group }) => group.looping))];
  }

  /** Those that are down or loop go last. */
  bestFirst(servers: readonly Endpoint[]): Endpoint[] {
    const unfit = [
      ...this.looping(),
      ...this.registry.health().flatMap(({ address, healthy }) => (healthy ? [] : [address])),
    ];
    const rank = (server: Endpoint): number => Number(unfit.includes(formatEndpoint(server)));
    return servers.toSorted((a, b) => rank(a) - rank(b));
  }

  private refresh(): void {
    for (const { group, lists } of this.resources.all(Forwarding)) group.follow(lists);
    this.probeForLoops();
  }
}
