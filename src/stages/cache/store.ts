import { LRUCache } from 'lru-cache';
import { fingerprint } from '../../base/digest.js';
import type { StampTable } from '../../cluster/subjects.js';
import type { Bytes } from '../../wire/bytes.js';
import { type Name, readName } from '../../wire/name.js';
import { HEADER_BYTES } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import type { Stamp } from '../../wire/stamps.js';

/** CoreDNS's two kinds of entry. It counts a remembered failure as a denial. */
export type EntryType = 'success' | 'denial';

/** Measured: the entry, its string's header, and its slots in lru-cache's map and lists. */
const ENTRY_OVERHEAD_BYTES = 260;
const STAMP_OVERHEAD_BYTES = 80;
/** One mebibyte of slots. */
const MAX_SHORTCUTS = 2 ** 17;
/** Keys stay small integers, which V8 hashes and stores without allocating. */
const KEY_MASK = 0x3fffffff;

let scopeCount = 0;

/** One zone's share of the cache on one listener. */
export class CacheScope {
  /** It leaves a key's shortcut alone, so that the shortcut is known before the zone is. */
  readonly salt = (scopeCount++ * MAX_SHORTCUTS) & KEY_MASK;
  readonly entries = { success: 0, denial: 0 };
  readonly evictions = { success: 0, denial: 0 };
  /** What its entries' stamps are checked against. */
  table: StampTable | undefined = undefined;
  /** The servers that its answers come from now. */
  destinations = (): string => '';

  constructor(
    private readonly store: CacheStore,
    /** A hash of the zone's settings that bear on its answers. */
    readonly basis: string,
    readonly labels: Readonly<Record<string, string>>,
  ) {}

  /** The same after a restart exactly if the saved entries still apply. */
  identity(): string {
    return fingerprint([this.basis, this.destinations()]).slice(0, 16);
  }

  close(): void {
    this.store.removeWhere((entry) => entry.scope === this);
  }
}

export class Entry {
  key = 0;
  /** How many entries had arrived in the store when this one was last moved to its front. */
  usedAt = 0;
  hits = 0;
  /** The epoch of the stamp table at which the stamps were last found to hold. */
  epoch = -1;
  stamps: readonly Stamp[] | undefined = undefined;
  /** A denial that the agent worked out itself. It holds only while the subscription does. */
  inferred = false;
  /** The last attempt to refresh it failed. */
  troubled = false;

  constructor(
    readonly scope: CacheScope,
    /** With the question in lower case, and the TTLs as they were when stored. */
    readonly wire: Bytes,
    /** The DO and CD bits of the question. */
    readonly variant: number,
    readonly type: EntryType,
    /** In whole milliseconds. */
    readonly storedAt: number,
    public ttl: number,
  ) {}

  get name(): Name {
    return readName(this.wire, HEADER_BYTES).name;
  }

  get size(): number {
    return (
      this.wire.length + ENTRY_OVERHEAD_BYTES + (this.stamps ? (this.stamps.length + 1) * STAMP_OVERHEAD_BYTES : 0)
    );
  }
}

export function variantOf(query: Query): number {
  return (query.dnssecOk ? 1 : 0) | (query.checkingDisabled ? 2 : 0);
}

function hashOf(query: Query): number {
  return query.nameHash ^ Math.imul((query.type << 2) | variantOf(query), 0x9e3779b1);
}

/** A hash only finds the candidate; `find` then compares the whole question. Two that collide displace each other. */
export function keyOf(scope: CacheScope, query: Query): number {
  return (hashOf(query) ^ scope.salt) & KEY_MASK;
}

/** Every zone's entries, under one byte budget. Expiry lives in the entry, since stale ones must be kept. */
export class CacheStore {
  /** Grows with every change, so that an unchanged cache is not saved again. */
  revision = 0;
  private arrivals = 0;
  private readonly lru: LRUCache<number, Entry>;
  /**
   * A shortcut to entries, by the low bits of their keys. A hit's time goes on waiting for memory, and this takes one
   * load where lru-cache's map and lists take six.
   */
  private shortcuts = new Array<Entry | undefined>(1024).fill(undefined);
  /** Written only so that the loads of `prefetch` are not optimised away. */
  prefetched = 0;

  constructor(readonly maxBytes: number) {
    this.lru = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: (entry) => entry.size,
      dispose: (entry, key, reason) => {
        const slot = key & (this.shortcuts.length - 1);
        if (this.shortcuts[slot] === entry) this.shortcuts[slot] = undefined;
        entry.scope.entries[entry.type]--;
        if (reason === 'evict') entry.scope.evictions[entry.type]++;
        this.revision++;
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
    entry.scope.entries[entry.type]++;
    entry.key = key;
    this.arrivals = (this.arrivals + 1) & KEY_MASK;
    entry.usedAt = this.arrivals;
    this.lru.set(key, entry);
    const { length } = this.shortcuts;
    if (length < 4 * this.lru.size && length < MAX_SHORTCUTS) this.shortcuts = new Array(2 * length).fill(undefined);
    this.revision++;
  }

  remove(key: number): void {
    this.lru.delete(key);
  }

  /** Returns how many were removed. */
  removeWhere(test: (entry: Entry) => boolean): number {
    const keys: number[] = [];
    this.lru.forEach((entry, key) => {
      if (test(entry)) keys.push(key);
    });
    for (const key of keys) this.lru.delete(key);
    return keys.length;
  }

  /** Least recently used first. */
  all(): Entry[] {
    return [...this.lru.rvalues()].filter((entry) => entry !== undefined);
  }
}
