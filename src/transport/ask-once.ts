import { formatEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { Server } from '../config/model.js';
import { MetricValue } from '../telemetry/metrics.js';
import type { Question } from '../wire/message.js';
import { Flag } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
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
}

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

/** One query outside any pool, policy or metric, for self-tests and diagnosis. It never rejects. */
export async function askOnce(query: OneQuery, clock: Clock): Promise<Outcome> {
  const { server, question, protocol, timeoutMs } = query;
  const overStream = protocol === 'tcp' || server.tls;
  const transport = overStream ? streamTo(server, clock) : new UdpPool(nodeDatagrams(server), clock, new MetricValue());
  const request = { question, edns: true, authenticData: true };
  const outcome = await new Promise<Outcome>((resolve) => {
    const finish = (result: Outcome): void => {
      cancelQuery();
      cancelTimer();
      transport.close();
      resolve(result);
    };
    const cancelQuery = transport.send(request, finish);
    const cancelTimer = clock.after(timeoutMs, () =>
      finish(new Error(`no reply from ${formatEndpoint(server)} in ${timeoutMs} ms`)),
    );
  });
  const needsTcp = !overStream && !(outcome instanceof Error) && outcome.flags & Flag.TC;
  return needsTcp ? askOnce({ ...query, protocol: 'tcp' }, clock) : outcome;
}
