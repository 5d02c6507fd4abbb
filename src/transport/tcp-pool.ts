import type { Duplex } from 'node:stream';
import { jitter } from '../base/backoff.js';
import { type Cancel, type Clock, Timer } from '../base/clock.js';
import { appended, NONE } from '../base/lists.js';
import type { MetricValue } from '../telemetry/metrics.js';
import type { Request } from '../wire/request.js';
import { TcpConnection, type TcpQuery } from './tcp-connection.js';
import type { Outcome, SendBudget, Transport } from './transport.js';

export interface PoolOptions {
  readonly connect: () => Duplex;
  /** Whether a pool that holds this many connections may open another. It must allow the first. */
  readonly mayOpen?: (held: number) => boolean;
  readonly idleMs: number;
  /** An age of 0 sets no limit. */
  readonly maxAgeMs: number;
  readonly counters: { readonly reused: MetricValue; readonly opened: MetricValue; readonly ignored: MetricValue };
}

/** Every open connection counts, whatever its state. */
const MAX_CONNECTIONS = 256;
/** Idle connections beyond this number close at the next sweep, since each holds a place at the server. */
const KEPT_CONNECTIONS = 4;
const SWEEP_MS = 1000;
/** Above this rate, queries share a connection that is answering promptly. A write for each would halve the throughput. */
const SOLO = { queries: 16, perMs: 50 };
const PROMPT_MS = 5;
/** Once queries have been seen to hold each other up, sharing stops for this long. */
const SHARING_PAUSE_MS = 100;
const CHECK_MS = 10;
/** A query is held up once this many checks find it behind another. Unlike a time, a count leaves out the pauses of our own process. */
const HELD_UP_CHECKS = 6;
/** A query that has had a connection to itself for this long is a slow one. */
const SLOW_MS = 200;
/** The limit stays well below the 1,024 open queries at which our resolver stops reading from a connection. */
const MAX_PARKED = 512;
/**
 * A query that is held up or whose connection is lost may be sent again this often. A server that has answered lately
 * is worth many tries: a Service address keeps leading to a dead pod for a while, and some servers close after a fixed
 * number of queries.
 */
const MAX_RESENDS = { lately: 12, otherwise: 4 };
const LATELY_MS = 10_000;
/** A connection that takes much longer to open than the last one has been sent to a lost node. */
const MIN_CONNECT_TIMEOUT_MS = 150;
/** A firewall that drops TCP says nothing, so this long without a handshake counts as a failure to connect. */
const UNREACHABLE_MS = 300;

/** One caller's query, which may be on several connections at once. The first reply wins. */
interface Job extends TcpQuery {
  /** The query's copies are on these connections, newest last. */
  copies: readonly Connection[];
  sentAt: number;
  /** This many checks have found the newest copy behind another query. */
  checks: number;
  /** The query is slow, and has been moved behind others on purpose. */
  isParked: boolean;
  readonly budget: SendBudget;
  readonly done: (outcome: Outcome) => void;
}

type Connection = TcpConnection<Job>;

const mayResend = (job: Job | undefined): boolean => job !== undefined && job.budget.spent < MAX_RESENDS.lately;

function cancel(job: Job): void {
  for (const connection of job.copies) connection.cancel(job);
}

/**
 * The connections to one server, over TCP or TLS. Many servers, CoreDNS among them, read a connection's next query only
 * when they have answered the last, and nothing tells us which do. So a query gets a connection to itself. Where it
 * has to share one, it is sent again on another as soon as it is held up.
 */
export class TcpPool implements Transport {
  private connections: Connection[] = [];
  private newest: Connection | undefined;
  private windowEnd = 0;
  private inWindow = 0;
  private wasBusy = false;
  private pausedUntil = 0;
  private answeredAt = Number.NEGATIVE_INFINITY;
  private roundTripMs = 0;
  private connectTimeoutMs: number | undefined;
  /** The server counts as unreachable from this time on, unless a connection opens. */
  private unreachableAt = Number.POSITIVE_INFINITY;
  private readonly checker = new Timer(this.clock);
  private readonly sweeper = new Timer(this.clock);
  private closed = false;

  constructor(
    private readonly options: PoolOptions,
    private readonly clock: Clock,
  ) {}

  get isUnreachable(): boolean {
    return this.clock.now() >= this.unreachableAt;
  }

