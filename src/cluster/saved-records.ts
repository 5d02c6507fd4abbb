import { load, type SavedFormat, save } from '../base/saved-file.js';
import { type ClusterObject, KINDS, keyOf } from './objects.js';
import { isFields } from './slim.js';
import type { RecordStore } from './store.js';

const FORMAT: SavedFormat = { kind: 'records', version: 1 };

/** Older records would send clients to addresses that have long since gone to other pods. */
export const MAX_RECORD_AGE_MS = 24 * 3_600_000;

/** @param currentAt When the records were last known to be current, in wall-clock time. */
export function saveRecords(path: string, store: RecordStore, currentAt: number): Promise<void> {
  // Objects are never changed in place, so these references are a consistent snapshot.
  return save(
    path,
    FORMAT,
    currentAt,
    KINDS.flatMap((kind) => [...store.ofKind(kind).values()]),
  );
}

function revive(item: unknown): ClusterObject {
  if (!isFields(item) || !KINDS.some((kind) => kind === item.kind)) throw new Error('it is damaged');
  // The checksum vouches for the rest.
  return item as unknown as ClusterObject;
}

/** Fills the store, and returns the age of its records; undefined if none were saved. Throws if they are unusable. */
export async function restoreRecords(path: string, store: RecordStore, wallNow: number): Promise<number | undefined> {
  const saved = await load(path, FORMAT, revive);
  if (!saved) return undefined;
  const ageMs = Math.max(wallNow - saved.savedAt, 0);
  if (ageMs > MAX_RECORD_AGE_MS) throw new Error(`they are more than ${MAX_RECORD_AGE_MS / 3_600_000} hours old`);
  for (const object of saved.items) store.set(object.kind, keyOf(object.namespace, object.name), object);
  return ageMs;
}
