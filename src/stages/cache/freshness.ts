import type { StampTable } from '../../cluster/subjects.js';
import type { Stamp } from '../../wire/stamps.js';
import type { Entry } from './store.js';

export function stampsHold(stamps: readonly Stamp[], table: StampTable): boolean {
  return stamps.every(({ subject, digest }) => table.digestOf(subject) === digest);
}

/**
 * Whether a push has outdated the entry. It is checked when it is used, so a change costs no search of the cache. An
 * inferred denial that has lost its subscription is made to expire.
 */
export function isOutdated(entry: Entry): boolean {
  const { table } = entry.scope;
  if (!entry.stamps || !table || entry.epoch === table.epoch) return false;
  if (!stampsHold(entry.stamps, table)) return true;
  if (entry.inferred && !table.mayDeny) entry.ttl = 0;
  entry.epoch = table.epoch;
  return false;
}
