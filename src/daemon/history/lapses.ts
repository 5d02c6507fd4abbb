import type { Clock } from '../../base/clock.js';
import type { NodeEvent } from '../../history/entries.js';
import type { LeaseTerm } from '../../host/lease.js';
import type { Host } from '../platform.js';

/** Records the periods in which no agent held the lease, with the packets that the kernel sent to the fallback. */
export class Lapses {
  /** The kernel's count as of the start of the next period. The table outlives the agent, so this is saved. */
  baseline: number | undefined;
  /** The period that still lasts. An earlier agent may have begun it. */
  open: NodeEvent | undefined;
  private term: LeaseTerm | undefined;

  /** @param reason Says why this agent has no lease now. */
  constructor(
    private readonly host: Pick<Host, 'leaseTerm' | 'unseenPackets' | 'countNow'>,
    private readonly reason: () => string,
    private readonly note: (event: NodeEvent) => void,
    private readonly clock: Clock,
  ) {}

  /** Calls must not overlap. */
  async look(): Promise<void> {
    const { host, clock } = this;
    const term = host.leaseTerm;
    // A reboot or a teardown makes a new table, which counts from 0.
    if ((host.unseenPackets ?? Number.POSITIVE_INFINITY) < (this.baseline ?? 0)) this.baseline = 0;
    this.baseline ??= host.unseenPackets;
    if (term && term !== this.term) {
      if (this.term) this.open ??= this.periodFrom(this.term.until);
      this.term = term;
      if (this.open) {
        await host.countNow();
        this.note({ ...this.counted(this.open), until: Math.max(this.wallTimeOf(term.since), this.open.from) });
        this.open = undefined;
        this.baseline = host.unseenPackets;
      }
    }
    if (term && term.until > clock.now()) this.baseline = host.unseenPackets ?? this.baseline;
    else if (!this.open) this.begin(this.periodFrom(term?.until ?? clock.now()));
  }

  /** A stopping agent gives the lease up, so the period begins although the kernel may not have noticed yet. */
  stop(): void {
    if (!this.open)
      this.begin(this.periodFrom(Math.min(this.term?.until ?? Number.POSITIVE_INFINITY, this.clock.now())));
  }

  begin(period: NodeEvent): void {
    this.open = period;
    this.note(period);
  }

  /** Returns the period with its count so far. */
  counted(period: NodeEvent): NodeEvent {
    const count = this.host.unseenPackets;
    return { ...period, unseen: count === undefined ? undefined : Math.max(count - (this.baseline ?? count), 0) };
  }

  private periodFrom(time: number): NodeEvent {
    return { kind: 'failing-open', detail: this.reason(), from: this.wallTimeOf(time) };
  }

  private wallTimeOf(time: number): number {
    return Math.round(this.clock.wallNow() - (this.clock.now() - time));
  }
}
