/**
 * Immutable bytes, one in each character of a Latin-1 string. Such a string costs 16 bytes of overhead and dies with
 * the next collection, whereas a small Buffer costs ten times that or pins an 8 KiB slab.
 */
export type Bytes = string;

export class MalformedMessage extends Error {}

export function read16(bytes: Bytes, at: number): number {
  return (bytes.charCodeAt(at) << 8) | bytes.charCodeAt(at + 1);
}

export function read32(bytes: Bytes, at: number): number {
  return read16(bytes, at) * 0x10000 + read16(bytes, at + 2);
}

/** Where the fixed fields of the record at `at` start. The message is ours, so it is well formed. */
export function fieldsAt(wire: Bytes, at: number): number {
  let position = at;
  for (let length = wire.charCodeAt(at); length !== 0; length = wire.charCodeAt(position)) {
    if (length >= 0xc0) return position + 2;
    position += length + 1;
  }
  return position + 1;
}

export function bytes16(value: number): Bytes {
  return String.fromCharCode((value >>> 8) & 0xff, value & 0xff);
}

export function bytes32(value: number): Bytes {
  return bytes16(value >>> 16) + bytes16(value);
}

export function get16(buffer: Uint8Array, at: number): number {
  return (buffer[at] << 8) | buffer[at + 1];
}

export function put16(buffer: Uint8Array, at: number, value: number): void {
  buffer[at] = value >>> 8;
  buffer[at + 1] = value;
}

export function get32(buffer: Uint8Array, at: number): number {
  return ((get16(buffer, at) << 16) | get16(buffer, at + 2)) >>> 0;
}

export function put32(buffer: Uint8Array, at: number, value: number): void {
  put16(buffer, at, value >>> 16);
  put16(buffer, at + 2, value);
}

/** Below this length a loop is quicker than a call into Node. */
const SHORT_COPY_BYTES = 96;

/** Copies `bytes`, from `from` on, into the buffer. Returns where the copy ends. */
export function putBytes(buffer: Buffer, at: number, bytes: Bytes, from = 0): number {
  const length = bytes.length - from;
  if (length > SHORT_COPY_BYTES) return at + buffer.write(bytes.slice(from), at, 'latin1');
  for (let index = 0; index < length; index++) buffer[at + index] = bytes.charCodeAt(from + index);
  return length > 0 ? at + length : at;
}

/** DNS ignores the case of ASCII letters only (RFC 4343). */
export const FOLD = Uint8Array.from({ length: 256 }, (_, byte) => (byte >= 0x41 && byte <= 0x5a ? byte + 0x20 : byte));
