import { createHash, type Hash } from 'node:crypto';
import { pauseIfDue } from './slices.js';

/** The SHA-256 of a value's JSON, in hexadecimal. The order of keys matters. */
export function fingerprint(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex');
}

function withSortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([left], [right]) => (left < right ? -1 : 1)));
}

/** Like `fingerprint`, but equal data has the same digest in whatever order its keys were written. */
export function dataDigest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value, withSortedKeys)).digest('hex');
}

/** A value with more members than this, at all depths together, is hashed in several steps. */
const MEMBERS_PER_STEP = 400;

/** Returns what is left of `room` after counting the value's members, and stops counting once nothing is. */
function roomAfter(value: unknown, room: number): number {
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return room - 1;
  let left = room - 1;
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    if (left < 0) break;
    left = roomAfter(member, left);
  }
  return left;
}

async function hashJson(value: unknown, hash: Hash): Promise<void> {
  if (roomAfter(value, MEMBERS_PER_STEP) >= 0) {
    hash.update(JSON.stringify(value, withSortedKeys) ?? 'null');
    return pauseIfDue();
  }
  const isArray = Array.isArray(value);
  let separator = isArray ? '[' : '{';
  for (const [key, member] of isArray ? value.entries() : Object.entries(Object(withSortedKeys('', value)))) {
    if (member === undefined && !isArray) continue;
    hash.update(isArray ? separator : `${separator}${JSON.stringify(key)}:`);
    separator = ',';
    await hashJson(member, hash);
  }
  hash.update(isArray ? ']' : '}');
}

/** Gives the `dataDigest` of data that may be large. In one step, 36,000 hosts entries would hold queries up for 60 ms. */
export async function digestInSlices(value: unknown): Promise<string> {
  const hash = createHash('sha256');
  await hashJson(value, hash);
  return hash.digest('hex');
}

function mixIn(state: number, text: string): number {
  let hash = state;
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}

/**
 * A quick 32-bit hash that is the same in every process. It is no defence against chosen input.
 * @param ending This counts as the rest of the text, which spares the caller from joining the two.
 */
export function quickHash(text: string, ending = ''): number {
  const hash = Math.imul(mixIn(mixIn(0x811c9dc5 | 0, text), ending), 0x85ebca6b);
  return (hash ^ (hash >>> 13)) >>> 0;
}
