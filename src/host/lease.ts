import { sleep, Timer } from '../base/clock.js';
import type { MetricValue } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { LEASE_MS } from './table/rules/state.js';

export interface LeaseHolder {
  /** Sends the byte that renews one listener's lease. False if the kernel refused it. */
  sendToSelf(): boolean;
}

/** An unbroken stretch in which the lease is held. Each renewal moves its end. */
export interface LeaseTerm {
  readonly since: number;
  until: number;
}

const RENEW_MS = 250;
/** The kernel counts time in ticks, so a lease may end a little late. */
const EXPIRY_MARGIN_MS = 50;

/**
 * Tells the kernel that this agent is answering. Renewal runs on the event loop that serves queries, so a stuck loop
 * loses the lease with no help from anyone.
 */
export class Lease {
  /** The present term, or the last one. */
  term: LeaseTerm | undefined;
  private holders: readonly LeaseHolder[] = [];
  private renewedAt = Number.NEGATIVE_INFINITY;
  /** Until this time the kernel may still give queries to a listener that we have stopped renewing for. */
  private droppedUntil = Number.NEGATIVE_INFINITY;
  private readonly lapses: MetricValue;
  private refused = false;
  private readonly renewal = new Timer(this.runtime.clock);

  constructor(
    private readonly mayRenew: () => boolean,
    private readonly onRefused: () => void,
    private readonly runtime: Runtime,
  ) {
    this.lapses = runtime.metrics.counter(
      'neardns_lease_lapses_total',
      'Times that the agent stalled for long enough to fail open.',
    );
  }

  get held(): boolean {
    return this.holders.length > 0 && !this.refused && this.runtime.clock.now() - this.renewedAt < LEASE_MS;
  }

  /** Renews for these listeners from now on. Resolves when the leases of those left out have run out. */
  async holdFor(holders: readonly LeaseHolder[]): Promise<void> {
    const { clock } = this.runtime;
    if (this.holders.some((holder) => !holders.includes(holder)))
      this.droppedUntil = this.renewedAt + LEASE_MS + EXPIRY_MARGIN_MS;
    if (this.holders.length === 0) this.renewedAt = Number.NEGATIVE_INFINITY;
    const isSame = holders.length === this.holders.length && holders.every((holder) => this.holders.includes(holder));
    this.holders = holders;
    if (!isSame) {
      this.renewal.clear();
      if (holders.length > 0) this.renewal.repeat(RENEW_MS, () => this.renew());
      this.renew();
    }
    if (this.droppedUntil > clock.now()) await sleep(clock, this.droppedUntil - clock.now());
  }

  renew(): void {
    if (this.holders.length === 0 || !this.mayRenew()) return;
    const { clock, log } = this.runtime;
    const gapMs = clock.now() - this.renewedAt;
    if (gapMs > LEASE_MS && Number.isFinite(gapMs)) {
      this.lapses.value++;
      log.limited(
        'WARNING',
        'lease',
        () => `the agent stalled for ${Math.round(gapMs)} ms, and queries took the fallback path`,
      );
    }
    this.renewedAt = clock.now();
    const wasRefused = this.refused;
    this.refused = this.holders.filter((holder) => !holder.sendToSelf()).length > 0;
    if (!this.refused) this.extendTerm(this.renewedAt);
    // A refusal most likely means that the address is gone, and its repair should not wait for the next check.
    if (this.refused && !wasRefused) this.onRefused();
  }

  private extendTerm(now: number): void {
    if (!this.term || this.term.until < now) this.term = { since: now, until: now };
    this.term.until = now + LEASE_MS;
  }
}
