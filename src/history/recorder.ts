import { Timer } from '../base/clock.js';
import { serial } from '../base/serial.js';
import { mapInSlices } from '../base/slices.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import { Audit, type AuditSpec } from './audit.js';
import { type Entries, type HistoryFilter, matches, type NodeEvent, type Sum } from './entries.js';
import { AUDIT_SHAPE, History, TROUBLE_SHAPE } from './history.js';
import { logAudit, logEntries } from './log-records.js';
import { Trouble } from './trouble.js';

export interface HistoryRequest {
  readonly filter: HistoryFilter;
  /** The request is for the audit log, in place of what went wrong. */
  readonly audit: boolean;
  readonly maxSums: number;
}

export interface NodeHistory extends Entries {
  readonly auditLog: boolean;
}

/** The first trouble is logged soon. While more comes, each wait is twice the last. */
const LOG_DELAY_MS = { least: 2000, most: 60_000 };

/** Takes what an agent sees to its history and its log. */
export class Recorder {
  readonly history = new History(TROUBLE_SHAPE);
  /** What an earlier agent has audited stays for its day, even if the audit log is now off. */
  readonly audited = new History(AUDIT_SHAPE);
  readonly trouble: Trouble;
  onChange: ((changed: History) => void) | undefined;
  readonly audit: Audit | undefined;
  private events: NodeEvent[] = [];
  private readonly logTimer = new Timer(this.runtime.clock);
  private readonly auditTimer = new Timer(this.runtime.clock);
  private delayMs = 0;
  private loggedAt = Number.NEGATIVE_INFINITY;
  private isRecapDue = false;

  constructor(
    auditSpec: AuditSpec | undefined,
    private readonly runtime: Runtime,
  ) {
    this.trouble = new Trouble(runtime.clock, () => this.logSoon());
    this.audit =
      auditSpec &&
      new Audit(auditSpec.limit, runtime.clock, () =>
        this.auditTimer.set(auditSpec.intervalMs, () => void this.flushAudit()),
      );
  }

  note(event: NodeEvent): void {
    this.history.add({ events: [event] });
    this.onChange?.(this.history);
    this.events.push(event);
    this.logSoon();
  }

  /** The answer includes what has yet to be logged. */
  async read({ filter, audit, maxSums }: HistoryRequest): Promise<NodeHistory> {
    const { lookups, events } = (audit ? this.audited : this.history).select(filter);
    const unlogged = (audit ? this.audit : this.trouble)?.peek().filter((sum) => matches(sum, filter)) ?? [];
    const result = new History({ ...(audit ? AUDIT_SHAPE : TROUBLE_SHAPE), maxSums });
    await addInSlices(result, [...lookups, ...unlogged]);
    return { lookups: result.select().lookups, events, auditLog: this.audit !== undefined };
  }

  /** Logs the whole history again. */
  recap(): Promise<void> {
    this.isRecapDue = true;
    return this.flushTrouble();
  }

  /** Stores and logs what has been counted, without waiting for its turn. */
  async flush(): Promise<void> {
    await Promise.all([this.flushTrouble(), this.flushAudit()]);
  }

  private logSoon(): void {
    if (this.logTimer.isSet) return;
    const { least, most } = LOG_DELAY_MS;
    this.delayMs = this.runtime.clock.now() - this.loggedAt < most ? Math.min(2 * this.delayMs || least, most) : least;
    this.logTimer.set(this.delayMs, () => void this.flushTrouble());
  }

  private readonly flushTrouble = serial(async () => {
    const { history, isRecapDue, runtime } = this;
    const news = { lookups: this.trouble.take(), events: this.events };
    this.events = [];
    this.isRecapDue = false;
    this.logTimer.clear();
    if (news.lookups.length > 0) {
      history.add({ lookups: news.lookups });
      this.onChange?.(history);
      this.countLeftOut('history', news.lookups);
    }
    if (!isRecapDue) this.loggedAt = runtime.clock.now();
    if (isRecapDue) await logEntries(history.select(), true, runtime);
    else if (news.lookups.length + news.events.length > 0) await logEntries(news, false, runtime);
  });

  private readonly flushAudit = serial(async () => {
    this.auditTimer.clear();
    const sums = this.audit?.take() ?? [];
    if (sums.length === 0) return;
    this.countLeftOut('audit_log', sums);
    await addInSlices(this.audited, sums);
    this.onChange?.(this.audited);
    await logAudit(sums, this.runtime);
  });

  private countLeftOut(limit: string, sums: readonly Sum[]): void {
    for (const { name, count } of sums)
      if (name === undefined) overflowCounter(this.runtime.metrics, limit).value += count;
  }
}

async function addInSlices(history: History, sums: readonly Sum[]): Promise<void> {
  await mapInSlices(sums, (sum) => history.add({ lookups: [sum] }));
}
