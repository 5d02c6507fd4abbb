import { type Cancel, type Clock, Timer } from '../base/clock.js';
import type { HealthCheck } from '../config/model.js';
import type { Outcome } from '../transport/transport.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { Request } from '../wire/request.js';

const CHECK_TIMEOUT_MS = 1000;
const MIN_INTERVAL_MS = 50;
/** A server may be down only because it ignores our checks and lost a query. So this many more queries wait for it. */
const PATIENT_TRIALS = 10;
const TRIAL_PATIENCE_MS = { least: 100, most: 1500 };
/** After the patient trials, a server that is down gets one query this often, and nobody waits for it. */
const TRIAL_INTERVAL_MS = 1000;

interface HealthHooks {
  send(request: Request, done: (outcome: Outcome) => void): Cancel;
  onFailedCheck(): void;
  onChange(down: boolean): void;
}

/** As in CoreDNS, health checks start after a failure, and go on until any reply comes, whatever its rcode. */
export class Health {
  lastRoundTripMs = 0;
  heardAt = Number.NEGATIVE_INFINITY;
  /** Failed checks and unanswered queries since the last reply. */
  private failures = 0;
  private trials = 0;
  private nextTrialAt = 0;
  /** The timer is set for as long as checks go on: to a check's deadline, or to the next check. */
  private readonly timer = new Timer(this.clock);
  private cancelCheck: Cancel | undefined;
  private closed = false;

  constructor(
    private readonly config: HealthCheck,
    private readonly clock: Clock,
    private readonly hooks: HealthHooks,
  ) {}

  get down(): boolean {
    return this.config.maxFails > 0 && this.failures > this.config.maxFails;
  }

  suspect(): void {
    if (!this.timer.isSet && !this.closed && this.config.maxFails > 0) this.check();
  }

  /** A query has long gone unanswered. That counts like a failed check, unless the server has answered another since. */
  onSilenceSince(askedAt: number): void {
    if (this.timer.isSet && this.heardAt <= askedAt) this.countFailure();
  }

  /** Returns how long this query may wait for a server that is down, or nothing if the server is not to be asked. */
  takeTrial(): number | undefined {
    const now = this.clock.now();
    const isPatient = this.trials < PATIENT_TRIALS;
    if (!isPatient && now < this.nextTrialAt) return undefined;
    this.trials++;
    this.nextTrialAt = now + TRIAL_INTERVAL_MS;
    const { least, most } = TRIAL_PATIENCE_MS;
    return isPatient ? Math.min(least + 1.5 * this.lastRoundTripMs, most) : 0;
  }

  confirm(): void {
    this.heardAt = this.clock.now();
    if (!this.timer.isSet) return;
    const wasDown = this.down;
    this.pause();
    this.failures = 0;
    this.trials = 0;
    if (wasDown) this.hooks.onChange(false);
  }

  /** A query still in flight may fail afterwards, which must not start checks that nothing would end. */
  close(): void {
    this.closed = true;
    this.pause();
  }

  private countFailure(): void {
    const wasDown = this.down;
    this.failures++;
    if (this.down !== wasDown) this.hooks.onChange(true);
  }

  private pause(): void {
    this.cancelCheck?.();
    this.cancelCheck = undefined;
    this.timer.clear();
  }

  private check(): void {
    const { domain, recursion, intervalMs } = this.config;
    const nextAt = this.clock.now() + Math.max(intervalMs, MIN_INTERVAL_MS);
    const fail = (): void => {
      this.pause();
      this.hooks.onFailedCheck();
      this.countFailure();
      this.timer.set(Math.max(nextAt - this.clock.now(), 0), () => this.check());
    };
    const request = {
      question: { name: domain, type: Type.NS, class: CLASS_IN },
      edns: false,
      noRecursion: !recursion,
    };
    this.cancelCheck = this.hooks.send(request, (outcome) => (outcome instanceof Error ? fail() : this.confirm()));
    this.timer.set(CHECK_TIMEOUT_MS, fail);
  }
}
