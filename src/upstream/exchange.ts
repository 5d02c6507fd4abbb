import type { Cancel, Clock } from '../base/clock.js';
import { appended, NONE } from '../base/lists.js';
import type { Place, Waiter, WaitingLine } from '../base/waiting-line.js';
import type { MetricValue } from '../telemetry/metrics.js';
import type { SendBudget } from '../transport/transport.js';
import { isConclusive, MIN_UDP_BYTES, RCODE_MASK } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import { type Request, withoutEdns } from '../wire/request.js';
import { Attempt, type Reply } from './attempt.js';
import type { Upstream } from './upstream.js';

/** The next upstream must be asked within 500 ms. This wait leaves a margin for a busy node. */
const NEXT_UPSTREAM_MS = 400;
/** A slow recursion takes several hundred milliseconds, and asking the same server twice does not hurry it. */
const REPEAT_MS = 1000;
/** Each repeat holds a socket. */
const MAX_REPEATS = 2;
/** How long an upstream's silence holds back the replies of those after it. CoreDNS moves on after the same time. */
const PATIENCE_MS = 2000;
/** While a reply is held back, this is how often we check whether the upstreams before it have been marked down. */
const RECHECK_MS = 100;
/** How long after the timeout a reply is still of use to the cache. */
const LATE_MS = 5000;
/** Each exchange that waits for a late reply holds a socket. */
const MAX_LATE_EXCHANGES = 200;

/** Bounds the exchanges of one forward that are done, but go on waiting for a late reply. */
export class LateSlots {
  private taken = 0;

  constructor(private readonly overflow: MetricValue) {}

  take(): boolean {
    const isFree = this.taken < MAX_LATE_EXCHANGES;
    if (isFree) this.taken++;
    else this.overflow.value++;
    return isFree;
  }

  release(): void {
    this.taken--;
  }
}

export interface ExchangeResult {
  /** A failure is described in words: there may be thousands a second, and an Error's stack is costly. */
  readonly reply: Reply | string;
  /** The reply is not that of the upstream whose view should win. */
  readonly provisional: boolean;
  /** A better reply may still come. The promise gives it, or nothing once the wait is over. */
  readonly late?: Promise<ExchangeResult | undefined> | undefined;
}

/** What a client wants to know, and how it can take the reply. */
export interface Lookup {
  readonly request: Request;
  readonly clientUdpSize: number;
  /** The client has asked for nothing that needs EDNS. */
  readonly isPlain: boolean;
  done(result: ExchangeResult): void;
}

/** These are the same for all the exchanges of one forward. */
export interface ExchangeRules {
  /**
   * Members pass a query on to the same servers, so only this many sends may arrive at all of them together. As the
   * last resort they get one, after each upstream before them has had this many.
   */
  readonly sends: number;
  /** Whether an earlier upstream's view wins over a later one's. Otherwise the first reply wins. */
  readonly ranked: boolean;
  readonly failover: readonly number[];
  readonly timeoutMs: number;
  readonly lateSlots: LateSlots;
  /** An exchange waits here for its first reply. The line's delay is `firstWaitMs`. */
  readonly firstWait: WaitingLine;
  readonly clock: Clock;
  onSilence(upstream: Upstream): void;
}

/** The first silence is noted on time, even where nothing is due to be sent then. */
export const firstWaitMs = (timeoutMs: number): number => Math.min(NEXT_UPSTREAM_MS, timeoutMs);

/** Whom one exchange asks, and how. */
interface Course {
  /** The upstreams are asked in this order. There is at least one. */
  readonly upstreams: readonly Upstream[];
  /** The upstreams from this index on are members of cluster DNS. Behind other upstreams, they are the last resort. */
  readonly firstMember: number;
  /** Whether to pass over the upstreams that are down. */
  readonly skipsDown: boolean;
  readonly protocol: Protocol;
}

