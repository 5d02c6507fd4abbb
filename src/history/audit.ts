import { ipFromBytes } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { NONE } from '../base/lists.js';
import type { SentReply } from '../telemetry/observer.js';
import type { Answer } from '../wire/answer.js';
import { type Bytes, get16 } from '../wire/bytes.js';
import { HEADER_BYTES, QUESTION_TAIL_BYTES, RECORD_FIELDS_BYTES, Type } from '../wire/protocol.js';
import type { Pod, Query } from '../wire/query.js';
import { skipOwner } from '../wire/render.js';
import { countQuery } from './count.js';
import type { Sum } from './entries.js';
import { MAX_LISTED, Sums, withItem } from './sums.js';

export interface AuditSpec {
  readonly intervalMs: number;
  /** One interval has no more lines than this. */
  readonly limit: number;
}

/** One asker has had this cached answer before, so nothing but the count of its sum can change. */
interface Repeat {
  readonly hash: number;
  wire: Bytes;
  readonly asker: Pod | string;
  /** These queries have yet to be added to the sum. */
  count: number;
  /** The last of them came this many whole milliseconds after `Audit.origin`. */
  lastMs: number;
  readonly sum: Sum;
}

const MAX_REPEATS = 2 ** 15;
/** A repeat may lie in any of this many slots. */
const WAYS = 4;
/** A repeat keeps its message alive. One of this size is also never truncated. */
const MAX_REPEAT_BYTES = 256;

/** The addresses of a node's pods differ at their ends. */
function hashOf({ nameHash, type, client: { address } }: Query): number {
  let hash = type;
  for (let at = Math.max(address.length - 3, 0); at < address.length; at++) hash = 61 * hash + address.charCodeAt(at);
  return hash ^ nameHash;
}

function withAddresses(known: readonly string[], query: Query, { buffer, start }: SentReply): readonly string[] {
  let addresses = known;
  let at = start + HEADER_BYTES + query.nameBytes + QUESTION_TAIL_BYTES;
  for (let left = get16(buffer, start + 6); left > 0 && addresses.length < MAX_LISTED; left--) {
    const fields = skipOwner(buffer, at);
    const data = fields + RECORD_FIELDS_BYTES;
    at = data + get16(buffer, fields + 8);
    const type = get16(buffer, fields);
    if (at - data === (type === Type.A ? 4 : type === Type.AAAA ? 16 : -1))
      addresses = withItem(addresses, ipFromBytes(buffer.subarray(data, at)));
  }
  return addresses;
}

/** Counts lookups by asker and name, with the addresses that they were given. */
export class Audit {
  private readonly sums: Sums;
  /** With this table the audit log adds less than half as much to a hit as when each name is made into text. */
  private readonly repeats: (Repeat | undefined)[];
  /** The interval's first lookup came at this time. */
  private origin: { readonly time: number; readonly wallTime: number } | undefined;
  /** This sum is written only so that the loads of `prefetch` are not optimised away. */
  prefetched = 0;

  /** @param onFirst Runs at the first lookup after each `take`. */
  constructor(
    limit: number,
    private readonly clock: Clock,
    private readonly onFirst: () => void,
  ) {
    this.sums = new Sums('audit', limit);
    this.repeats = new Array(Math.min(2 ** Math.ceil(Math.log2(4 * limit)), MAX_REPEATS)).fill(undefined);
  }

  /** Loads a batch's repeats into the processor's cache, as the cache does its entries. That nearly halves the cost of a hit here. */
  prefetch(queries: readonly Query[]): void {
    const { repeats } = this;
    const mask = repeats.length - 1;
    let sum = 0;
    for (let index = 0; index < queries.length; index++) sum += repeats[hashOf(queries[index]) & mask]?.count ?? 0;
    this.prefetched = sum;
  }

  count(query: Query, answer: Answer, reply: SentReply): void {
    const { repeats, origin } = this;
    const asker = query.pod ?? query.client.address;
    const hash = hashOf(query);
    const first = hash & (repeats.length - 1);
    let slot = first;
    for (let way = 0; way < WAYS && origin; way++) {
      slot = first ^ way;
      const repeat = repeats[slot];
      if (!repeat) break;
      if (repeat.hash !== hash || repeat.asker !== asker) continue;
      if (repeat.wire !== answer.wire) break;
      // A refreshed entry may be an equal string, and only the very same one is compared without being read.
      repeat.wire = answer.wire;
      repeat.count++;
      repeat.lastMs = (query.receivedAt - origin.time) | 0;
      return;
    }
    this.countNew(query, answer, reply, slot);
  }

  /** Returns what has been counted since the last `take`. */
  peek(): Sum[] {
    this.settleAll();
    return this.sums.all();
  }

  take(): Sum[] {
    this.settleAll();
    this.origin = undefined;
    return this.sums.take();
  }

  private countNew(query: Query, answer: Answer, reply: SentReply, slot: number): void {
    const { clock, sums } = this;
    const wallTime = clock.wallNow();
    if (!this.origin) this.onFirst();
    this.origin ??= { time: clock.now(), wallTime };
    // A trim ranks the sums by their counts, and drops some.
    if (sums.isFull) {
      this.settleAll();
      sums.trim();
    }
    const sum = countQuery(sums, query, answer.rcode, wallTime);
    if (sum.name !== undefined) sum.addresses = withAddresses(sum.addresses ?? NONE, query, reply);
    // Only a message from the cache is sure to hold its question, and so to stand for one name.
    const { wire, source } = answer;
    if (source !== 'cache' || wire.length > MAX_REPEAT_BYTES) return;
    this.settle(this.repeats[slot]);
    this.repeats[slot] = {
      hash: hashOf(query),
      wire,
      asker: query.pod ?? query.client.address,
      count: 0,
      lastMs: 0,
      sum,
    };
  }

  private settle(repeat: Repeat | undefined): void {
    if (!repeat?.count || !this.origin) return;
    repeat.sum.count += repeat.count;
    repeat.sum.until = Math.max(repeat.sum.until, this.origin.wallTime + repeat.lastMs);
  }

  private settleAll(): void {
    for (const repeat of this.repeats) this.settle(repeat);
    this.repeats.fill(undefined);
  }
}
