import { totalmem } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { MIB } from '../base/units.js';

const MAX_DEFAULT_CACHE_BYTES = 64 * MIB;
const UNLIMITED_CACHE_BYTES = 40 * MIB;
/** What the process needs under load with an empty cache. */
const BASE_BYTES = 88 * MIB;

/** The container's memory limit, if it has one. */
export function memoryLimit(): number | undefined {
  const limit = process.constrainedMemory();
  return limit && limit < totalmem() ? limit : undefined;
}

/** A third of what the limit leaves: the heap holds garbage beside the entries until it is collected. */
export function defaultCacheBytes(limit: number | undefined): number {
  if (limit === undefined) return UNLIMITED_CACHE_BYTES;
  return Math.floor(Math.min(Math.max((limit - BASE_BYTES) / 3, 2 * MIB), MAX_DEFAULT_CACHE_BYTES));
}

/**
 * Keeps the heap close to what is live. V8 sizes it for the machine, not the container, and its limits cannot be set
 * once Node has started; these two rates can.
 */
export function restrainHeap(limit: number | undefined): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString(`--heap-growing-percent=${limit !== undefined && limit < 256 * MIB ? 20 : 40}`);
}
