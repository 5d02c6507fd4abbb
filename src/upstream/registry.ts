import { formatEndpoint } from '../base/address.js';
import type { ForwardConfig, Server } from '../config/model.js';
import type { Runtime } from '../telemetry/runtime.js';
import { connector } from './connect.js';
import type { Datagrams } from './datagrams.js';
import { TcpPool } from './tcp-pool.js';
import { udpTransport } from './udp.js';
import { type Transports, Upstream } from './upstream.js';

export type OpenTransports = (server: Server, config: ForwardConfig) => Transports;

export function networkTransports(datagrams: Datagrams, { metrics, clock }: Runtime): OpenTransports {
  return (server, { tls, idleMs, maxAgeMs }) => {
    const to = formatEndpoint(server);
    const labels = { proxy_name: 'forward', to, proto: server.tls ? 'tcp-tls' : 'tcp' };
    const counters = {
      reused: metrics.counter('coredns_proxy_conn_cache_hits_total', 'Queries sent on an open connection.', labels),
      opened: metrics.counter('coredns_proxy_conn_cache_misses_total', 'Queries that opened a connection.', labels),
      ignored: metrics.counter('neardns_upstream_ignored_replies_total', 'Replies that matched no waiting query.', {
        to,
      }),
    };
    return {
      udp: udpTransport(datagrams(server), counters.ignored),
      tcp: new TcpPool({ connect: connector(server, tls), idleMs, maxAgeMs, counters }, clock),
    };
  };
}

/** Lets zones that use a server in the same way share its connections and its health. */
export class UpstreamRegistry {
  private readonly held = new Map<string, { upstream: Upstream; users: number }>();

  constructor(
    private readonly openTransports: OpenTransports,
    private readonly runtime: Runtime,
  ) {
    runtime.metrics.computed('neardns_upstream_healthy', '1 unless the upstream fails its health checks.', () =>
      this.health().map(({ address, healthy }) => [{ to: address }, Number(healthy)]),
    );
  }

  acquire(server: Server, config: ForwardConfig): Upstream {
    const key = JSON.stringify([
      server,
      config.health,
      config.transport === 'tcp',
      config.tls,
      config.idleMs,
      config.maxAgeMs,
    ]);
    const entry = this.held.get(key) ?? {
      upstream: new Upstream(server, config, this.openTransports(server, config), this.runtime),
      users: 0,
    };
    this.held.set(key, entry);
    entry.users++;
    return entry.upstream;
  }

  release(upstream: Upstream): void {
    for (const [key, entry] of this.held) {
      if (entry.upstream !== upstream || --entry.users > 0) continue;
      this.held.delete(key);
      upstream.close();
    }
  }

  health(): { address: string; healthy: boolean }[] {
    const byAddress = new Map<string, boolean>();
    for (const { upstream } of this.held.values()) {
      byAddress.set(upstream.label, (byAddress.get(upstream.label) ?? true) && !upstream.health.down);
    }
    return [...byAddress].map(([address, healthy]) => ({ address, healthy }));
  }
}
