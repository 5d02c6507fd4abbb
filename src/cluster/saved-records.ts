import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isFields } from '../base/fields.js';
import { load, type SavedFormat, save } from '../base/saved-file.js';
import { pauseIfDue } from '../base/slices.js';
import { RECORDS_FILE } from '../base/state-files.js';
import { type ClusterObject, KINDS, keyOf } from './objects.js';
import type { RecordStore } from './store.js';

const FORMAT: SavedFormat = { kind: 'records', version: 1 };
const OBJECTS_PER_STEP = 200;

/** Older records would send clients to addresses that have long since gone to other pods. */
const MAX_RECORD_AGE_MS = 24 * 3_600_000;

/** @param currentAt When the records were last known to be current, in wall-clock time. */
export async function saveRecords(path: string, store: RecordStore, currentAt: number): Promise<void> {
  // Objects are never changed in place, so these references are a consistent snapshot.
  const lists = KINDS.map((kind) => [...store.ofKind(kind).values()]);
  await save(path, FORMAT, currentAt, ([] as ClusterObject[]).concat(...lists));
}

/** Removes the files that have been superseded, and those of other sources that are too old to be served. */
export async function removeUnusedRecords(directory: string, superseded: readonly string[]): Promise<void> {
  for (const name of await readdir(directory)) {
    if (!RECORDS_FILE.test(name)) continue;
    const path = join(directory, name);
    const info = await stat(path).catch(() => undefined);
    if (superseded.includes(path) || (info && Date.now() - info.mtimeMs > MAX_RECORD_AGE_MS))
      await rm(path, { force: true });
  }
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
  for (const [index, object] of saved.items.entries()) {
    store.set(object.kind, keyOf(object.namespace, object.name), object);
    if ((index + 1) % OBJECTS_PER_STEP === 0) await pauseIfDue();
  }
  return ageMs;
}
