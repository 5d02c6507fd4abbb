import { formatEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { Server } from '../config/model.js';
import { Cell } from '../telemetry/metrics.js';
import type { Question } from '../wire/message.js';
import type { Protocol } from '../wire/query.js';
import { connector } from './connect.js';
import { nodeDatagrams } from './datagrams.js';
import { TcpConnection } from './tcp-connection.js';
import { NEEDS_TCP, type Outcome } from './transport.js';
import { udpTransport } from './udp.js';

export interface OneQuery {
  readonly server: Server;
  readonly question: Question;
  readonly protocol: Protocol;
  readonly timeoutMs: number;
}

/** One query outside any pool, policy or metric, for self-tests and diagnosis. It never rejects. */
export async function askOnce(query: OneQuery, clock: Clock): Promise<Outcome> {
  const { server, question, protocol, timeoutMs } = query;
  const overStream = protocol === 'tcp' || server.tls;
  const connection = overStream ? new TcpConnection(connector(server, {})(), clock, 0, new Cell()) : undefined;
  const transport = connection ?? udpTransport(nodeDatagrams(server), new Cell());
  const outcome = await new Promise<Outcome>((resolve) => {
    const finish = (result: Outcome): void => {
      cancelQuery();
      cancelTimer();
      connection?.destroy();
      resolve(result);
    };
    const cancelQuery = transport.send({ question, edns: true }, finish);
    const cancelTimer = clock.after(timeoutMs, () =>
      finish(new Error(`no reply from ${formatEndpoint(server)} in ${timeoutMs} ms`)),
    );
  });
  return outcome === NEEDS_TCP ? askOnce({ ...query, protocol: 'tcp' }, clock) : outcome;
}
