import type { Duplex } from 'node:stream';
import type { Cancel, Clock } from '../base/clock.js';
import { unpredictable16 } from '../base/random.js';
import { MIB } from '../base/units.js';
import type { Cell } from '../telemetry/metrics.js';
import { read16 } from '../wire/bytes.js';
import { FrameReader, frame } from '../wire/framing.js';
import { encodeRequest, type Request, readReply } from '../wire/request.js';
import type { Outcome } from './transport.js';

/** The connection ended with the query unanswered. */
export class ConnectionLost extends Error {}

interface Exchange {
  readonly request: Request;
  readonly done: (outcome: Outcome) => void;
}

/** A server that reads nothing cannot make us hold more than this. */
const MAX_UNSENT_BYTES = MIB;

/** One connection with any number of queries in flight, whose replies may come in any order (RFC 7766). */
export class TcpConnection {
  /** When it last delivered a reply or, if later, began to wait for one. */
  progressAt: number;
  /** It takes no new query, and closes after its last reply. */
  retired = false;
  private readonly exchanges = new Map<number, Exchange>();
  private readonly reader = new FrameReader();
  private unsent = '';

  constructor(
    private readonly socket: Duplex,
    private readonly clock: Clock,
    readonly retireAt: number,
    private readonly ignored: Cell,
  ) {
    this.progressAt = clock.now();
    let reason = 'the server closed the connection';
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => {
      reason = error.message;
    });
    socket.on('end', () => this.destroy());
    socket.on('close', () => this.failAll(reason));
  }

  get inFlight(): number {
    return this.exchanges.size;
  }

  send(request: Request, done: Exchange['done']): Cancel {
    let id = unpredictable16();
    while (this.exchanges.has(id)) id = unpredictable16();
    if (this.inFlight === 0) this.progressAt = this.clock.now();
    const exchange = { request, done };
    this.exchanges.set(id, exchange);
    // The queries of one batch leave in one write.
    if (this.unsent === '') process.nextTick(() => this.flush());
    this.unsent += frame(encodeRequest(request, id));
    return () => {
      if (this.exchanges.get(id) === exchange) this.forget(id);
    };
  }

  retire(): void {
    this.retired = true;
    if (this.inFlight === 0) this.destroy();
  }

  destroy(): void {
    this.retired = true;
    this.socket.destroy();
  }

  private flush(): void {
    if (this.socket.writableLength > MAX_UNSENT_BYTES) this.destroy();
    if (!this.socket.destroyed) this.socket.write(this.unsent, 'latin1');
    this.unsent = '';
  }

  private forget(id: number): void {
    this.exchanges.delete(id);
    if (this.retired) this.retire();
  }

  private receive(chunk: Buffer): void {
    const { reader } = this;
    const now = this.clock.now();
    for (reader.push(chunk); reader.next(); ) {
      const bytes = reader.bytes();
      const id = read16(bytes, 0);
      const exchange = this.exchanges.get(id);
      const reply = exchange ? readReply(bytes, exchange.request, id) : 'foreign';
      if (!exchange || reply === 'foreign') {
        this.ignored.value++;
        continue;
      }
      this.progressAt = now;
      this.forget(id);
      exchange.done(reply === 'damaged' ? new Error('the reply is malformed') : reply);
    }
  }

  private failAll(reason: string): void {
    this.retired = true;
    const error = new ConnectionLost(reason);
    for (const [id, { done }] of this.exchanges) {
      this.exchanges.delete(id);
      done(error);
    }
  }
}
