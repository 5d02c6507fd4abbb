import type { Steps } from '../../base/slices.js';
import { type Name, putName } from '../../wire/name.js';
import { MAX_NAME_BYTES } from '../../wire/protocol.js';
import { Labels } from './labels.js';

const NUMBER_BYTES = 4;
/** A list of bare domains needs this much. The pages that a hosts file leaves unused are never touched. */
const BYTES_PER_CHARACTER = 1.4;
const DOMAINS_PER_STEP = 64;

/** A tag is never 0, which marks a free slot. */
const tagOf = (hash: number): number => hash >>> 24 || 1;

/**
 * Finds the domain that covers a name, in a time that does not grow with their number. The domains lie in one buffer,
 * so the garbage collector has nothing to walk, and most lookups read only the small table of tags.
 */
export class DomainSet {
  private readonly tags: Uint8Array;
  private readonly offsets: Uint32Array;

  /** @param entries Each domain is in wire form, after its number. */
  private constructor(
    private readonly entries: Buffer,
    readonly size: number,
  ) {
    const slots = 2 ** Math.ceil(Math.log2(2 * size + 1));
    this.tags = new Uint8Array(slots);
    this.offsets = new Uint32Array(slots);
  }

  /**
   * @param domains Each comes with a number above 0, such as its line.
   * @param textLength The buffer is sized for a text of this length, because each one that it outgrows lingers as garbage.
   */
  static *of(domains: Iterable<readonly [Name, number] | undefined>, textLength = 0): Steps<DomainSet> {
    let entries = Buffer.alloc(Math.ceil(BYTES_PER_CHARACTER * textLength));
    let [end, size, steps] = [0, 0, 0];
    for (const entry of domains) {
      if (++steps % DOMAINS_PER_STEP === 0) yield;
      if (!entry) continue;
      const needed = end + NUMBER_BYTES + MAX_NAME_BYTES;
      if (needed > entries.length) entries = Buffer.concat([entries], Math.ceil(1.5 * needed));
      end = putName(entries, entries.writeUInt32LE(entry[1], end), entry[0]);
      size++;
    }
    const set = new DomainSet(entries.subarray(0, end), size);
    const name = new Labels();
    for (let at = NUMBER_BYTES; at < end; at += name.starts[name.count] + 1 + NUMBER_BYTES) {
      if (++steps % DOMAINS_PER_STEP === 0) yield;
      const slot = set.slotOf(name.read(entries, at), 0);
      if (set.tags[slot] !== 0) continue;
      set.tags[slot] = tagOf(name.hashes[0]);
      set.offsets[slot] = at;
    }
    return set;
  }

  get bytes(): number {
    return this.entries.length + this.tags.byteLength + this.offsets.byteLength;
  }

  /** Returns the number of the nearest domain that covers the name, or 0. */
  find(name: Labels): number {
    for (let label = 0; label < name.count; label++) {
      const slot = this.slotOf(name, label);
      if (this.tags[slot] !== 0) return this.entries.readUInt32LE(this.offsets[slot] - NUMBER_BYTES);
    }
    return 0;
  }

  /** Returns the slot that holds the name from this label on, or else the free one that would. */
  private slotOf(name: Labels, label: number): number {
    const { tags } = this;
    const hash = name.hashes[label];
    const tag = tagOf(hash);
    let slot = hash & (tags.length - 1);
    while (tags[slot] !== 0 && !(tags[slot] === tag && this.holds(this.offsets[slot], name, label)))
      slot = (slot + 1) & (tags.length - 1);
    return slot;
  }

  private holds(offset: number, { bytes, starts, count }: Labels, label: number): boolean {
    const { entries } = this;
    for (let at = starts[label], own = offset; at <= starts[count]; at++, own++)
      if (entries[own] !== bytes[at]) return false;
    return true;
  }
}