  send(request: Request, done: (outcome: Outcome) => void, again = false, budget = { spent: 0 }): Cancel {
    const now = this.clock.now();
    const job: Job = { request, done, copies: NONE, sentAt: now, checks: 0, isParked: false, budget };
    // A pod that is lost closes nothing, so after a silence the connections that have been quiet are suspect too.
    if (again) this.closeQuiet(now);
    const usual = again ? this.open(now) : this.shared(now);
    this.newest = usual ?? this.unshared(now) ?? this.leastBusy();
    this.put(job, this.newest, now);
    return () => cancel(job);
  }

  close(): void {
    this.closed = true;
    for (const connection of this.connections) connection.retireAt = 0;
    this.sweep();
  }

  private readonly onOutcome = (job: Job, outcome: Outcome, connection: Connection): void => {
    if (outcome instanceof Error) {
      job.copies = job.copies.filter((other) => other !== connection);
      if (job.copies.length > 0) return;
      const isAlive = this.clock.now() - this.answeredAt < LATELY_MS;
      if (job.budget.spent < (isAlive ? MAX_RESENDS.lately : MAX_RESENDS.otherwise)) {
        this.resend(job);
        return;
      }
    } else this.answeredAt = connection.progressAt;
    if (job.copies.length > 1) cancel(job);
    job.done(outcome);
  };

  private put(job: Job, connection: Connection, now: number): void {
    if (connection.accepted || !connection.idle) this.options.counters.reused.value++;
    job.sentAt = now;
    job.checks = 0;
    job.copies = appended(job.copies, connection);
    // Nothing can hold up a query that has an accepted connection to itself. A check would be one more wake-up for it.
    if (!connection.accepted || !connection.idle) this.checker.repeat(CHECK_MS, () => this.check());
    connection.send(job);
  }

  /**
   * A server that closes each connection after use needs a new one, and a server that turns new ones away needs an
   * old one. The attempts alternate.
   */
  private resend(job: Job): void {
    const now = this.clock.now();
    const first = ++job.budget.spent % 2 === 1 ? this.open(now) : (this.firstIdle(now) ?? this.live()[0]);
    job.isParked = false;
    this.put(job, first ?? this.unshared(now) ?? this.leastBusy(), now);
  }

  private shared(now: number): Connection | undefined {
    if (now >= this.windowEnd) {
      this.wasBusy = this.inWindow > SOLO.queries && now < this.windowEnd + SOLO.perMs;
      this.windowEnd = now + SOLO.perMs;
      this.inWindow = 0;
    }
    const isBusy = ++this.inWindow > SOLO.queries || this.wasBusy;
    const { newest } = this;
    if (!isBusy || now < this.pausedUntil || !newest || newest.closed || now >= newest.retireAt) return undefined;
    if (newest.idle) return newest;
    const oldest = newest.queries[0];
    return oldest && now - oldest.sentAt < PROMPT_MS ? newest : undefined;
  }

  private unshared(now: number): Connection | undefined {
    return this.firstIdle(now) ?? this.open(now) ?? (this.parkSlowQuery(now) ? this.open(now) : undefined);
  }

  private firstIdle(now: number): Connection | undefined {
    for (const connection of this.connections) {
      if (!connection.idle) continue;
      if (now < connection.retireAt) return connection;
      connection.destroy();
    }
    return undefined;
  }

  private leastBusy(): Connection {
    return this.live().reduce((best, other) => (other.queries.length < best.queries.length ? other : best));
  }

  private live(): Connection[] {
    this.connections = this.connections.filter(({ closed }) => !closed);
    return this.connections;
  }

  /**
   * Frees a connection at the limit, by moving a slow query to where other slow ones wait. It takes the one that has
   * waited least, which loses least by being asked anew. Tells whether it found one.
   */
  private parkSlowQuery(now: number): boolean {
    let freed: Connection | undefined;
    for (const connection of this.connections) {
      const isSlow =
        connection.wanted === 1 &&
        connection.queries.some(mayResend) &&
        now - connection.progressAt >= SLOW_MS + 2 * this.roundTripMs;
      if (isSlow && (!freed || connection.progressAt > freed.progressAt)) freed = connection;
    }
    let fullest: Connection | undefined;
    for (const connection of this.connections) {
      const size = connection.queries.length;
      if (connection !== freed && size < MAX_PARKED && size > (fullest?.queries.length ?? 0)) fullest = connection;
    }
    if (!freed || !fullest) return false;
    freed.destroy();
    for (const job of freed.queries) {
      if (!job) continue;
      job.copies = job.copies.filter((connection) => connection !== freed);
      job.isParked = true;
      job.budget.spent++;
      this.put(job, fullest, now);
    }
    return true;
  }

