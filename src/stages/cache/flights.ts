import type { Answer } from '../../wire/answer.js';
import type { Query } from '../../wire/query.js';
import { variantOf } from './store.js';

/** The one upstream query that identical misses share. */
export class Flight {
  /** The first call of `resolve` counts. A late reply to an earlier flight may come before this flight's own. */
  resolve!: (answer: Answer) => void;
  reject!: (error: unknown) => void;
  readonly answer = new Promise<Answer>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
  /** The answer, or undefined once it is too late for clients that have a stale one to fall back on. */
  inTime: Promise<Answer | undefined> | undefined = undefined;
  waiters = 0;
  /** The next flight in its bucket. */
  next: Flight | undefined = undefined;

  /** @param query The query must have been retained. */
  constructor(
    readonly query: Query,
    readonly startedAt: number,
  ) {}
}

/** The depth keeps an alias that leads back to its own name from waiting for itself. */
function isSameLookup(a: Query, b: Query): boolean {
  return (
    a.nameHash === b.nameHash &&
    a.type === b.type &&
    a.class === b.class &&
    variantOf(a) === variantOf(b) &&
    a.depth === b.depth &&
    a.authenticData === b.authenticData &&
    a.recursionDesired === b.recursionDesired &&
    a.name === b.name
  );
}

/** Clients that join a flight hold memory without holding a slot under `maxConcurrent`. */
const MAX_WAITERS_PER_FLIGHT = 2000;
const MAX_WAITERS_PER_ZONE = 8000;

/** A zone's flights, shared by its listeners and kept through reloads. */
export class Flights {
  /**
   * This table serves 1.3 times as many UDP misses as a Map with the question as its key, and 1.6 times as many over
   * TCP. A busy Map's discarded tables keep every flight alive until the next full garbage collection.
   */
  private buckets = new Array<Flight | undefined>(8).fill(undefined);
  private size = 0;
  private waiters = 0;

  find(query: Query): Flight | undefined {
    let flight = this.buckets[this.bucketOf(query)];
    while (flight && !isSameLookup(flight.query, query)) flight = flight.next;
    return flight;
  }

  start(query: Query, now: number): Flight {
    if (++this.size > this.buckets.length) this.grow();
    const flight = new Flight(query, now);
    this.add(flight);
    return flight;
  }

  /** Tells whether there was room for one more client. */
  join(flight: Flight): boolean {
    if (flight.waiters > 0 && (flight.waiters >= MAX_WAITERS_PER_FLIGHT || this.waiters >= MAX_WAITERS_PER_ZONE))
      return false;
    flight.waiters++;
    this.waiters++;
    return true;
  }

  /** Ending a flight twice is harmless. */
  end(flight: Flight): void {
    const bucket = this.bucketOf(flight.query);
    let before: Flight | undefined;
    let found = this.buckets[bucket];
    for (; found && found !== flight; found = found.next) before = found;
    if (!found) return;
    if (before) before.next = flight.next;
    else this.buckets[bucket] = flight.next;
    flight.next = undefined;
    this.size--;
    this.waiters -= flight.waiters;
  }

  private bucketOf(query: Query): number {
    return (query.nameHash + query.type) & (this.buckets.length - 1);
  }

  private add(flight: Flight): void {
    const bucket = this.bucketOf(flight.query);
    flight.next = this.buckets[bucket];
    this.buckets[bucket] = flight;
  }

  private grow(): void {
    const old = this.buckets;
    this.buckets = new Array(4 * old.length).fill(undefined);
    for (let flight of old) {
      while (flight) {
        const { next } = flight;
        this.add(flight);
        flight = next;
      }
    }
  }
}
