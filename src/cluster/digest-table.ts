import type { Stamp } from '../wire/stamps.js';
import { nextEpoch, type StampTable, subjectOf } from './subjects.js';

interface Row {
  readonly subject: number;
  sum: number;
  facts: number;
}

/** The digest 0 is kept for a subject that does not exist. */
const digestOfRow = (row: Row | undefined): number => (row ? row.sum >>> 0 || 1 : 0);

/**
 * Holds a digest of each subject's state. A digest is a sum of the hashes of facts, so the order of events does not
 * matter, and replicas that know the same cluster hold the same digests.
 */
export class DigestTable implements StampTable {
  epoch = nextEpoch();
  readonly live = true;
  private readonly byKey = new Map<string, Row>();
  private readonly bySubject = new Map<number, Row>();
  private readonly watchers = new Set<(subject: number) => void>();

  count(key: string, fact: number, sign: 1 | -1): void {
    let row = this.byKey.get(key);
    if (!row) {
      row = { subject: subjectOf(key), sum: 0, facts: 0 };
      this.byKey.set(key, row);
      this.bySubject.set(row.subject, row);
    }
    row.sum = (row.sum + sign * fact) | 0;
    row.facts += sign;
    if (row.facts === 0) {
      this.byKey.delete(key);
      this.bySubject.delete(row.subject);
    }
    this.epoch = nextEpoch();
    for (const watcher of this.watchers) watcher(row.subject);
  }

  stamp(key: string): Stamp {
    const row = this.byKey.get(key);
    return { subject: row?.subject ?? subjectOf(key), digest: digestOfRow(row) };
  }

  digestOf(subject: number): number {
    return digestOfRow(this.bySubject.get(subject));
  }

  /** The iterator stays valid while the table changes. */
  subjects(): IterableIterator<number> {
    return this.bySubject.keys();
  }

  /** Reports each subject that may have changed. Returns the function that stops it. */
  watch(watcher: (subject: number) => void): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }
}