/** One upstream's part in an exchange. */
interface Leg {
  readonly upstream: Upstream;
  readonly isMember: boolean;
  readonly askedAt: number;
  /** The protocol of the newest query. */
  protocol: Protocol;
  /** The upstream was down, and is asked only to see whether it is back. */
  readonly isTrial: boolean;
  /** Until this time, the leg's silence holds back the legs after it. */
  readonly patientUntil: number;
  /** The queries in flight: the first, and its repeats. */
  queries: readonly Attempt[];
  repeats: number;
  readonly budget: SendBudget;
  /** The leg's silence was last checked at this time. */
  chasedAt: number;
  /** If the upstream has answered nothing by this time, not even a health check, the query has not arrived. */
  presumedLostAt: number;
  /** Any reply has come, though perhaps one to fail over on. */
  hasReplied: boolean;
  reply: Reply | undefined;
}

const isOpen = (leg: Leg): boolean => leg.queries.length > 0;

/** Returns how many of a leg's sends are known or presumed to have arrived. */
function arrivals(leg: Leg, now: number): number {
  const isAlive = leg.upstream.health.heardAt > leg.askedAt || now < leg.presumedLostAt;
  return leg.hasReplied || (isOpen(leg) && isAlive) ? leg.repeats + 1 : 0;
}

/**
 * CoreDNS passes a query on as it came, and some servers behind it fail on EDNS. So cluster DNS gets EDNS only if the
 * client used it. Our resolver needs it for stamps, and takes the smallest size to mean the same.
 */
function plain(request: Request): Request {
  if (!request.wantsStamps) return withoutEdns(request);
  return { ...request, udpSize: MIN_UDP_BYTES, authenticData: request.needsAuthenticData };
}

function close(leg: Leg): void {
  for (const query of leg.queries) query.cancel();
  leg.queries = NONE;
}

/** Gets one reply from a list of upstreams. Silence brings in the next one while the earlier ones may still answer. */
export class Exchange implements Waiter {
  private legs: readonly Leg[] = NONE;
  private readonly deadline: number;
  private nextIndex = 0;
  private nextAt = 0;
  private readonly place: Place;
  private stopTimer: Cancel | undefined = undefined;
  /** The exchange ends with this reply or reason if nothing better comes. */
  private fallback: Reply | string | undefined = undefined;
  /** The exchange has this function only while, though done, it waits for a late reply. */
  private settleLate: ((result: ExchangeResult | undefined) => void) | undefined = undefined;

  constructor(
    private readonly lookup: Lookup,
    private readonly course: Course,
    private readonly rules: ExchangeRules,
  ) {
    const now = rules.clock.now();
    this.deadline = now + rules.timeoutMs;
    this.place = rules.firstWait.join(this, now);
    this.askNext(now);
  }

  cancel(): void {
    this.stopWaiting();
    for (const leg of this.legs) close(leg);
  }

  wake(dueAt: number): void {
    this.advance(Math.max(this.rules.clock.now(), dueAt));
  }

  /** Asks the next upstream that is up, and any before it that are due a trial. */
  private askNext(now: number): void {
    const { upstreams, skipsDown, firstMember, protocol } = this.course;
    const { sends, timeoutMs } = this.rules;
    while (this.nextIndex < upstreams.length) {
      const isMember = this.nextIndex >= firstMember;
      const upstream = upstreams[this.nextIndex++];
      if (isMember && firstMember > 0 && this.isDenied) continue;
      const isTrial = skipsDown && upstream.health.down;
      const patienceMs = isTrial ? upstream.health.takeTrial() : PATIENCE_MS;
      if (patienceMs === undefined) continue;
      const patientUntil = now + patienceMs;
      const leg: Leg = {
        upstream,
        isMember,
        askedAt: now,
        protocol,
        isTrial,
        patientUntil,
        queries: NONE,
        repeats: 0,
        budget: { spent: 0 },
        chasedAt: now,
        presumedLostAt: isTrial ? now : Number.POSITIVE_INFINITY,
        hasReplied: false,
        reply: undefined,
      };
      this.legs = appended(this.legs, leg);
      this.send(leg);
      if (!isTrial) break;
    }
    // A repeat mends most silences, so the last resort waits for it.
    const repeatedAt = this.deadline - timeoutMs + (sends - 1) * REPEAT_MS;
    const from = this.nextIndex === firstMember ? Math.max(now, repeatedAt) : now;
    this.nextAt = this.nextIndex < upstreams.length ? from + NEXT_UPSTREAM_MS : Number.POSITIVE_INFINITY;
  }

