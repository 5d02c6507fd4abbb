import { type Bytes, bytes16, bytes32, read16, read32 } from './bytes.js';

/** The state of one part of the cluster when an answer was made from it. docs/internals/push.md has the whole scheme. */
export interface Stamp {
  /** 48 bits of the hash of a Service's or namespace's name. */
  readonly subject: number;
  /** The digest has 32 bits, and covers what DNS knows about the subject. It is 0 if the subject does not exist. */
  readonly digest: number;
}

export const STAMP_BYTES = 10;
/** This many stamps cover the longest chain of aliases, and still fit in a 512-byte reply. */
export const MAX_STAMPS = 24;

export function encodeStamp({ subject, digest }: Stamp): Bytes {
  return bytes16(Math.floor(subject / 2 ** 32)) + bytes32(subject % 2 ** 32) + bytes32(digest);
}

export function decodeStamps(bytes: Bytes): Stamp[] {
  const stamps: Stamp[] = [];
  for (let at = 0; at + STAMP_BYTES <= bytes.length; at += STAMP_BYTES) {
    stamps.push({ subject: read16(bytes, at) * 2 ** 32 + read32(bytes, at + 2), digest: read32(bytes, at + 6) });
  }
  return stamps;
}

export function joinStamps(
  first: readonly Stamp[] | undefined,
  second: readonly Stamp[] | undefined,
): readonly Stamp[] | undefined {
  return first && second ? [...first, ...second].slice(0, MAX_STAMPS) : (first ?? second);
}
