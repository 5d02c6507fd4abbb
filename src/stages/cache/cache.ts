import { type Clock, within } from '../../base/clock.js';
import type { MaybeAsync } from '../../base/maybe-async.js';
import { STALE_WAIT_MS } from '../../config/defaults.js';
import type { CacheConfig } from '../../config/model.js';
import { Answer, failure, makeAnswer, withWire } from '../../wire/answer.js';
import { isWithinAny } from '../../wire/name.js';
import { isConclusive, RCODE_MASK, Rcode } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import type { Resolver, Stage } from '../stage.js';
import type { CacheCounters } from './counters.js';
import type { Flight, Flights } from './flights.js';
import { isOutdated, stampsHold, stampsNearlyHold } from './freshness.js';
import { type Lifetime, lifetimeOf, withFoldedQuestion } from './lifetime.js';
import { type Outage, RECHECK_MS } from './outage.js';
import { type CacheScope, type CacheStore, Entry, keyOf, variantOf } from './store.js';

interface CacheOptions {
  readonly config: CacheConfig;
  readonly store: CacheStore;
  readonly scope: CacheScope;
  readonly flights: Flights;
  readonly outage: Outage;
  readonly counters: CacheCounters;
  readonly clock: Clock;
}

/** RFC 9520 asks that a failure to resolve be remembered for at least this long. */
const OWN_FAILURE_SECONDS = 1;
/** A prefetch may start this long before expiry, since a tenth of a short TTL would pass between two queries. */
const MIN_PREFETCH_LEAD_MS = 500;

/** In an outage a client waits this long for each name of its search list. */
const BRIEF_WAIT_MS = 100;

/** Whether the upstream might have told this client something else than it told the one that filled the entry. */
const isUnfitFor = ({ weakened, spelling }: Entry, query: Query): boolean =>
  (weakened && query.authenticData) || (spelling !== undefined && spelling !== query.spelledName);

