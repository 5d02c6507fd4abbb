import { formatEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { Server } from '../config/model.js';
import { MetricValue } from '../telemetry/metrics.js';
import type { Question } from '../wire/message.js';
import { Flag } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import type { Request } from '../wire/request.js';
import { connector } from './connect.js';
import { nodeDatagrams } from './datagrams.js';
import { HttpsTransport } from './https.js';
import { TcpConnection, type TcpQuery } from './tcp-connection.js';
import type { Outcome, Transport } from './transport.js';
import { UdpPool } from './udp-pool.js';

interface OneQuery {
  readonly server: Server;
  readonly question: Question;
  readonly protocol: Protocol;
  readonly timeoutMs: number;
  readonly bits?: Pick<Request, 'dnssecOk' | 'checkingDisabled'>;
  /** Many queries share the ports of one pool, because each new port costs a conntrack entry. */
  readonly pool?: UdpPool;
  /** A truncated reply is given as it is, and not asked for over TCP. */
  readonly staysOnUdp?: boolean;
}

export const udpPoolTo = (server: Server, clock: Clock, hopLimit?: number): UdpPool =>
  new UdpPool(nodeDatagrams(server, hopLimit), clock, new MetricValue());

function streamTo(server: Server, clock: Clock): Transport {
  const connect = connector(server, {});
  const https = server.tls?.https;
  if (https) return new HttpsTransport({ server, https, connect, idleMs: 0, maxAgeMs: 0 }, clock);
  const connection = new TcpConnection<TcpQuery & { done(outcome: Outcome): void }>(connect(), clock, 0, {
    ignored: new MetricValue(),
    onOutcome: ({ done }, outcome) => done(outcome),
  });
  const close = (): void => connection.destroy();
  return {
    send(request, done) {
      connection.send({ request, done });
      return close;
    },
    close,
  };
}

/** One query outside any policy or metric, for self-tests and diagnosis. It never rejects. */
export async function askOnce(query: OneQuery, clock: Clock): Promise<Outcome> {
  const { server, question, protocol, timeoutMs, bits, pool, staysOnUdp } = query;
  const overStream = protocol === 'tcp' || server.tls;
  const transport = overStream ? streamTo(server, clock) : (pool ?? udpPoolTo(server, clock));
  const request = { question, edns: true, authenticData: true, ...bits };
  const outcome = await new Promise<Outcome>((resolve) => {
    const finish = (result: Outcome): void => {
      cancelQuery();
      cancelTimer();
      if (transport !== pool) transport.close();
      resolve(result);
    };
    const cancelQuery = transport.send(request, finish);
    const cancelTimer = clock.after(timeoutMs, () =>
      finish(new Error(`no reply from ${formatEndpoint(server)} in ${timeoutMs} ms`)),
    );
  });
  const needsTcp = !overStream && !staysOnUdp && !(outcome instanceof Error) && outcome.flags & Flag.TC;
  return needsTcp ? askOnce({ ...query, protocol: 'tcp' }, clock) : outcome;
}
