import { formatEndpoint } from '../base/address.js';
import type { ForwardConfig, Server } from '../config/model.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import { connector, type TlsSnapshots } from './connect.js';
import { ConnectionBudget } from './connection-budget.js';
import type { Datagrams } from './datagrams.js';
import { HttpsTransport } from './https.js';
import { SocketBudget, socketLimit } from './socket-budget.js';
import { TcpPool } from './tcp-pool.js';
import type { Transports } from './transport.js';
import { UdpPool } from './udp-pool.js';

/** How a server is used. Forwards that agree on all of this share the server's connections and its health. */
export interface ConnectionSpec extends Pick<ForwardConfig, 'health' | 'transport' | 'idleMs' | 'maxAgeMs'> {
  readonly tls: TlsSnapshots;
  /** The server is a member of cluster DNS. */
  readonly isMember?: boolean;
}

export type OpenTransports = (server: Server, connection: ConnectionSpec, runtime: Runtime) => Transports;

export function networkTransports(datagrams: Datagrams): OpenTransports {
  const limit = socketLimit();
  const [budget, connections] = [new SocketBudget(limit), new ConnectionBudget(limit / 2)];
  return (server, { tls, idleMs, maxAgeMs }, { metrics, clock }) => {
    const to = formatEndpoint(server);
    const https = server.tls?.https;
    const labels = { proxy_name: 'forward', to, proto: https ? 'https' : server.tls ? 'tcp-tls' : 'tcp' };
    const counters = {
      reused: metrics.counter('coredns_proxy_conn_cache_hits_total', 'Queries sent on an open connection.', labels),
      opened: metrics.counter('coredns_proxy_conn_cache_misses_total', 'Queries that opened a connection.', labels),
      ignored: metrics.counter('neardns_upstream_ignored_replies_total', 'Replies that matched no waiting query.', {
        to,
      }),
    };
    const options = { connect: connector(server, tls), idleMs, maxAgeMs, counters };
    const openSocket = budget.limit(datagrams(server), to, clock, overflowCounter(metrics, 'upstream_sockets'));
    return {
      udp: new UdpPool(openSocket, clock, counters.ignored),
      tcp: https
        ? new HttpsTransport({ ...options, server, https }, clock)
        : new TcpPool({ ...options, ...connections.share(options.connect) }, clock),
    };
  };
}
