import { statfs } from 'node:fs/promises';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';
import { type Clock, TICK_MS } from '../base/clock.js';
import { KIB, MIB } from '../base/units.js';
import type { AuditSpec } from '../history/audit.js';

const MAX_DEFAULT_CACHE_BYTES = 64 * MIB;
const UNLIMITED_CACHE_BYTES = 40 * MIB;
/** The process needs this much memory under load, even with an empty cache. */
const BASE_BYTES = 88 * MIB;

/** V8's young generation has two semi-spaces, and this limit is their combined size. */
const YOUNG_GENERATION_BYTES = 15 * MIB;

/** The saved records may lie in memory too, twice while they are replaced. */
const RECORDS_WITH_COPIES = 1.4;
/** The audit log's tables take this much when they are full, and the cache gives it up. */
const AUDIT_BYTES = { fixed: 12 * MIB, perLine: KIB };
/** A filter's list that has been replaced stays in memory until the next full collection. */
const LISTS_WITH_GARBAGE = 1.5;
const TMPFS_MAGIC = 0x01021994;

/**
 * The cache gets a third of the spare memory. The heap also holds garbage until it is collected, and the rest is for the
 * kernel's socket buffers, saved files in memory, and two commands.
 */
export function defaultCacheBytes(
  limit: number | undefined,
  recordBytes = 0,
  audit?: AuditSpec,
  listBytes = 0,
): number {
  if (limit === undefined) return UNLIMITED_CACHE_BYTES;
  const spare = limit - BASE_BYTES - RECORDS_WITH_COPIES * recordBytes;
  const auditBytes = audit ? AUDIT_BYTES.fixed + AUDIT_BYTES.perLine * audit.limit : 0;
  return Math.floor(
    Math.min(Math.max(spare / 3 - auditBytes - LISTS_WITH_GARBAGE * listBytes, 2 * MIB), MAX_DEFAULT_CACHE_BYTES),
  );
}

/** A file in memory counts against the limit, even after a restart, and must leave the saved records their room. */
export async function savedCacheBytes(directory: string, limit = Number.POSITIVE_INFINITY): Promise<number> {
  const { type, blocks = 0, bsize = 0 } = (await statfs(directory).catch(() => undefined)) ?? {};
  return type === TMPFS_MAGIC ? Math.min(limit / 32, (blocks * bsize) / 8 || limit) : Number.POSITIVE_INFINITY;
}

/**
 * Keeps the heap close to what is live. V8 sizes it for the machine, not the container, and its limits cannot be set
 * once Node has started; its rates of growth can.
 */
export function restrainHeap(limit: number | undefined): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
  // Waking other threads costs more than they save on so small a young generation.
  setFlagsFromString('--no-parallel-scavenge');
  // After a burst, V8 may decide to allocate every miss in the old generation for good. That cost 40% more CPU for each.
  setFlagsFromString('--no-allocation-site-pretenuring');
  setFlagsFromString(`--heap-growing-percent=${limit !== undefined && limit < 256 * MIB ? 20 : 40}`);
}

/**
 * Lets the young generation grow a little on a busy node. Each collection copies every miss in flight, so with the
 * smallest one a stream of misses spends a third of its time on that. A quiet node keeps the memory instead.
 */
export function governYoungGeneration(isBusy: () => boolean, clock: Clock): void {
  const size = (): number =>
    getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')?.space_size ?? 0;
  let growing = false;
  const govern = (): void => {
    const mayGrow = isBusy() && size() < YOUNG_GENERATION_BYTES;
    if (mayGrow !== growing) setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
    if (mayGrow && !growing) setFlagsFromString('--no-optimize-for-size');
    growing = mayGrow;
  };
  govern();
  // An observer of collections would be more prompt, but each of its calls held up queries for about a millisecond.
  clock.every(TICK_MS, govern);
}
