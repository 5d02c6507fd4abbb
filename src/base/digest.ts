import { createHash } from 'node:crypto';
import { isFields } from './fields.js';
import { pauseIfDue } from './slices.js';

/** The SHA-256 of a value's JSON, in hexadecimal. The order of keys matters. */
export function fingerprint(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex');
}

/** People see this much of a configuration's hash. */
export const shortHash = (hash: string): string => hash.slice(0, 12);

function withSortedKeys(_key: string, value: unknown): unknown {
  if (!isFields(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([left], [right]) => (left < right ? -1 : 1)));
}

/** Like `fingerprint`, but equal data has the same digest in whatever order its keys were written. */
export function dataDigest(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value, withSortedKeys)).digest('hex');
}

/** A value with more members than this, at all depths together, is large. */
const MEMBERS_PER_STEP = 400;

/** Returns what is left of `room` after counting the value's members, and stops counting once nothing is. */
function roomAfter(value: unknown, room: number): number {
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return room - 1;
  if (largeDigests.has(value)) return -1;
  let left = room - 1;
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    if (left < 0) break;
    left = roomAfter(member, left);
  }
  return left;
}

const isLarge = (value: unknown): value is object => roomAfter(value, MEMBERS_PER_STEP) < 0;

/** Plans are never changed, so a large part that many zones share is hashed once. */
const largeDigests = new WeakMap<object, string>();

async function digestOfLarge(value: object): Promise<string> {
  const hash = createHash('sha256').update(Array.isArray(value) ? '[' : '{');
  for (const [key, member] of Array.isArray(value)
    ? value.entries()
    : Object.entries(Object(withSortedKeys('', value)))) {
    if (member === undefined) continue;
    const text = isLarge(member) ? `#${await digestInSlices(member)}` : JSON.stringify(member, withSortedKeys);
    hash.update(`${JSON.stringify(key)}:${text},`);
    await pauseIfDue();
  }
  return hash.digest('hex');
}

/**
 * A digest of data that may be large, and is never changed afterwards. In one step, 36,000 hosts entries would hold
 * queries up for 60 ms. For small data it is the `dataDigest`.
 */
export async function digestInSlices(value: unknown): Promise<string> {
  await pauseIfDue();
  if (!isLarge(value)) return dataDigest(value);
  const digest = largeDigests.get(value) ?? (await digestOfLarge(value));
  largeDigests.set(value, digest);
  return digest;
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
