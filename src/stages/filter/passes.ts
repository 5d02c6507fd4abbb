import { MIB } from '../../base/units.js';
import type { Bytes } from '../../wire/bytes.js';
import type { Query } from '../../wire/query.js';
import type { View } from './clients.js';

const SLOTS = 2 ** 16;
/** A pass may lie in any of this many slots. */
const WAYS = 4;
/** A pass keeps its message alive after the cache has dropped it, so all are forgotten when they come to this size. */
const MAX_BYTES = 4 * MIB;

const hashOf = ({ nameHash, type }: Query, view: View): number =>
  nameHash ^ Math.imul((view.number << 8) + type, 0x9e3779b1);

/**
 * Remembers the cached answers that a view's filters have let pass. A repeated hit then costs one comparison, however
 * many filters and aliases there are. Judging each hit anew cost 10 to 25% more under two filters.
 */
export class Passes {
  /** Each slot has the question's hash, and then the view's number. Views are numbered from 1. */
  private readonly keys = new Int32Array(2 * SLOTS);
  private readonly messages = new Array<Bytes | undefined>(SLOTS).fill(undefined);
  private bytes = 0;
  /** This sum is written only so that the loads of `prefetch` are not optimised away. */
  prefetched = 0;

  /** Loads a batch's slots into the processor's cache, as the cache does its entries. That saves about 2% of a hit. */
  prefetch(queries: readonly Query[], view: View): void {
    const { keys, messages } = this;
    let sum = 0;
    for (let index = 0; index < queries.length; index++) {
      const slot = hashOf(queries[index], view) & (SLOTS - 1);
      sum += (keys[2 * slot] & 1) + Number(messages[slot] === undefined);
    }
    this.prefetched = sum;
  }

  /** Returns the message that has passed as the answer to this very question. */
  find(query: Query, view: View): Bytes | undefined {
    const slot = this.slotOf(query, view);
    const message = this.messages[slot];
    return message !== undefined && this.keys[2 * slot + 1] === view.number && query.matchesQuestionOf(message)
      ? message
      : undefined;
  }

  /** @param message A message from the cache, which holds its question in lower case. */
  add(query: Query, view: View, message: Bytes): void {
    const { keys, messages } = this;
    if (this.bytes > MAX_BYTES) {
      keys.fill(0);
      messages.fill(undefined);
      this.bytes = 0;
    }
    const slot = this.slotOf(query, view);
    this.bytes += message.length - (messages[slot]?.length ?? 0);
    keys[2 * slot] = hashOf(query, view);
    keys[2 * slot + 1] = view.number;
    messages[slot] = message;
  }

  /** Returns the slot with this hash, or else a free one, or else one to replace. */
  private slotOf(query: Query, view: View): number {
    const { keys } = this;
    const hash = hashOf(query, view);
    const first = hash & (SLOTS - 1);
    for (let way = 0; way < WAYS; way++) {
      const slot = first ^ way;
      if (keys[2 * slot] === hash || keys[2 * slot + 1] === 0) return slot;
    }
    return first;
  }
}