const rcodeOf = (entry: Entry): number => entry.wire.charCodeAt(3) & RCODE_MASK;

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
    if (ageMs >= lifeMs || isUnfitFor(entry, query)) return this.fetch(query, entry);
    entry.hits++;
    // No prefetch starts in the first tenth of an entry's life, so those hits skip the test.
    if (ageMs * 10 > lifeMs) this.considerPrefetch(query, entry, lifeMs - ageMs);
    const answer = this.hit(entry);
    if (!this.config.keepTtl && ageMs > 0) answer.age = (ageMs / 1000) | 0;
    return answer;
  }

  private find(query: Query): Entry | undefined {
    const { store, scope } = this.options;
    const key = keyOf(scope, query);
    const entry = store.find(key, scope, query);
    if (!entry || !isOutdated(entry, this.options.clock)) return entry;
    store.remove(key);
    this.counters.outdated.value++;
    return undefined;
  }

  private hit(entry: Entry): Answer {
    (entry.type === 'success' ? this.counters.successHits : this.counters.denialHits).value++;
    const answer = new Answer(entry.wire, 'cache');
    answer.stamps = entry.stamps;
    answer.weakened = entry.weakened;
    return answer;
  }

  private considerPrefetch(query: Query, entry: Entry, leftMs: number): void {
    const { prefetch } = this.config;
    if (!prefetch || entry.hits < prefetch.hits) return;
    if (leftMs > Math.max(entry.ttl * 10 * prefetch.percent, Math.min(MIN_PREFETCH_LEAD_MS, entry.ttl * 250))) return;
    // A negative count keeps this entry from being prefetched again, even if the refresh fails.
    entry.hits = -(2 ** 30);
    this.counters.prefetches.value++;
    this.startLookup(query);
  }

  private fetch(query: Query, expired: Entry | undefined): MaybeAsync<Answer> {
    const stale = expired && this.isUsableStale(expired, query.receivedAt) ? expired : undefined;
    const flight = this.startLookup(query);
    if (flight instanceof Answer) return stale && !flight.conclusive ? this.staleHit(stale) : this.miss(flight);
    const waitMs = stale ? this.staleWaitMs(stale, query) : 0;
    if (stale && query.receivedAt >= flight.startedAt + waitMs) return this.staleHit(stale);
    if (!this.options.flights.join(flight)) {
      this.counters.tooManyWaiters.value++;
      return stale
        ? this.staleHit(stale)
        : this.miss(failure(Rcode.REFUSED, 'overload', 'too many clients are waiting'));
    }
    if (!stale) {
      this.counters.misses.value++;
      return flight.answer;
    }
    return this.answerOrStale(flight, stale, waitMs);
  }

  /** @param waitMs The wait runs from the start of the flight. */
  private answerOrStale(flight: Flight, stale: Entry, waitMs: number): Promise<Answer> {
    const { clock } = this.options;
    flight.inTime ??= within(clock, Math.ceil(flight.startedAt + waitMs - clock.now()), flight.answer).then((done) => {
      if (done) return flight.answer;
      if (waitMs >= STALE_WAIT_MS) this.noteHanging(flight, stale);
      return undefined;
    });
    return flight.inTime.then((answer) => {
      if (answer?.conclusive) return this.miss(answer);
      // A push may have come during the wait.
      return isOutdated(stale, clock) ? flight.answer.then((late) => this.miss(late)) : this.staleHit(stale);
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
    if (!stale || !isConclusive(rcodeOf(entry))) return false;
    return now < entry.storedAt + (entry.ttl + stale.windowSeconds) * 1000;
  }

  private staleWaitMs(entry: Entry, query: Query): number {
    const now = query.receivedAt;
    const { waitMs = 0 } = this.config.stale ?? {};
    // The first upstream has not said that these answers may be kept, so even `Immediate` does not serve them unchecked.
    const isUnvouched = entry.ttl === 0 || entry.deniedLocally || entry.provisional || entry.spelling !== undefined;
    const wantedMs = isUnvouched || isUnfitFor(entry, query) ? Math.max(waitMs, STALE_WAIT_MS) : waitMs;
    const isFailing = this.options.outage.isOn(now) || (entry.hungAt !== undefined && now - entry.hungAt < RECHECK_MS);
    return isFailing ? Math.min(wantedMs, BRIEF_WAIT_MS) : wantedMs;
  }

  private noteHanging({ query, startedAt }: Flight, stale: Entry): void {
    const now = this.options.clock.now();
    this.options.outage.onSilence(query.name, startedAt, now);
    if (!this.options.outage.isOn(now)) stale.hungAt = Math.floor(now);
  }

  private startLookup(query: Query): Flight | Answer {
    const { flights, scope } = this.options;
    const existing = flights.find(query);
    if (existing) return existing;
    // The lookup may outlast this client's wait.
    query.retain();
    const epoch = scope.table?.epoch;
    const result = this.next(query);
    if (result instanceof Answer) return this.storeAnswer(query, result);

    const flight = flights.start(query, query.receivedAt);
    // A bug in a later stage must not leave the question blocked for ever. The flight's waiters get the error.
    const abort = (error: unknown): void => {
      flights.end(flight);
      flight.answer.catch(() => {});
      flight.reject(error);
    };
    result.then((first) => {
      try {
        // The cluster changed while this query was in flight, and the reply disagrees with the change, so ask once more.
        if (scope.table?.epoch !== epoch && this.disagrees(first)) this.askAgain(flight, first).catch(abort);
        else this.endLookup(flight, first);
      } catch (error) {
        abort(error);
      }
    }, abort);
    return flight;
  }

  private async askAgain(flight: Flight, first: Answer): Promise<void> {
    const again = await this.next(flight.query);
    this.endLookup(flight, again.conclusive ? again : first);
  }

  private endLookup(flight: Flight, answer: Answer): void {
    const { flights, outage, clock } = this.options;
    flights.end(flight);
    const now = clock.now();
    if (answer.conclusive) outage.onAnswer(now);
    else if (now - flight.startedAt >= STALE_WAIT_MS) outage.onSilence(flight.query.name, flight.startedAt, now);
    flight.resolve(this.storeAnswer(flight.query, answer));
    if (answer.late) this.awaitLate(flight, answer, answer.late);
    // The late answer ends here, so the stages in front need not work on it.
    answer.late = undefined;
  }

  private awaitLate(flight: Flight, answer: Answer, late: Promise<Answer | undefined>): void {
    const { flights, clock } = this.options;
    late.then((better) => better?.conclusive && this.storeLate(flight, better));
    if (answer.conclusive || this.config.failureSeconds === 0) return;
    // Stub resolvers retry at once. While the failure is remembered they send nothing, but may get the late reply.
    const retries = flights.start(flight.query, flight.startedAt);
    clock.after(OWN_FAILURE_SECONDS * 1000, () => {
      flights.end(retries);
      retries.resolve(answer);
    });
  }

  private storeLate({ query, startedAt }: Flight, late: Answer): void {
    const held = this.find(query);
    const isSuperseded = held && held.storedAt > startedAt && !held.provisional && isConclusive(rcodeOf(held));
    if (isSuperseded || this.disagrees(late)) return;
    const stored = this.storeAnswer(query, late);
    this.options.flights.find(query)?.resolve(stored);
  }

  /** The reply comes from a replica that is behind, or ahead of, the one that we are subscribed to. */
  private disagrees({ stamps }: Answer): boolean {
    const { table } = this.options.scope;
    return stamps !== undefined && table?.live === true && !stampsNearlyHold(stamps, table);
  }

  /** Stores what may be stored, and returns the answer with its TTLs held to the zone's limits. */
  private storeAnswer(query: Query, answer: Answer): Answer {
    if (!answer.conclusive) {
      this.storeFailure(query, answer);
      return answer;
    }
    const { store, scope } = this.options;
    const lifetime = lifetimeOf(answer, query, this.config, this.options.clock);
    const { wire, type, ttl, staleOnly } = lifetime;
    const limited = wire === answer.wire ? answer : withWire(answer, wire);
    const held = answer.provisional ? this.find(query) : undefined;
    const isOutranked = held && !held.provisional && this.isFresh(held) && isConclusive(rcodeOf(held));
    // Without recursion, an upstream that says nothing worth keeping may only have an empty cache.
    if (answer.stale || isOutranked || (ttl === 0 && !query.recursionDesired)) return limited;
    if (this.disagrees(answer)) this.counters.drops.value++;
    else if ((ttl > 0 || staleOnly) && !isWithinAny(query.name, this.config[type].except))
      this.put(query, answer, lifetime);
    // The name has changed, so what we held must not come back as a stale answer.
    else if (this.find(query)) store.remove(keyOf(scope, query));
    return limited;
  }

  private isFresh(entry: Entry): boolean {
    return this.options.clock.now() < entry.storedAt + entry.ttl * 1000;
  }

  /** An error never replaces good data. Overload is never stored. */
  private storeFailure(query: Query, answer: Answer): void {
    const { failureSeconds } = this.config;
    if (!query.recursionDesired) return;
    const held = this.find(query);
    if (held && (this.isFresh(held) || this.isUsableStale(held, this.options.clock.now()))) return;
    const isRemembered = answer.rcode === Rcode.SERVFAIL || answer.rcode === Rcode.NOTIMP;
    if (failureSeconds === 0 || !isRemembered || answer.source !== 'forward' || answer.late) return;
    // Our own failures are bare headers, but an entry is found by its question.
    const isOwn = answer.error !== undefined;
    const wire = isOwn
      ? makeAnswer(query.question, answer.rcode, {}, answer.source).wire
      : withFoldedQuestion(answer.wire, query);
    this.put(query, answer, { wire, type: 'denial', ttl: isOwn ? OWN_FAILURE_SECONDS : failureSeconds });
  }

  private put(query: Query, answer: Answer, { wire, type, ttl, isBare }: Lifetime): void {
    const { store, scope, clock } = this.options;
    const entry = new Entry(scope, wire, variantOf(query), type, Math.floor(clock.now()), ttl);
    entry.stamps = answer.stamps;
    entry.provisional = answer.provisional;
    entry.weakened = answer.weakened;
    if (isBare) entry.spelling = query.spelledName;
    entry.deniedLocally = answer.source === 'push';
    const { table } = scope;
    // An answer about a busy subject may be behind already, and then it must be checked at each use.
    const isBehind = table?.live && answer.stamps && !stampsHold(answer.stamps, table);
    if (table && !isBehind) entry.epoch = table.epoch;
    store.put(keyOf(scope, query), entry);
  }
}

export function cacheStage(options: CacheOptions): Stage {
  return (next) => {
    const cache = new Cache(options, next);
    return (query) => cache.resolve(query);
  };
}
