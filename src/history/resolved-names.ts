import { FOLD } from '../wire/bytes.js';
import { HEADER_BYTES, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { HISTORY_MS } from './entries.js';

// A slot has these four words. Four slots make a bucket, which is one line of the processor's cache.
const HASH = 0;
const CHECK = 1;
const TYPES = 2;
const MINUTE = 3;
const SLOT_WORDS = 4;
const BUCKET_WORDS = 4 * SLOT_WORDS;
/** The table holds 32,768 names in 512 KiB. */
const BUCKETS = 8192;
/** No type has this bit. A name has it once it has resolved twice, and a flood of new names then leaves it alone. */
const REPEATED = 1;
const HISTORY_MINUTES = HISTORY_MS / 60_000;

const bitOf = (type: number): number => (type === Type.SRV ? 1 << 31 : type < 31 ? (1 << type) & ~REPEATED : 0);
/** Minutes count from 1, so that 0 marks an empty slot. */
const minuteOf = ({ receivedAt }: Query): number => ((receivedAt / 60_000) | 0) + 1;

/** With the query's own hash alone, a busy node would take some search-list miss for a known name. */
function checkOf({ packet, start, nameBytes }: Query): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = start + HEADER_BYTES, end = at + nameBytes; at < end; at++)
    hash = Math.imul(hash ^ FOLD[packet[at]], 0x01000193);
  return hash;
}

/**
 * Remembers which names have resolved in the last day, as hashes. That tells a name that has gone from a search-list
 * miss, which never existed. Each view, such as a listener, has names of its own.
 */
export class ResolvedNames {
  private readonly words = new Int32Array(BUCKETS * BUCKET_WORDS);

  add(query: Query, view: number): void {
    const { words } = this;
    const hash = query.nameHash ^ view;
    let slot = this.find(hash);
    if (slot >= 0) words[slot + TYPES] |= bitOf(query.type) | REPEATED;
    else {
      slot = this.leastValuable(hash, minuteOf(query));
      words[slot + HASH] = hash;
      words[slot + CHECK] = checkOf(query);
      words[slot + TYPES] = bitOf(query.type);
    }
    words[slot + MINUTE] = minuteOf(query);
  }

  /** @param ofThisType A name that exists may well lack a type, so that denial is news only if it has had the type. */
  has(query: Query, view: number, ofThisType: boolean): boolean {
    const { words } = this;
    const slot = this.find(query.nameHash ^ view);
    if (slot < 0 || minuteOf(query) - words[slot + MINUTE] > HISTORY_MINUTES) return false;
    return (!ofThisType || (words[slot + TYPES] & bitOf(query.type)) !== 0) && words[slot + CHECK] === checkOf(query);
  }

  private find(hash: number): number {
    const first = (hash & (BUCKETS - 1)) * BUCKET_WORDS;
    for (let slot = first; slot < first + BUCKET_WORDS; slot += SLOT_WORDS)
      if (this.words[slot + HASH] === hash) return slot;
    return -1;
  }

  private leastValuable(hash: number, now: number): number {
    const { words } = this;
    const first = (hash & (BUCKETS - 1)) * BUCKET_WORDS;
    let least = first;
    let leastValue = Number.POSITIVE_INFINITY;
    for (let slot = first; slot < first + BUCKET_WORDS; slot += SLOT_WORDS) {
      const minute = words[slot + MINUTE];
      const isProtected = words[slot + TYPES] & REPEATED && now - minute <= HISTORY_MINUTES;
      const value = isProtected ? minute + now : minute;
      if (value >= leastValue) continue;
      least = slot;
      leastValue = value;
    }
    return least;
  }
}
