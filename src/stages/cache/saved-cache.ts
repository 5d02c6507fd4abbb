import { btoa } from 'node:buffer';
import type { Clock } from '../../base/clock.js';
import { dataDigest } from '../../base/digest.js';
import { restore, type SavedFormat, save } from '../../base/saved-file.js';
import { pauseIfDue } from '../../base/slices.js';
import type { Server, ZoneConfig } from '../../config/model.js';
import { Answer } from '../../wire/answer.js';
import { read16 } from '../../wire/bytes.js';
import { decodeMessage } from '../../wire/decode.js';
import { Flag, isConclusive, RCODE_MASK } from '../../wire/protocol.js';
import { makeQuery, type Query, SELF } from '../../wire/query.js';
import { decodeStamps, encodeStamp, STAMP_BYTES } from '../../wire/stamps.js';
import { format1Names } from './format-1.js';
import { isOutdated } from './freshness.js';
import { lifetimeOf } from './lifetime.js';
import { type CacheScope, type CacheStore, Entry, keyOf } from './store.js';

/** The formats differ in how they name a zone. Format 3 also has an entry's last field. */
const FORMAT: SavedFormat = { kind: 'cache', version: 3 };

export interface SavedZone {
  readonly scope: CacheScope;
  readonly config: ZoneConfig;
  format2Ids(): readonly string[];
  readonly servers: readonly (readonly Server[])[];
  readonly recordsFile: string | undefined;
}

/** A zone has the same name after a restart only if its saved entries still apply. */
const nameOf = ({ scope, servers }: SavedZone, cacheId = scope.cacheId): string =>
  dataDigest([cacheId, servers]).slice(0, 16);

function namesIn(version: number, zone: SavedZone): string[] {
  if (version === 1) return format1Names(zone.config, zone.servers, zone.recordsFile);
  return version === 2 ? zone.format2Ids().map((cacheId) => nameOf(zone, cacheId)) : [nameOf(zone)];
}

/** The message and the stamps are in base64. */
type SavedEntry = [
  zoneName: string,
  variant: number,
  isDenial: boolean,
  ageMs: number,
  ttl: number,
  wire: string,
  stamps: string,
  weakened?: boolean,
];

function* savedEntries(
  groups: readonly Entry[][],
  names: ReadonlyMap<CacheScope, string>,
  now: number,
  clock: Clock,
): Generator<SavedEntry> {
  for (const group of groups) {
    for (const entry of group) {
      const { scope, variant, type, storedAt, wire, stamps } = entry;
      const zoneName = names.get(scope);
      if (!zoneName || isOutdated(entry, clock) || !isConclusive(read16(wire, 2) & RCODE_MASK)) continue;
      // Without its subscription or its spelling, such a denial is good only as a stale answer.
      const ttl = entry.deniedLocally || entry.spelling !== undefined ? 0 : entry.ttl;
      const stampsText = stamps ? btoa(stamps.map(encodeStamp).join('')) : '';
      yield [
        zoneName,
        variant,
        type === 'denial',
        Math.round(now - storedAt),
        ttl,
        btoa(wire),
        stampsText,
        entry.weakened,
      ];
    }
  }
}

/** An entry's line is its message and its stamps in base64, and about this much more. */
const LINE_OVERHEAD_BYTES = 64;

/** Returns the most recently used entries that a file of this size can hold. */
async function newest(groups: readonly Entry[][], maxBytes: number): Promise<readonly Entry[][]> {
  if (maxBytes === Number.POSITIVE_INFINITY) return groups;
  const kept: Entry[][] = [];
  let room = maxBytes;
  for (const group of groups.toReversed()) {
    const last = group.findLastIndex(({ wire, stamps = [] }) => {
      room -= ((wire.length + STAMP_BYTES * stamps.length) * 4) / 3 + LINE_OVERHEAD_BYTES;
      return room < 0;
    });
    kept.unshift(group.slice(last + 1));
    await pauseIfDue();
  }
  return kept;
}

export async function saveCache(
  path: string,
  store: CacheStore,
  zones: readonly SavedZone[],
  clock: Clock,
  maxBytes = Number.POSITIVE_INFINITY,
): Promise<void> {
  const now = clock.now();
  const names = new Map(zones.map((zone) => [zone.scope, nameOf(zone)]));
  const groups = await newest(await store.byAge(), maxBytes);
  await save(path, FORMAT, clock.wallNow(), savedEntries(groups, names, now, clock));
}

const FIELD_TYPES = ['string', 'number', 'boolean', 'number', 'number', 'string', 'string'];

function revive(item: unknown): SavedEntry {
  if (!Array.isArray(item) || FIELD_TYPES.some((type, index) => typeof item[index] !== type))
    throw new Error('it is damaged');
  return item as SavedEntry;
}

const fromBase64 = (text: string): string => Buffer.from(text, 'base64').toString('latin1');

/** @param isAgeKnown If the clock has gone back, no age can be trusted. */
function restoreEntry(saved: SavedEntry, zone: SavedZone, savedAt: number, isAgeKnown: boolean, clock: Clock) {
  const [, variant, isDenial, ageMs, ttl, wireText, stampsText, weakened] = saved;
  const { scope, config } = zone;
  const type = isDenial ? 'denial' : 'success';
  const wire = fromBase64(wireText);
  // Rendering trusts a stored message to be well formed.
  const { question } = decodeMessage(wire);
  if (!question) throw new Error('it is damaged');
  const query = makeQuery(question, SELF, 0);
  query.dnssecOk = (variant & 1) !== 0;
  query.flags = variant & 2 ? Flag.CD : 0;
  const cap = config.cache?.[type].maxTtl ?? ttl;
  // An entry that was saved under a higher cap must not hand out its longer TTLs.
  const capped =
    config.cache && ttl > cap ? lifetimeOf(new Answer(wire, 'cache'), query, config.cache, clock).wire : wire;
  const entry = new Entry(scope, capped, variant, type, savedAt - ageMs, isAgeKnown ? Math.min(ttl, cap) : 0);
  if (stampsText !== '') entry.stamps = decodeStamps(fromBase64(stampsText));
  entry.deniedLocally = ttl === 0;
  entry.weakened = weakened === true;
  // A table that is not filled yet would outdate every stamp; the entry is checked when the table next changes.
  if (scope.table && !scope.table.live) entry.epoch = scope.table.epoch;
  return { query, entry };
}

/** Returns how many entries were kept and how many belong to zones that have changed. Throws if the file is unusable. */
export async function restoreCache(
  path: string,
  store: CacheStore,
  zones: readonly SavedZone[],
  clock: Clock,
  onSuccess?: (query: Query, zone: SavedZone) => void,
): Promise<{ kept: number; dropped: number }> {
  const counts = { kept: 0, dropped: 0 };
  await restore(path, FORMAT, async (header, batches) => {
    const downtimeMs = clock.wallNow() - header.savedAt;
    const savedAt = Math.floor(clock.now() - Math.max(downtimeMs, 0));
    const byName = new Map(zones.flatMap((zone) => namesIn(header.version, zone).map((name) => [name, zone])));
    for await (const batch of batches) {
      for (const saved of batch.map(revive)) {
        const zone = byName.get(saved[0]);
        counts[zone ? 'kept' : 'dropped']++;
        if (!zone) continue;
        const { query, entry } = restoreEntry(saved, zone, savedAt, downtimeMs >= 0, clock);
        store.put(keyOf(zone.scope, query), entry);
        if (entry.type === 'success') onSuccess?.(query, zone);
      }
    }
  });
  return counts;
}
