import type { Duplex } from 'node:stream';
import { jitter } from '../base/backoff.js';
import type { Cancel, Clock } from '../base/clock.js';
import type { Cell } from '../telemetry/metrics.js';
import type { Request } from '../wire/request.js';
import { ConnectionLost, TcpConnection } from './tcp-connection.js';
import type { Outcome, Transport } from './transport.js';

export interface PoolOptions {
  readonly connect: () => Duplex;
  readonly idleMs: number;
  /** 0 for no limit. */
  readonly maxAgeMs: number;
  readonly counters: { readonly reused: Cell; readonly opened: Cell; readonly ignored: Cell };
}

const MAX_CONNECTIONS = 4;
/** CoreDNS answers one query of a connection at a time, so a slow name holds up those behind it. */
const HELD_UP_MS = 20;
const BUSY_IN_FLIGHT = 128;
/** A connection that owes replies and has delivered none for this long may lead to a dead pod. */
const SILENT_MS = 400;
/**
 * A query whose connection is lost is sent again, often if the server has answered lately: a Service address keeps
 * leading to a dead pod for a while, and some servers close after a fixed number of queries.
 */
const RESENDS = { lately: 12, otherwise: 2 };
const LATELY_MS = 10_000;
/** A connection that takes much longer to open than the last one has been sent to a lost node. */
const MIN_CONNECT_TIMEOUT_MS = 150;
const SWEEP_MS = 1000;

/** Pipelined connections to one server, over TCP or TLS. */
export class TcpPool implements Transport {
  private connections: TcpConnection[] = [];
  private stopSweeping: Cancel | undefined;
  private answeredAt = Number.NEGATIVE_INFINITY;
  private connectTimeoutMs: number | undefined;

  constructor(
    private readonly options: PoolOptions,
    private readonly clock: Clock,
  ) {}

  send(request: Request, done: (outcome: Outcome) => void, again = false): Cancel {
    let resends = 0;
    const onOutcome = (outcome: Outcome): void => {
      if (!(outcome instanceof Error)) this.answeredAt = this.clock.now();
      if (outcome instanceof ConnectionLost && resends++ < this.allowedResends())
        cancel = this.pick(false).send(request, onOutcome);
      else done(outcome);
    };
    let cancel = this.pick(again).send(request, onOutcome);
    return () => cancel();
  }

  /** Queries in flight still get their replies. */
  close(): void {
    for (const connection of this.connections) connection.retire();
    this.sweep();
  }

  private allowedResends(): number {
    return this.clock.now() - this.answeredAt < LATELY_MS ? RESENDS.lately : RESENDS.otherwise;
  }

  private connect(startedAt: number): Duplex {
    const socket = this.options.connect();
    const timeoutMs = this.connectTimeoutMs;
    if (timeoutMs !== undefined) {
      const cancel = this.clock.after(timeoutMs, () => {
        // The path may simply have become slower.
        this.connectTimeoutMs = Math.min(timeoutMs * 1.5, LATELY_MS);
        socket.destroy(new Error('connecting timed out'));
      });
      socket.once('connect', cancel).once('close', cancel);
    }
    return socket.once('connect', () => {
      this.connectTimeoutMs = Math.max(4 * (this.clock.now() - startedAt), MIN_CONNECT_TIMEOUT_MS);
    });
  }

  private pick(again: boolean): TcpConnection {
    const now = this.clock.now();
    const suspectMs = again ? HELD_UP_MS : SILENT_MS;
    let leastBusy: TcpConnection | undefined;
    let usable = 0;
    for (const connection of this.connections) {
      const waitedMs = connection.inFlight === 0 ? 0 : now - connection.progressAt;
      if (now >= connection.retireAt || waitedMs >= suspectMs) connection.retire();
      if (connection.retired) continue;
      usable++;
      if (waitedMs < HELD_UP_MS && connection.inFlight < BUSY_IN_FLIGHT) return this.reuse(connection);
      if (!leastBusy || connection.inFlight < leastBusy.inFlight) leastBusy = connection;
    }
    return leastBusy && usable >= MAX_CONNECTIONS ? this.reuse(leastBusy) : this.open(now);
  }

  private reuse(connection: TcpConnection): TcpConnection {
    this.options.counters.reused.value++;
    return connection;
  }

  private open(now: number): TcpConnection {
    const { maxAgeMs, counters } = this.options;
    counters.opened.value++;
    const retireAt = maxAgeMs === 0 ? Number.POSITIVE_INFINITY : now + jitter(maxAgeMs, 0.3);
    const connection = new TcpConnection(this.connect(now), this.clock, retireAt, counters.ignored);
    this.connections = [...this.connections.filter(({ retired }) => !retired), connection];
    this.stopSweeping ??= this.clock.every(SWEEP_MS, () => this.sweep());
    return connection;
  }

  private sweep(): void {
    const now = this.clock.now();
    for (const connection of this.connections) {
      if (connection.inFlight === 0 && now - connection.progressAt >= this.options.idleMs) connection.retire();
    }
    this.connections = this.connections.filter(({ retired }) => !retired);
    if (this.connections.length > 0) return;
    this.stopSweeping?.();
    this.stopSweeping = undefined;
  }
}
