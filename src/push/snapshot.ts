import type { DigestTable } from '../cluster/digest-table.js';
import type { Bytes } from '../wire/bytes.js';
import { frame } from '../wire/framing.js';
import { encodeSnapshotPart, encodeUpdate, type ResolverState, STAMPS_PER_MESSAGE } from '../wire/push.js';
import type { Stamp } from '../wire/stamps.js';

/** Beyond this many changed subjects, encoding the table again costs less than encoding the changes for everyone. */
const MAX_CHANGES = 2000;

export const framed = (messages: readonly Bytes[]): Buffer => Buffer.from(messages.map(frame).join(''), 'latin1');

export function stampsOf(subjects: Iterable<number>, digests: DigestTable): Stamp[] {
  return Array.from(subjects, (subject) => ({ subject, digest: digests.digestOf(subject) }));
}

/**
 * The digest table, encoded once for all new subscribers. Its ending holds what has changed since the encoding began.
 * An agent applies a snapshot only when it has ended, so it never acts on the older state.
 */
export class Snapshot {
  readonly parts: Buffer[] = [];
  isComplete = false;
  /** Some subscriber has been sent the snapshot. */
  isUsed = false;
  private readonly changed = new Set<number>();
  private readonly unread: Iterator<number>;

  constructor(private readonly digests: DigestTable) {
    this.unread = digests.subjects();
  }

  get isOutgrown(): boolean {
    return this.changed.size > MAX_CHANGES;
  }

  note(subject: number): void {
    this.changed.add(subject);
  }

  /** Encodes one more message of the table. */
  extend(): void {
    const subjects: number[] = [];
    while (subjects.length < STAMPS_PER_MESSAGE && !this.isComplete) {
      const next = this.unread.next();
      if (next.done) this.isComplete = true;
      else subjects.push(next.value);
    }
    this.parts.push(framed([encodeSnapshotPart(stampsOf(subjects, this.digests))]));
  }

  ending(resolverState: ResolverState): Buffer {
    return framed(encodeUpdate(resolverState, stampsOf(this.changed, this.digests), true));
  }
}
