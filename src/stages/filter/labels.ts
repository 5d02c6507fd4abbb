import { type Bytes, FOLD } from '../../wire/bytes.js';
import { type Name, nameToBytes } from '../../wire/name.js';
import { MAX_NAME_BYTES } from '../../wire/protocol.js';

const MAX_LABELS = (MAX_NAME_BYTES + 1) / 2;

/** One name at a time, in lower case and with a hash for each of its suffixes. Reading a name allocates nothing. */
export class Labels {
  readonly bytes = new Uint8Array(MAX_NAME_BYTES);
  /** Each label starts at its length. The root's comes after the last. */
  readonly starts = new Uint8Array(MAX_LABELS);
  /** Each hash is of the name from that label on. */
  readonly hashes = new Int32Array(MAX_LABELS);
  count = 0;

  /** Reads a valid, uncompressed name. */
  read(source: Uint8Array, start: number): this {
    const { bytes, starts } = this;
    let count = 0;
    let at = 0;
    for (let length = source[start]; length !== 0; length = source[start + at]) {
      starts[count++] = at;
      for (const end = at + length; at <= end; at++) bytes[at] = FOLD[source[start + at]];
    }
    return this.finish(count, at);
  }

  /** Reads a name of a message that is ours, and so is well formed. */
  readIn(message: Bytes, start: number): this {
    const { bytes, starts } = this;
    let count = 0;
    let at = 0;
    for (let from = start, length = message.charCodeAt(from); length > 0; length = message.charCodeAt(from)) {
      if (length >= 0xc0) from = ((length & 0x3f) << 8) | message.charCodeAt(from + 1);
      else {
        starts[count++] = at;
        for (const end = at + length; at <= end; at++) bytes[at] = FOLD[message.charCodeAt(from++)];
      }
    }
    return this.finish(count, at);
  }

  readText(name: Name): this {
    return this.readIn(nameToBytes(name), 0);
  }

  /** Returns how many labels come before a zone, which is in lower-case wire form, or -1 if the name is not in it. */
  countBefore(zone: Uint8Array): number {
    const { bytes, starts, count } = this;
    const start = starts[count] + 1 - zone.length;
    if (start < 0) return -1;
    for (let index = 0; index < zone.length; index++) if (bytes[start + index] !== zone[index]) return -1;
    let before = count;
    while (starts[before] > start) before--;
    return starts[before] === start ? before : -1;
  }

  is(index: number, label: string): boolean {
    const start = this.starts[index];
    if (this.bytes[start] !== label.length) return false;
    for (let at = 0; at < label.length; at++) if (this.bytes[start + 1 + at] !== label.charCodeAt(at)) return false;
    return true;
  }

  text(index: number): string {
    let text = '';
    for (let at = this.starts[index] + 1; at < this.starts[index + 1]; at++)
      text += String.fromCharCode(this.bytes[at]);
    return text;
  }

  private finish(count: number, end: number): this {
    const { bytes, starts, hashes } = this;
    bytes[end] = 0;
    starts[count] = end;
    this.count = count;
    for (let index = count - 1, at = end - 1, hash = 0; index >= 0; index--) {
      for (const start = starts[index]; at >= start; at--) hash = Math.imul(hash ^ bytes[at], 0x01000193);
      hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
      hash ^= hash >>> 13;
      hashes[index] = hash;
    }
    return this;
  }
}
