import type { Cancel } from '../base/clock.js';
import type { Server } from '../config/model.js';
import { type Destination, type DiscoveryNetwork, serverDiscoveries } from '../destinations/destinations.js';
import type { ServerDiscovery } from '../destinations/server-discovery.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { ConnectionSpec, OpenTransports } from '../transport/network.js';
import { Upstream } from './upstream.js';

/** The way out to upstreams, which tests replace. */
export interface UpstreamNetwork extends DiscoveryNetwork {
  readonly openTransports: OpenTransports;
}

/** One upstream for each of a destination's present servers. */
export class OpenUpstreams {
  private open = new Map<string, { upstream: Upstream; metrics: Metrics }>();
  private readonly stopWatching: Cancel;

  constructor(
    readonly servers: ServerDiscovery,
    private readonly connection: ConnectionSpec,
    private readonly context: UpstreamNetwork & Runtime,
  ) {
    this.update(servers.servers);
    this.stopWatching = servers.watch(() => this.update(servers.servers));
  }

  get upstreams(): Upstream[] {
    return Array.from(this.open.values(), ({ upstream }) => upstream);
  }

  close(): void {
    this.stopWatching();
    this.update([]);
  }

  /** Servers that stay keep their connections and their health. */
  private update(servers: readonly Server[]): void {
    const before = this.open;
    this.open = new Map();
    for (const server of servers) {
      const key = JSON.stringify(server);
      this.open.set(key, this.open.get(key) ?? before.get(key) ?? this.connect(server));
    }
    for (const [key, { upstream, metrics }] of before) {
      if (this.open.has(key)) continue;
      upstream.close();
      metrics.close();
    }
  }

  private connect(server: Server): { upstream: Upstream; metrics: Metrics } {
    const { connection, context } = this;
    const metrics = context.metrics.child();
    const runtime = { clock: context.clock, log: context.log, metrics };
    metrics.show();
    return {
      upstream: new Upstream(server, connection, context.openTransports(server, connection, runtime), runtime),
      metrics,
    };
  }
}

export const openUpstreams: ResourceKind<
  { readonly destination: Destination; readonly connection: ConnectionSpec },
  OpenUpstreams,
  UpstreamNetwork
> = {
  name: 'open upstreams',
  open: async ({ destination, connection }, context) =>
    new OpenUpstreams(await context.use(serverDiscoveries, destination), connection, context),
  close: (list) => list.close(),
};
