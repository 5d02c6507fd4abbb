import { LRUCache } from 'lru-cache';
import { yieldToIo } from '../../base/clock.js';
import { serial } from '../../base/serial.js';
import { pauseIfDue } from '../../base/slices.js';
import type { StampTable } from '../../cluster/subjects.js';
import type { Bytes } from '../../wire/bytes.js';
import { type Name, readName } from '../../wire/name.js';
import { HEADER_BYTES } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import type { Stamp } from '../../wire/stamps.js';

/** CoreDNS has these two kinds of entry, and counts a remembered failure as a denial. */
export type EntryType = 'success' | 'denial';

/** The overhead was measured. It covers the entry, its string's header, and its slots in lru-cache. */
const ENTRY_OVERHEAD_BYTES = 276;
const STAMP_OVERHEAD_BYTES = 80;
/** This many shortcuts take one mebibyte. */
const MAX_SHORTCUTS = 2 ** 17;
/** Keys stay small integers, which V8 hashes and stores without allocating. */
const KEY_MASK = 0x3fffffff;

const ENTRIES_PER_STEP = 256;
const AGE_GROUPS = 256;

let scopeCount = 0;

/** One zone's share of the cache. */
export class CacheScope {
  /** The salt changes only a key's high bits. The low bits index `shortcuts`, so entries can be prefetched before routing. */
  readonly salt = (scopeCount++ * MAX_SHORTCUTS) & KEY_MASK;
  readonly entries = { success: 0, denial: 0 };
  readonly evictions = { success: 0, denial: 0 };
  /** The stamps of the zone's entries are checked against this table. */
  table: StampTable | undefined = undefined;
  closed = false;

  constructor(
    private readonly store: CacheStore,
    readonly cacheId: string,
    readonly labels: Readonly<Record<string, string>>,
  ) {}

  close(): void {
    this.closed = true;
    if (this.entries.success + this.entries.denial > 0) void this.store.sweep();
  }
}

export class Entry {
  key = 0;
  /** The entry has this place in the store's list. */
  index = 0;
  /** How many entries had arrived in the store when this one was last moved to its front. */
  usedAt = 0;
  hits = 0;
  /** The epoch of the stamp table at which the stamps were last found to hold. */
  epoch = -1;
  stamps: readonly Stamp[] | undefined = undefined;
  /** The agent worked this denial out itself, so it holds only while the subscription does. */
  deniedLocally = false;
  /** A refresh last hung at this time, while the zone's other names were answered. */
  hungAt: number | undefined = undefined;
  weakened = false;
  /** No SOA vouches for this denial, so it holds only for the spelling that was asked. */
  spelling: Name | undefined = undefined;
  /** The entry takes the place of an answer that could not be had, such as the first upstream's. */
  provisional = false;

  constructor(
    readonly scope: CacheScope,
    /** The message has its question in lower case, and its TTLs as they were when it was stored. */
    readonly wire: Bytes,
    /** The DO and CD bits of the question. */
    readonly variant: number,
    readonly type: EntryType,
    /** The time is in whole milliseconds. */
    readonly storedAt: number,
    public ttl: number,
  ) {}

  get name(): Name {
    return readName(this.wire, HEADER_BYTES).name;
  }

  get size(): number {
    const stampBytes = this.stamps ? (this.stamps.length + 1) * STAMP_OVERHEAD_BYTES : 0;
    return this.wire.length + ENTRY_OVERHEAD_BYTES + stampBytes + (this.spelling?.length ?? 0);
  }
}

export function variantOf(query: Query): number {
  return (query.dnssecOk ? 1 : 0) | (query.checkingDisabled ? 2 : 0);
}

function hashOf(query: Query): number {
  return query.nameHash ^ Math.imul((query.class << 18) | (query.type << 2) | variantOf(query), 0x9e3779b1);
}

/** A hash only finds the candidate; `find` then compares the whole question. Two that collide displace each other. */
export function keyOf(scope: CacheScope, query: Query): number {
  return (hashOf(query) ^ scope.salt) & KEY_MASK;
}

/** Every zone's entries, under one byte budget. Expiry lives in the entry, since stale ones must be kept. */
export class CacheStore {
  /** The hook runs whenever an entry comes or goes, so that an unchanged cache is not saved again. */
  onChange: (() => void) | undefined = undefined;
  /** Every entry, in no order. Walking lru-cache's own list would hold up queries, and it cannot be done in slices. */
  private readonly list: Entry[] = [];
  maxBytes: number;
  private arrivals = 0;
  private readonly lru: LRUCache<number, Entry>;
  /**
   * These shortcuts find an entry by the low bits of its key, in one load from memory where lru-cache takes six.
   * With `prefetch`, they serve 4% more hits over UDP than lru-cache alone, and 8% more over TCP.
   */
  private shortcuts = new Array<Entry | undefined>(1024).fill(undefined);
  /** This sum is written only so that the loads of `prefetch` are not optimised away. */
  prefetched = 0;

