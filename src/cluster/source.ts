import { sleep } from '../base/clock.js';
import { memoryLimit } from '../base/limits.js';
import { MIB } from '../base/units.js';
import type { Reading } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { KINDS, type Kind } from './objects.js';
import { describeFault, type Slimmed } from './slim.js';
import { type Exposure, RecordStore } from './store.js';

/** 'restored' records come from disk, and have not been checked against the API server since. */
type RecordState = 'empty' | 'restored' | 'synced';

const MAX_FILL_WAIT_MS = 5000;
const FILL_POLL_MS = 50;
const NEARLY_FULL = 0.9;
const CHANGES_PER_MEMORY_CHECK = 2000;

/** Keeps a store up to date, from the API server or from a file. */
export abstract class RecordSource {
  readonly store: RecordStore;
  state: RecordState = 'empty';
  /** The SOA serial is the time of the last change, in seconds. */
  serial = 0;

  protected readonly memoryLimit = memoryLimit();
  private hasWarnedOfMemory = false;

  constructor(
    protected readonly runtime: Runtime,
    exposure: Exposure,
  ) {
    this.store = new RecordStore(exposure);
    let changes = 0;
    this.store.digests.watch(() => ++changes % CHANGES_PER_MEMORY_CHECK === 0 && this.checkMemory());
  }

  /** Whether changes are reaching us now. */
  abstract get live(): boolean;
  /** How long ago the records were last known to be current. */
  abstract get ageSeconds(): number;
  /** Resolves once the source can serve, or has begun to fetch. */
  abstract start(): Promise<void>;
  abstract close(): void;

  /** Resolves when there are records, or after a few seconds. */
  async whenFilled(): Promise<void> {
    const { clock } = this.runtime;
    for (let waited = 0; this.state === 'empty' && waited < MAX_FILL_WAIT_MS; waited += FILL_POLL_MS)
      await sleep(clock, FILL_POLL_MS);
  }

  async save(): Promise<void> {}

  protected touch(): void {
    this.serial = Math.floor(this.runtime.clock.wallNow() / 1000);
  }

  /** The kernel ends a process at its memory limit without a word, so the log gives the cause beforehand. */
  protected checkMemory(): void {
    const limit = this.memoryLimit;
    if (this.hasWarnedOfMemory || !limit || process.memoryUsage.rss() < NEARLY_FULL * limit) return;
    this.hasWarnedOfMemory = true;
    const hasPods = this.store.ofKind('Pod').size > 0;
    this.runtime.log.error(
      `the cluster's records may not fit in the memory limit of ${Math.round(limit / MIB)} MiB. Fix: raise ` +
        `resources.limits.memory to ${Math.round((2 * limit) / MIB)}Mi${hasPods ? ', or stop verifying pods' : ''}`,
    );
  }

  protected reportFault(kind: Kind, slimmed: Slimmed, place = ''): void {
    if (!slimmed.fault) return;
    const { metrics, log } = this.runtime;
    metrics.counter('neardns_cluster_malformed_objects_total', 'Objects skipped, in whole or in part.', { kind })
      .value++;
    log.limited('WARNING', 'malformed objects', () => place + describeFault(kind, slimmed));
  }
}

export function exportRecordMetrics({ metrics }: Runtime, sources: () => readonly RecordSource[]): void {
  const worst = (read: (source: RecordSource) => number): Reading[] =>
    sources().length === 0 ? [] : [[{}, Math.max(...sources().map(read))]];
  metrics.computed(
    'neardns_cluster_records_age_seconds',
    'How long ago the cluster records were last known to be current.',
    () => worst((source) => source.ageSeconds),
  );
  metrics.computed('neardns_cluster_objects', 'Objects held, by kind.', () =>
    KINDS.flatMap((kind) =>
      worst(({ store }) => store.ofKind(kind).size).map(([, count]): Reading => [{ kind }, count]),
    ),
  );
}
