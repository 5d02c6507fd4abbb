import { type Clock, within } from '../../base/clock.js';
import { andThen, type MaybeAsync } from '../../base/maybe-async.js';
import { STALE_WAIT_MS } from '../../config/defaults.js';
import type { CacheConfig } from '../../config/model.js';
import { Answer, failure, withWire } from '../../wire/answer.js';
import { isWithinAny } from '../../wire/name.js';
import { isConclusive, RCODE_MASK, Rcode } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import type { Resolver, Stage } from '../stage.js';
import type { CacheCounters } from './counters.js';
import { isOutdated, stampsHold } from './freshness.js';
import { type Lifetime, lifetimeOf } from './lifetime.js';
import { type CacheScope, type CacheStore, Entry, keyOf, variantOf } from './store.js';

/** The one upstream query that identical misses share. */
interface Flight {
  readonly answer: Promise<Answer>;
  readonly startedAt: number;
  /** The answer, or undefined once it is too late for clients that have a stale one to fall back on. */
  inTime: Promise<Answer | undefined> | undefined;
  waiters: number;
}

/** A zone's flights, shared by its listeners and kept through reloads. */
export class Flights {
  readonly byQuestion = new Map<string, Flight>();
  waiters = 0;
}

export interface CacheOptions {
  readonly config: CacheConfig;
  readonly store: CacheStore;
  readonly scope: CacheScope;
  readonly flights: Flights;
  readonly counters: CacheCounters;
  readonly clock: Clock;
}

/** Clients that join a flight hold memory without holding a place under `maxConcurrent`. */
const MAX_WAITERS_PER_FLIGHT = 2000;
const MAX_WAITERS_PER_ZONE = 8000;
/** With short TTLs a tenth of the life would pass between two queries. */
const MIN_PREFETCH_LEAD_MS = 500;

class Cache {
  private readonly config: CacheConfig;
  private readonly counters: CacheCounters;
  private readonly coversAll: boolean;

  constructor(
    private readonly options: CacheOptions,
    private readonly next: Resolver,
  ) {
    this.config = options.config;
    this.counters = options.counters;
    this.coversAll = this.config.zones.includes('.');
  }

  resolve(query: Query): MaybeAsync<Answer> {
    if (!this.coversAll && !isWithinAny(query.name, this.config.zones)) return this.next(query);
    this.counters.requests.value++;
    const entry = this.find(query);
    if (!entry) return this.fetch(query, undefined);
    const ageMs = query.receivedAt - entry.storedAt;
    const lifeMs = entry.ttl * 1000;
    if (ageMs >= lifeMs) return this.fetch(query, entry);
    entry.hits++;
    // No prefetch starts in the first tenth of a life, and most hits need no more thought than that.
    if (ageMs * 10 > lifeMs) this.considerPrefetch(query, entry, lifeMs - ageMs);
    const answer = this.hit(entry);
    if (!this.config.keepTtl && ageMs > 0) answer.age = (ageMs / 1000) | 0;
    return answer;
  }

  private find(query: Query): Entry | undefined {
    const { store, scope } = this.options;
    const key = keyOf(scope, query);
    const entry = store.find(key, scope, query);
    if (!entry || !isOutdated(entry)) return entry;
    store.remove(key);
    this.counters.outdated.value++;
    return undefined;
  }

  private hit(entry: Entry): Answer {
    (entry.type === 'success' ? this.counters.successHits : this.counters.denialHits).value++;
    const answer = new Answer(entry.wire, 'cache');
    answer.stamps = entry.stamps;
    return answer;
  }

  private considerPrefetch(query: Query, entry: Entry, leftMs: number): void {
    const { prefetch } = this.config;
    if (!prefetch || entry.hits < prefetch.hits || entry.troubled) return;
    if (leftMs > Math.max(entry.ttl * 10 * prefetch.percent, Math.min(MIN_PREFETCH_LEAD_MS, entry.ttl * 250))) return;
    // Once is enough, whatever comes of it.
    entry.hits = -(2 ** 30);
    this.counters.prefetches.value++;
    this.launch(query);
  }

  private fetch(query: Query, expired: Entry | undefined): MaybeAsync<Answer> {
    const stale = expired && this.isUsableStale(expired, query.receivedAt) ? expired : undefined;
    const flight = this.launch(query);
    if (flight instanceof Answer) return stale && !flight.conclusive ? this.staleHit(stale) : this.miss(flight);
    const waitMs = stale ? flight.startedAt + this.staleWaitMs(stale) - query.receivedAt : Number.POSITIVE_INFINITY;
    if (stale && waitMs <= 0) return this.staleHit(stale);
    if (!this.join(flight)) {
      return stale ? this.staleHit(stale) : this.miss(failure(Rcode.REFUSED, 'cache', 'too many clients are waiting'));
    }
    if (!stale) {
      this.counters.misses.value++;
      return flight.answer;
    }
    flight.inTime ??= within(this.options.clock, waitMs, flight.answer).then((done) =>
      done ? flight.answer : undefined,
    );
    return flight.inTime.then((answer) => {
      if (answer?.conclusive) return this.miss(answer);
      // A push may have come during the wait.
      return isOutdated(stale) ? flight.answer.then((late) => this.miss(late)) : this.staleHit(stale);
    });
  }

