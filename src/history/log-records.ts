import { within } from '../base/clock.js';
import type { Fields } from '../base/fields.js';
import type { Log } from '../base/log.js';
import { pauseIfDue } from '../base/slices.js';
import { plural } from '../base/text.js';
import { KIB } from '../base/units.js';
import type { Runtime } from '../telemetry/runtime.js';
import { type Entries, entriesIn, isSum, type Sum } from './entries.js';
import { History, type HistoryShape } from './history.js';

// This file has both ends of the history in an agent's log, which is all that a user without `pods/exec` can read.

const SUMS_PER_LINE = 50;
/** A long run of lines waits for the log's reader after this many bytes, so that none is dropped. */
const BURST_BYTES = 128 * KIB;
const READER_PATIENCE_MS = 1000;

async function writeInBursts<Line>(lines: readonly Line[], write: (line: Line) => void, { log, clock }: Runtime) {
  let drainedAt = log.written;
  for (const [index, line] of lines.entries()) {
    if (index > 0) await pauseIfDue();
    write(line);
    if (log.written - drainedAt < BURST_BYTES) continue;
    await within(clock, READER_PATIENCE_MS, log.drained());
    drainedAt = log.written;
  }
}

function describe({ lookups, events }: Entries): string {
  const queries = lookups.reduce((total, { count }) => total + count, 0);
  return `${plural(queries, 'failed, denied, filtered or slow query', 'failed, denied, filtered or slow queries')} and ${plural(events.length, 'event')}`;
}

/**
 * Logs new entries. A recap instead repeats the whole history, for a reader who cannot see the earlier lines. Its lines
 * are numbered from 1.
 */
export function logEntries({ lookups, events }: Entries, isRecap: boolean, runtime: Runtime): Promise<void> {
  const lines = Array.from({ length: Math.max(Math.ceil(lookups.length / SUMS_PER_LINE), 1) }, (_, index) => ({
    recap: isRecap ? index + 1 : undefined,
    lookups: lookups.slice(index * SUMS_PER_LINE, (index + 1) * SUMS_PER_LINE),
    events: index === 0 ? events : [],
  }));
  const write = (line: (typeof lines)[number]): void =>
    runtime.log.record('history', `${isRecap ? 'in the last day: ' : ''}${describe(line)}`, line);
  return writeInBursts(lines, write, runtime);
}

function logSum(log: Log, { kind: _, ...sum }: Sum): void {
  const asker = sum.pod ? `${sum.namespace}/${sum.pod}` : (sum.client ?? 'other clients');
  log.record('audit', `${asker} looked up ${sum.name ?? 'names that the limit has left out'}`, sum);
}

export function logAudit(sums: readonly Sum[], runtime: Runtime): Promise<void> {
  return writeInBursts(sums, (sum) => logSum(runtime.log, sum), runtime);
}

/** Rebuilds a node's history, or its audit log, from the records of its agent's log. */
export class LoggedHistory {
  history: History;
  /** After a recap, nothing is missing from the start of the log. */
  hasRecap = false;

  constructor(
    private readonly kind: 'history' | 'audit',
    private readonly shape: HistoryShape,
    private readonly isWanted: (sum: Sum) => boolean,
  ) {
    this.history = new History(shape);
  }

  read(record: Fields): void {
    if (record.log !== this.kind) return;
    if (record.recap === 1) {
      this.history = new History(this.shape);
      this.hasRecap = true;
    }
    const audited = { ...record, kind: 'audit' };
    const { lookups, events } = isSum(audited) ? { lookups: [audited], events: [] } : entriesIn(record);
    this.history.add({ lookups: lookups.filter(this.isWanted), events });
  }
}