  private send(leg: Leg): void {
    const { clientUdpSize, isPlain } = this.lookup;
    const request = leg.isMember && isPlain ? plain(this.lookup.request) : this.lookup.request;
    leg.protocol = leg.upstream.usable(this.course.protocol);
    const { repeats: repeat, budget, protocol } = leg;
    const query: Attempt = new Attempt({ request, protocol, clientUdpSize, repeat, budget }, leg.upstream, (result) => {
      leg.queries = leg.queries.length === 1 ? NONE : leg.queries.filter((other) => other !== query);
      if (result instanceof Error) this.leaveTcp(leg);
      // This query has failed, but another to the same upstream may still be answered.
      if (result instanceof Error && isOpen(leg)) return;
      close(leg);
      this.onResult(leg, result);
    });
    leg.queries = appended(leg.queries, query);
  }

  /** The query that could not connect has not arrived, so the one over UDP is no repeat. */
  private leaveTcp(leg: Leg): void {
    if (leg.protocol === 'tcp' && leg.upstream.usable('tcp') === 'udp') this.send(leg);
  }

  private isLastResort(leg: Leg): boolean {
    return leg.isMember && this.course.firstMember > 0;
  }

  /** An error from the last resort must not end the wait for the upstreams before it. */
  private failsOver(leg: Leg, { message }: Reply): boolean {
    const rcode = message.flags & RCODE_MASK;
    return this.isLastResort(leg) ? !isConclusive(rcode) : this.rules.failover.includes(rcode);
  }

  /** Once enough sends have arrived at cluster DNS, its silence or its error is that of the servers behind it. */
  private isSpent(now: number): boolean {
    let arrived = 0;
    for (const leg of this.legs) if (leg.isMember) arrived += arrivals(leg, now);
    return arrived >= (this.course.firstMember === 0 ? this.rules.sends : 1);
  }

  private hasNext(now: number): boolean {
    return this.nextAt < this.deadline && !this.isSpent(now);
  }

  /** A denial is an answer, even one that `failover` lists, so it never leads to the last resort. */
  private get isDenied(): boolean {
    return typeof this.fallback === 'object' && isConclusive(this.fallback.message.flags & RCODE_MASK);
  }

  private onResult(leg: Leg, result: Reply | Error): void {
    leg.hasReplied = !(result instanceof Error);
    if (result instanceof Error) {
      if (typeof this.fallback !== 'object') this.fallback = `${leg.upstream.label}: ${result.message}`;
    } else if (this.failsOver(leg, result)) this.fallback = result;
    else leg.reply = result;
    if (this.settleLate) {
      if (leg.reply) this.endLateWait({ reply: leg.reply, provisional: this.isProvisional(leg) });
      else if (!this.legs.some(isOpen)) this.endLateWait(undefined);
    } else if (leg.reply && this.legs.length === 1) {
      this.stopWaiting();
      this.lookup.done({ reply: leg.reply, provisional: this.isProvisional(leg) });
    } else {
      if (!leg.reply && leg === this.legs.at(-1)) this.nextAt = 0;
      this.advance(this.rules.clock.now());
    }
  }

  /** Does whatever is due, and then finishes or sleeps. */
  private advance(now: number): void {
    const timedOut = now >= this.deadline;
    const best = this.legs.find(({ reply }) => reply);
    const rivals = !best ? this.legs : this.rules.ranked ? this.legs.slice(0, this.legs.indexOf(best)) : [];
    for (const leg of rivals) if (isOpen(leg) && !leg.isTrial) this.chase(leg, now);
    if (!best && !timedOut && now >= this.nextAt && this.hasNext(now)) this.askNext(now);
    if (best?.reply) {
      // The last resort is the path that pods had before, so its view is as good as any.
      const awaited = this.isLastResort(best) ? NONE : rivals.filter((leg) => this.isAwaited(leg, now));
      const recheckAt = Math.min(now + RECHECK_MS, ...awaited.map(({ patientUntil }) => patientUntil));
      if (timedOut || awaited.length === 0) this.finish(best.reply, this.isProvisional(best), rivals);
      else this.sleepUntil(recheckAt, now);
      return;
    }
    const open = this.legs.filter(isOpen);
    const hasReply = typeof this.fallback === 'object';
    const hopeful = open.filter((leg) => !(leg.isTrial && hasReply) || now < leg.patientUntil);
    if (!timedOut && (hopeful.length > 0 || this.hasNext(now))) {
      // A send that is overdue is being held back, and may be freed when a member proves to be dead.
      const dueAt = this.nextDueAt();
      const recheckAt = now + RECHECK_MS;
      this.sleepUntil(dueAt <= now ? recheckAt : Math.min(dueAt, hasReply ? recheckAt : this.deadline), now);
      return;
    }
    const silent = open.map(({ upstream }) => upstream.label).join(', ');
    const reason = timedOut && !hasReply ? `${silent}: i/o timeout` : this.fallback;
    this.finish(reason ?? 'every upstream is down', false, open);
  }