  private check(): void {
    const now = this.clock.now();
    const busy = this.live().filter(({ idle }) => !idle);
    for (const connection of busy) if (!connection.closed && !this.relieve(connection, now)) break;
    if (busy.length === 0) this.checker.clear();
  }

  /**
   * Sends another copy of each query that is behind another, or on a connection that may not have been accepted. The
   * first copies go together, since one slow name is the usual cause. Tells whether there was room.
   */
  private relieve(connection: Connection, now: number): boolean {
    let position = 0;
    let together: Connection | undefined;
    for (const job of connection.queries) {
      const isBehind = position++ > 0;
      // A query that has been answered elsewhere is still waiting here.
      if (!job && isBehind) this.pausedUntil = now + SHARING_PAUSE_MS;
      if (!job || job.isParked || !mayResend(job) || job.copies.at(-1) !== connection || connection.closed) continue;
      const waitedMs = now - job.sentAt - 2 * this.roundTripMs;
      let other: Connection | undefined;
      if (isBehind && waitedMs >= 0 && ++job.checks >= HELD_UP_CHECKS) {
        const isFirstCopy = job.copies.length === 1;
        other = (isFirstCopy && together) || this.unshared(now);
        if (!other) return false;
        if (isFirstCopy) together = other;
        else this.pausedUntil = now + SHARING_PAUSE_MS;
      } else if (!connection.accepted && waitedMs >= SLOW_MS) {
        // A server at its own limit leaves new connections in its listen queue.
        other = this.firstIdle(now);
      }
      if (!other) continue;
      job.budget.spent++;
      this.put(job, other, now);
    }
    return true;
  }

  /** Returns nothing at the limit. */
  private open(now: number): Connection | undefined {
    const held = this.live().length;
    if (held >= MAX_CONNECTIONS || this.options.mayOpen?.(held) === false) return undefined;
    const { maxAgeMs, counters } = this.options;
    counters.opened.value++;
    const retireAt = maxAgeMs === 0 ? Number.POSITIVE_INFINITY : now + jitter(maxAgeMs, 0.3);
    const socket = this.connect(now);
    const connection: Connection = new TcpConnection(socket, this.clock, this.closed ? 0 : retireAt, {
      ignored: counters.ignored,
      onOutcome: this.onOutcome,
    });
    this.connections.push(connection);
    this.sweeper.repeat(SWEEP_MS, () => this.sweep());
    return connection;
  }

  private connect(startedAt: number): Duplex {
    const socket = this.options.connect();
    this.unreachableAt = Math.min(this.unreachableAt, startedAt + UNREACHABLE_MS);
    const onFailure = (): void => {
      this.unreachableAt = 0;
    };
    socket.once('error', onFailure);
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
      socket.off('error', onFailure);
      this.unreachableAt = Number.POSITIVE_INFINITY;
      const tookMs = this.clock.now() - startedAt;
      // A busy event loop lengthens single measurements, so the estimate rises slowly.
      this.roundTripMs = Math.min(tookMs, 1.5 * this.roundTripMs + 1);
      this.connectTimeoutMs = Math.max(4 * tookMs, MIN_CONNECT_TIMEOUT_MS);
    });
  }

  private closeIdle(test: (connection: Connection, index: number) => boolean): void {
    for (const [index, connection] of this.live().entries())
      if (connection.idle && test(connection, index)) connection.destroy();
  }

  private closeQuiet(now: number): void {
    this.closeIdle((connection) => now - connection.progressAt >= SWEEP_MS);
  }

  private sweep(): void {
    const now = this.clock.now();
    this.closeIdle(({ progressAt, retireAt }, index) => {
      const idleMs = Math.min(this.options.idleMs, index < KEPT_CONNECTIONS ? Number.POSITIVE_INFINITY : SWEEP_MS);
      return now >= retireAt || now - progressAt >= idleMs;
    });
    if (this.live().length === 0) this.sweeper.clear();
  }
}
