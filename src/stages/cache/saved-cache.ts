import { type Clock, yieldToIo } from '../../base/clock.js';
import { load, type SavedFormat, save } from '../../base/saved-file.js';
import { read16 } from '../../wire/bytes.js';
import { decodeMessage } from '../../wire/decode.js';
import { Flag, isConclusive, RCODE_MASK } from '../../wire/protocol.js';
import { makeQuery, SELF } from '../../wire/query.js';
import { decodeStamps, encodeStamp } from '../../wire/stamps.js';
import { isOutdated } from './freshness.js';
import { type CacheScope, type CacheStore, Entry, keyOf } from './store.js';

const FORMAT: SavedFormat = { kind: 'cache', version: 1 };

/** The message and the stamps are in base64. */
type SavedEntry = [
  scope: string,
  variant: number,
  isDenial: boolean,
  ageMs: number,
  ttl: number,
  wire: string,
  stamps: string,
];

const ENTRIES_PER_SLICE = 2000;

export function saveCache(path: string, store: CacheStore, clock: Clock): Promise<void> {
  const now = clock.now();
  const identities = new Map<CacheScope, string>();
  function* items(entries: readonly Entry[]): Generator<SavedEntry> {
    for (const entry of entries) {
      const { scope, variant, type, storedAt, wire, stamps = [] } = entry;
      if (isOutdated(entry) || !isConclusive(read16(wire, 2) & RCODE_MASK)) continue;
      const identity = identities.get(scope) ?? scope.identity();
      identities.set(scope, identity);
      // Without its subscription, an inferred denial is good only as a stale answer.
      const ttl = entry.inferred ? 0 : entry.ttl;
      yield [
        identity,
        variant,
        type === 'denial',
        Math.round(now - storedAt),
        ttl,
        btoa(wire),
        btoa(stamps.map(encodeStamp).join('')),
      ];
    }
  }
  return save(path, FORMAT, clock.wallNow(), items(store.all()));
}

const FIELD_TYPES = ['string', 'number', 'boolean', 'number', 'number', 'string', 'string'];

function revive(item: unknown): SavedEntry {
  if (!Array.isArray(item) || FIELD_TYPES.some((type, index) => typeof item[index] !== type))
    throw new Error('it is damaged');
  return item as SavedEntry;
}

const fromBase64 = (text: string): string => Buffer.from(text, 'base64').toString('latin1');

/** Returns how many entries were kept and how many belong to zones that have changed. Throws if the file is unusable. */
export async function restoreCache(
  path: string,
  store: CacheStore,
  scopes: readonly CacheScope[],
  clock: Clock,
): Promise<{ kept: number; dropped: number }> {
  const saved = await load(path, FORMAT, revive);
  if (!saved) return { kept: 0, dropped: 0 };
  const downtimeMs = clock.wallNow() - saved.savedAt;
  const savedAt = Math.floor(clock.now() - Math.max(downtimeMs, 0));
  const byIdentity = new Map(scopes.map((scope) => [scope.identity(), scope]));
  let kept = 0;
  for (const [identity, variant, isDenial, ageMs, ttl, wireText, stampsText] of saved.items) {
    const scope = byIdentity.get(identity);
    if (!scope) continue;
    const wire = fromBase64(wireText);
    // Rendering trusts a stored message to be well formed.
    const { question } = decodeMessage(wire);
    if (!question) throw new Error('it is damaged');
    const query = makeQuery(question, SELF, 0);
    query.dnssecOk = (variant & 1) !== 0;
    query.flags = variant & 2 ? Flag.CD : 0;
    // If the clock has gone back, no age can be trusted.
    const entry = new Entry(
      scope,
      wire,
      variant,
      isDenial ? 'denial' : 'success',
      savedAt - ageMs,
      downtimeMs < 0 ? 0 : ttl,
    );
    if (stampsText !== '') entry.stamps = decodeStamps(fromBase64(stampsText));
    entry.inferred = ttl === 0;
    // A table that is not filled yet would outdate every stamp; the entry is checked when the table next changes.
    if (scope.table && !scope.table.live) entry.epoch = scope.table.epoch;
    store.put(keyOf(scope, query), entry);
    if (++kept % ENTRIES_PER_SLICE === 0) await yieldToIo();
  }
  return { kept, dropped: saved.items.length - kept };
}