  private isAwaited(leg: Leg, now: number): boolean {
    const wentDown = this.course.skipsDown && !leg.isTrial && leg.upstream.health.down;
    return isOpen(leg) && now < leg.patientUntil && !wentDown;
  }

  private isProvisional(leg: Leg): boolean {
    return this.rules.ranked && leg.upstream !== this.course.upstreams[0];
  }

  /** Reports a leg's silence, and repeats its query when that is due. */
  private chase(leg: Leg, now: number): void {
    const passed = (markMs: number): boolean => leg.chasedAt < leg.askedAt + markMs && now >= leg.askedAt + markMs;
    if (passed(NEXT_UPSTREAM_MS) || passed(PATIENCE_MS)) this.rules.onSilence(leg.upstream);
    if (passed(NEXT_UPSTREAM_MS)) leg.presumedLostAt = now + NEXT_UPSTREAM_MS;
    if (passed(PATIENCE_MS)) leg.upstream.health.onSilenceSince(leg.askedAt);
    leg.chasedAt = now;
    this.leaveTcp(leg);
    if (now < this.repeatAt(leg) || now >= this.deadline || this.isSpent(now)) return;
    leg.repeats++;
    this.send(leg);
  }

  private repeatAt(leg: Leg): number {
    const repeats = isOpen(leg) && !leg.isTrial && leg.repeats < MAX_REPEATS;
    return repeats ? leg.askedAt + (leg.repeats + 1) * REPEAT_MS : Number.POSITIVE_INFINITY;
  }

  private nextDueAt(): number {
    let dueAt = this.nextAt;
    for (const leg of this.legs) dueAt = Math.min(dueAt, this.repeatAt(leg));
    return dueAt;
  }

  private sleepUntil(at: number, now: number): void {
    const dueAt = Math.min(at, this.deadline);
    // Whole milliseconds let Node keep all these timers in a few lists. Its timers may fire a little early.
    this.wait(Math.max(Math.round(dueAt - now), 0), () => this.wake(dueAt));
  }

  private wait(delayMs: number, action: () => void): void {
    this.stopWaiting();
    this.stopTimer = this.rules.clock.after(delayMs, action);
  }

  private stopWaiting(): void {
    this.place.leave();
    this.stopTimer?.();
  }

  /** @param better The legs whose reply, if it still came, would be better than this one. */
  private finish(reply: Reply | string, provisional: boolean, better: readonly Leg[]): void {
    const { lookup, rules } = this;
    // A trial's reply is also worth waiting for because it brings its upstream back.
    const kept = this.legs.filter((leg) => isOpen(leg) && (better.includes(leg) || leg.isTrial));
    if (kept.length === 0 || !rules.lateSlots.take()) {
      this.cancel();
      lookup.done({ reply, provisional });
      return;
    }
    for (const leg of this.legs) if (!kept.includes(leg)) close(leg);
    // The first query has had most time, and each repeat would hold another socket.
    for (const leg of kept) {
      for (const repeat of leg.queries.slice(1)) repeat.cancel();
      leg.queries = leg.queries.slice(0, 1);
    }
    this.legs = kept;
    const leftMs = Math.ceil(this.deadline + LATE_MS - this.rules.clock.now());
    this.wait(leftMs, () => this.endLateWait(undefined));
    const late = new Promise<ExchangeResult | undefined>((resolve) => {
      this.settleLate = resolve;
    });
    lookup.done({ reply, provisional, late: better.some(isOpen) ? late : undefined });
  }

  private endLateWait(result: ExchangeResult | undefined): void {
    this.cancel();
    this.rules.lateSlots.release();
    this.settleLate?.(result);
  }
}
