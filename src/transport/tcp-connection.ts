import type { Duplex } from 'node:stream';
import { afterBatch, type Clock } from '../base/clock.js';
import { unpredictable16 } from '../base/random.js';
import { MIB } from '../base/units.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { read16 } from '../wire/bytes.js';
import { FrameReader, frame } from '../wire/framing.js';
import { readReply } from '../wire/reply.js';
import { encodeRequest, type Request } from '../wire/request.js';
import { ConnectionLost, type Outcome } from './transport.js';

export interface TcpQuery {
  readonly request: Request;
}

interface Owner<Sent extends TcpQuery> {
  /** The metric counts the replies that match no query. */
  readonly ignored: MetricValue;
  onOutcome(query: Sent, outcome: Outcome, connection: TcpConnection<Sent>): void;
}

/** A server that reads nothing cannot make us hold more than this. */
const MAX_UNSENT_BYTES = MIB;

/** One connection with any number of queries in flight, whose replies may come in any order (RFC 7766). */
export class TcpConnection<Sent extends TcpQuery = TcpQuery> {
  /** The connection last delivered a reply at this time or, if later, began to wait for one. */
  progressAt: number;
  /** The server has replied on the connection, which shows that it has accepted it. */
  accepted = false;
  closed = false;
  /** This many of the queries have not been cancelled. */
  wanted = 0;
  /** The oldest query comes first. A cancelled one stays as undefined, since the server may still be busy with it. */
  readonly queries: (Sent | undefined)[] = [];
  /** Each query has its ID here. Replies mostly come in order, so two lists are quicker than a Map, and leave no garbage. */
  private readonly ids: number[] = [];
  private readonly reader = new FrameReader();
  private unsent = '';

  constructor(
    private readonly socket: Duplex,
    private readonly clock: Clock,
    /** From this time on, the connection closes as soon as it is idle. */
    public retireAt: number,
    private readonly owner: Owner<Sent>,
  ) {
    this.progressAt = clock.now();
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.fail(error.message));
    for (const event of ['end', 'close']) socket.on(event, () => this.fail('the server closed the connection'));
  }

  get idle(): boolean {
    return this.queries.length === 0 && !this.closed;
  }

  send(query: Sent): void {
    let id = unpredictable16();
    while (this.ids.includes(id)) id = unpredictable16();
    if (this.idle) this.progressAt = this.clock.now();
    this.ids.push(id);
    this.queries.push(query);
    this.wanted++;
    // The queries of one batch leave in one write.
    if (this.unsent === '') afterBatch(() => this.flush());
    this.unsent += frame(encodeRequest(query.request, id));
  }

  cancel(query: Sent): void {
    const index = this.queries.indexOf(query);
    if (index < 0) return;
    this.queries[index] = undefined;
    if (--this.wanted === 0) this.destroy();
  }

  /** Closes the connection without telling its queries. */
  destroy(): void {
    this.closed = true;
    this.socket.destroy();
  }

  private flush(): void {
    if (this.socket.writableLength > MAX_UNSENT_BYTES) this.fail('the server reads nothing');
    if (!this.closed) this.socket.write(this.unsent, 'latin1');
    this.unsent = '';
  }

  private receive(chunk: Buffer): void {
    const { reader, queries } = this;
    const now = this.clock.now();
    for (reader.push(chunk); !this.closed && reader.next(); ) {
      const bytes = reader.bytes();
      const id = read16(bytes, 0);
      const index = this.ids.indexOf(id);
      const query = index < 0 ? undefined : queries[index];
      const reply = query && readReply(bytes, query.request, id);
      if (!query || !reply) {
        if (query || index < 0) this.owner.ignored.value++;
        else this.remove(index);
        continue;
      }
      this.progressAt = now;
      this.accepted = true;
      this.remove(index);
      if (--this.wanted === 0 && (queries.length > 0 || now >= this.retireAt)) this.destroy();
      this.owner.onOutcome(query, reply, this);
    }
  }

  private fail(reason: string): void {
    if (this.closed) return;
    this.destroy();
    const error = new ConnectionLost(reason);
    while (this.queries.length > 0) {
      const [query] = this.queries;
      this.remove(0);
      if (query) this.owner.onOutcome(query, error, this);
    }
  }

  private remove(index: number): void {
    if (index === 0) {
      this.ids.shift();
      this.queries.shift();
    } else {
      this.ids.splice(index, 1);
      this.queries.splice(index, 1);
    }
  }
}
