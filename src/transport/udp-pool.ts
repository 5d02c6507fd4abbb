import { type Cancel, type Clock, TICK_MS, Timer } from '../base/clock.js';
import { unpredictable16 } from '../base/random.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { type Bytes, read16 } from '../wire/bytes.js';
import { readReply } from '../wire/reply.js';
import { encodeRequest, type Request } from '../wire/request.js';
import type { DatagramSocket } from './datagrams.js';
import type { OpenWithinBudget } from './socket-budget.js';
import type { Outcome, Transport } from './transport.js';

// docs/internals/upstreams.md works out a forger's odds from these three limits.
const POOL_SIZE = 128;
const MAX_USES = 64;
/** A repeat comes no sooner than this, so it never leaves from the port that got no reply. */
const LIFETIME_MS = 1000;
/** Queries that follow each other this closely share a port, so that they leave in one system call. */
const BURST_MS = 1;

const MAX_SPARES = 32;

const EXHAUSTED = new Error('too many queries are waiting for upstreams');

interface UdpQuery {
  readonly request: Request;
  readonly done: (outcome: Outcome) => void;
  /** A query that has ended has no port. */
  port: Port | undefined;
  id: number;
  isResent: boolean;
}

/** One socket, on a source port that the kernel drew at random. */
interface Port {
  readonly socket: DatagramSocket;
  /** The queries that wait for a reply. There are too few for a Map to pay. */
  readonly waiting: UdpQuery[];
  readonly retireAt: number;
  uses: number;
  /** A retired port takes no more queries, and closes when the last one ends. */
  isRetired: boolean;
}

/**
 * The source ports for one server. Each query has a random ID, and leaves from a port drawn at random from the pool
 * (RFC 5452). Ports are shared because each new one costs three system calls and a conntrack entry.
 */
export class UdpPool implements Transport {
  private readonly ports = new Array<Port | undefined>(POOL_SIZE).fill(undefined);
  /** These ports are opened ahead and together, because opening one for a waiting query took 6% of a miss's CPU. */
  private spares: Port[] = [];
  /** The pool has needed this many new ports since the last sweep. */
  private needed = 0;
  private latest: Port | undefined = undefined;
  private burstEndsAt = 0;
  /** Old ports are closed together. A timer for each woke the agent for every other miss. */
  private readonly sweeper = new Timer(this.clock);

  /** @param ignored The metric counts the replies that match no query. */
  constructor(
    private readonly openSocket: OpenWithinBudget,
    private readonly clock: Clock,
    private readonly ignored: MetricValue,
  ) {}

  send(request: Request, done: (outcome: Outcome) => void): Cancel {
    const query: UdpQuery = { request, done, port: undefined, id: 0, isResent: false };
    const port = this.draw();
    if (!port) return this.clock.after(0, () => done(EXHAUSTED));
    this.put(query, port);
    return () => this.remove(query);
  }

  close(): void {
    this.needed = 0;
    this.sweep(Number.POSITIVE_INFINITY);
  }

  private sweep(now: number): void {
    for (const port of this.ports) if (port && now >= port.retireAt) this.retire(port);
    // A spare that has waited gives way to a new one, so that a forger has no time to find it.
    for (const port of this.spares) this.retire(port);
    const count = Math.min(this.needed, MAX_SPARES);
    this.spares = Array.from({ length: count }, () => this.open(now, false)).filter((port) => port !== undefined);
    this.needed = 0;
    if (!this.usable(now) && this.spares.length === 0) this.sweeper.clear();
  }

  private usable(now: number): Port | undefined {
    return this.ports.find((port) => isUsable(port, now));
  }

  private draw(): Port | undefined {
    const now = this.clock.now();
    if (now < this.burstEndsAt && this.latest?.isRetired === false) return this.latest;
    const index = unpredictable16() % POOL_SIZE;
    const drawn = this.ports[index];
    if (!isUsable(drawn, now)) {
      if (drawn) this.retire(drawn);
      this.needed++;
      const spare = this.spares.pop();
      if (spare && !isUsable(spare, now)) this.retire(spare);
      this.ports[index] = isUsable(spare, now) ? spare : this.open(now, !this.usable(now));
      this.sweeper.repeat(TICK_MS, () => this.sweep(this.clock.now()));
    }
    this.latest = this.ports[index] ?? this.usable(now);
    this.burstEndsAt = Math.min(now + BURST_MS, this.latest?.retireAt ?? 0);
    return this.latest;
  }

  private open(now: number, mayEvict: boolean): Port | undefined {
    const socket = this.openSocket(
      (received) => (typeof received === 'string' ? this.receive(port, received) : this.fail(port, received)),
      mayEvict,
    );
    if (!socket) return undefined;
    const port: Port = { socket, waiting: [], retireAt: now + LIFETIME_MS, uses: 0, isRetired: false };
    return port;
  }

  private put(query: UdpQuery, port: Port): void {
    query.port = port;
    do query.id = unpredictable16();
    while (withId(port, query.id));
    port.waiting.push(query);
    port.socket.send(encodeRequest(query.request, query.id));
    if (++port.uses === MAX_USES) this.retire(port);
  }

  private remove(query: UdpQuery): void {
    const { port } = query;
    if (!port) return;
    query.port = undefined;
    const last = port.waiting.pop();
    if (last && last !== query) port.waiting[port.waiting.indexOf(query)] = last;
    if (port.isRetired && port.waiting.length === 0) port.socket.close();
  }

  private retire(port: Port): void {
    if (port.isRetired) return;
    port.isRetired = true;
    if (port.waiting.length === 0) port.socket.close();
  }

  private receive(port: Port, bytes: Bytes): void {
    const query = withId(port, read16(bytes, 0));
    const reply = query && readReply(bytes, query.request, query.id);
    if (!query || !reply) {
      this.ignored.value++;
      return;
    }
    this.remove(query);
    query.done(reply);
  }

  /** A socket's error does not say which query caused it. So each is sent again, from a port of its own if one is free. */
  private fail(port: Port, error: Error): void {
    this.retire(port);
    while (port.waiting.length > 0) {
      const [query] = port.waiting;
      this.remove(query);
      const mayResend = port.uses > 1 && !query.isResent;
      const own = mayResend ? this.open(this.clock.now(), false) : undefined;
      const next = mayResend ? (own ?? this.draw()) : undefined;
      query.isResent = true;
      if (next) this.put(query, next);
      else query.done(error);
      if (own) this.retire(own);
    }
  }
}

const isUsable = (port: Port | undefined, now: number): boolean => port?.isRetired === false && now < port.retireAt;

function withId({ waiting }: Port, id: number): UdpQuery | undefined {
  for (let index = 0; index < waiting.length; index++) if (waiting[index].id === id) return waiting[index];
  return undefined;
}
