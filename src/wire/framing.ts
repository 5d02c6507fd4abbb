import { type Bytes, bytes16, get16 } from './bytes.js';

export const LENGTH_PREFIX_BYTES = 2;
const EMPTY: Buffer = Buffer.alloc(0);

/** A message as TCP carries it (RFC 1035 section 4.2.2). */
export function frame(message: Bytes): Bytes {
  return bytes16(message.length) + message;
}

/** Cuts a TCP stream into messages. After `next` returns true, the message is `size` bytes at `start` in `buffer`. */
export class FrameReader {
  buffer = EMPTY;
  start = 0;
  size = 0;
  private read = 0;
  private filled = 0;

  /** Bytes received and not yet returned. */
  get pending(): number {
    return this.filled - this.read;
  }

  push(chunk: Buffer): void {
    if (this.pending === 0) {
      this.buffer = chunk;
      this.read = 0;
      this.filled = chunk.length;
      return;
    }
    if (this.filled + chunk.length > this.buffer.length) {
      // Doubling keeps the cost linear even if a large message comes a byte at a time.
      const larger = Buffer.allocUnsafe(2 * this.pending + chunk.length);
      this.filled = this.buffer.copy(larger, 0, this.read, this.filled);
      this.read = 0;
      this.buffer = larger;
    }
    this.filled += chunk.copy(this.buffer, this.filled);
  }

  next(): boolean {
    if (this.pending === 0) this.buffer = EMPTY;
    if (this.pending < LENGTH_PREFIX_BYTES) return false;
    const size = get16(this.buffer, this.read);
    if (this.pending < LENGTH_PREFIX_BYTES + size) return false;
    this.start = this.read + LENGTH_PREFIX_BYTES;
    this.size = size;
    this.read = this.start + size;
    return true;
  }

  clear(): void {
    this.read = this.filled;
  }

  bytes(): Bytes {
    return this.buffer.toString('latin1', this.start, this.start + this.size);
  }
}