  /** @param budget The budget may fall below `ceiling`, as when the cluster's records grow. */
  constructor(
    ceiling: number,
    private readonly budget = () => ceiling,
  ) {
    this.maxBytes = ceiling;
    this.lru = new LRUCache({
      maxSize: ceiling,
      sizeCalculation: (entry) => entry.size,
      dispose: (entry, key, reason) => {
        const slot = key & (this.shortcuts.length - 1);
        if (this.shortcuts[slot] === entry) this.shortcuts[slot] = undefined;
        const last = this.list.pop();
        if (last && last !== entry) {
          last.index = entry.index;
          this.list[last.index] = last;
        }
        entry.scope.entries[entry.type]--;
        if (reason === 'evict') entry.scope.evictions[entry.type]++;
        this.onChange?.();
      },
    });
  }

  get size(): number {
    return this.lru.size;
  }

  get bytes(): number {
    return this.lru.calculatedSize;
  }

  /**
   * Brings a batch's entries into the processor's cache, and changes nothing. In these short loops the waits for memory
   * overlap; query by query, they would add up.
   */
  prefetch(queries: readonly Query[]): void {
    const { shortcuts } = this;
    const mask = shortcuts.length - 1;
    let sum = 0;
    for (let index = 0; index < queries.length; index++) sum += shortcuts[hashOf(queries[index]) & mask]?.ttl ?? 0;
    for (let index = 0; index < queries.length; index++) {
      const wire = shortcuts[hashOf(queries[index]) & mask]?.wire;
      if (wire !== undefined) sum += wire.charCodeAt(wire.length - 1);
    }
    this.prefetched = sum;
  }

  find(key: number, scope: CacheScope, query: Query): Entry | undefined {
    const slot = key & (this.shortcuts.length - 1);
    let entry = this.shortcuts[slot];
    // An entry's place in the order of use matters only once others have arrived behind it.
    if (entry?.key !== key || ((this.arrivals - entry.usedAt) & KEY_MASK) > this.lru.size >> 3) {
      entry = this.lru.get(key);
      if (!entry) return undefined;
      entry.usedAt = this.arrivals;
      this.shortcuts[slot] = entry;
    }
    return entry.scope === scope && entry.variant === variantOf(query) && query.matchesQuestionOf(entry.wire)
      ? entry
      : undefined;
  }

  /** The budget is never below the largest entry, so nothing is turned away. */
  put(key: number, entry: Entry): void {
    // A reply may arrive after a reload has removed its zone.
    if (entry.scope.closed) return;
    entry.scope.entries[entry.type]++;
    entry.key = key;
    this.arrivals = (this.arrivals + 1) & KEY_MASK;
    entry.usedAt = this.arrivals;
    entry.index = this.list.push(entry) - 1;
    this.lru.set(key, entry);
    if (this.arrivals % ENTRIES_PER_STEP === 1) this.maxBytes = this.budget();
    // A cache that is far over a new budget shrinks over many arrivals, so that no query waits for it.
    for (let left = ENTRIES_PER_STEP; left > 0 && this.bytes > this.maxBytes; left--) this.lru.pop();
    const { length } = this.shortcuts;
    if (length < 4 * this.lru.size && length < MAX_SHORTCUTS) this.shortcuts = new Array(2 * length).fill(undefined);
    this.onChange?.();
  }

  remove(key: number): void {
    this.lru.delete(key);
  }

  /** Removes the entries of closed scopes, in slices. Scopes that close together share one pass over the cache. */
  readonly sweep = serial(async () => {
    await yieldToIo();
    const entries = this.all();
    for (let index = 0; index < entries.length; index++) {
      const entry = entries[index];
      if (entry.scope.closed && this.lru.peek(entry.key) === entry) this.lru.delete(entry.key);
      if ((index + 1) % ENTRIES_PER_STEP === 0) await pauseIfDue();
    }
  });

  all(): Entry[] {
    return this.list.slice();
  }

  /** The entries as of this call, with those used longest ago first. The order is rough, and is worked out in slices. */
  async byAge(): Promise<Entry[][]> {
    const entries = this.all();
    const groups = Array.from({ length: AGE_GROUPS }, (): Entry[] => []);
    const arrivalsPerGroup = Math.ceil((2 * entries.length) / AGE_GROUPS);
    for (let index = 0; index < entries.length; index++) {
      const age = (this.arrivals - entries[index].usedAt) & KEY_MASK;
      groups[Math.min(Math.floor(age / arrivalsPerGroup), AGE_GROUPS - 1)].push(entries[index]);
      if ((index + 1) % ENTRIES_PER_STEP === 0) await pauseIfDue();
    }
    return groups.reverse();
  }
}