  private miss(answer: Answer): Answer {
    this.counters.misses.value++;
    return answer;
  }

  private staleHit(entry: Entry): Answer {
    this.counters.stale.value++;
    const answer = this.hit(entry);
    answer.stale = true;
    return answer;
  }

  private isUsableStale(entry: Entry, now: number): boolean {
    const { stale } = this.config;
    if (!stale || !isConclusive(entry.wire.charCodeAt(3) & RCODE_MASK)) return false;
    return now < entry.storedAt + (entry.ttl + stale.windowSeconds) * 1000;
  }

  private staleWaitMs(entry: Entry): number {
    const configured = this.config.stale?.waitMs ?? 0;
    // Our own inference is not served unchecked. An upstream that has just failed is not waited for at length again.
    if (entry.inferred) return Math.max(configured, STALE_WAIT_MS.IfSlow);
    return entry.troubled ? Math.min(configured, STALE_WAIT_MS.IfSlow) : configured;
  }

  private join(flight: Flight): boolean {
    const { flights } = this.options;
    if (flight.waiters > 0 && (flight.waiters >= MAX_WAITERS_PER_FLIGHT || flights.waiters >= MAX_WAITERS_PER_ZONE)) {
      this.counters.tooManyWaiters.value++;
      return false;
    }
    flight.waiters++;
    flights.waiters++;
    return true;
  }

  private launch(query: Query): Flight | Answer {
    const { flights } = this.options;
    const { table } = this.options.scope;
    const key = `${query.type} ${variantOf(query)} ${query.name}`;
    const existing = flights.byQuestion.get(key);
    if (existing) return existing;
    const shared = query.shared();
    const epoch = table?.epoch;
    const result = this.next(shared);
    if (result instanceof Answer) return this.absorb(shared, result);

    const land = (): void => {
      flights.byQuestion.delete(key);
      flights.waiters -= flight.waiters;
    };
    const arrive = (answer: Answer): Answer => {
      land();
      return this.absorb(shared, answer);
    };
    const onReply = (answer: Answer): MaybeAsync<Answer> => {
      // A push has overtaken this reply. Clients that came after the push deserve better.
      const overtaken = table?.epoch !== epoch && this.disagrees(answer);
      if (!overtaken) return arrive(answer);
      return andThen(this.next(shared), (again) => arrive(again.conclusive ? again : answer));
    };
    const flight: Flight = { answer: result.then(onReply), startedAt: query.receivedAt, inTime: undefined, waiters: 0 };
    // A bug below must not leave the question blocked for ever. Its waiters get the error.
    flight.answer.catch(() => flights.byQuestion.get(key) === flight && land());
    flights.byQuestion.set(key, flight);
    return flight;
  }

  /** The reply comes from a replica that is behind, or ahead of, the one that we are subscribed to. */
  private disagrees({ stamps }: Answer): boolean {
    const { table } = this.options.scope;
    return stamps !== undefined && table?.live === true && !stampsHold(stamps, table);
  }

  /** Stores what may be stored, and returns the answer with its TTLs held to the zone's limits. */
  private absorb(query: Query, answer: Answer): Answer {
    if (!answer.conclusive) {
      this.absorbFailure(query, answer);
      return answer;
    }
    const { store, scope } = this.options;
    const { wire, type, ttl } = lifetimeOf(answer.wire, query, this.config);
    if (this.disagrees(answer)) this.counters.drops.value++;
    else if (ttl > 0 && !answer.stale && !isWithinAny(query.name, this.config[type].except))
      this.put(query, answer, { wire, type, ttl });
    // The truth has changed, so what we held must not come back as a stale answer.
    else if (!answer.stale && this.find(query)) store.remove(keyOf(scope, query));
    return wire === answer.wire ? answer : withWire(answer, wire);
  }

  /** An error never replaces good data. Our own errors, such as overload, are never stored. */
  private absorbFailure(query: Query, answer: Answer): void {
    const { failureSeconds } = this.config;
    const held = this.find(query);
    if (held) held.troubled = true;
    const now = this.options.clock.now();
    if (held && (now < held.storedAt + held.ttl * 1000 || this.isUsableStale(held, now))) return;
    const isUpstreams = answer.source === 'forward' && answer.error === undefined;
    if (failureSeconds > 0 && isUpstreams && answer.rcode === Rcode.SERVFAIL) {
      this.put(query, answer, { wire: answer.wire, type: 'denial', ttl: failureSeconds });
    }
  }

  private put(query: Query, answer: Answer, { wire, type, ttl }: Lifetime): void {
    const { store, scope, clock } = this.options;
    const entry = new Entry(scope, wire, variantOf(query), type, Math.floor(clock.now()), ttl);
    entry.stamps = answer.stamps;
    entry.inferred = answer.source === 'push';
    entry.epoch = scope.table?.epoch ?? -1;
    store.put(keyOf(scope, query), entry);
  }
}

export function cacheStage(options: CacheOptions): Stage {
  return (next) => {
    const cache = new Cache(options, next);
    return (query) => cache.resolve(query);
  };
}
