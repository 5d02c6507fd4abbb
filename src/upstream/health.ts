import type { Cancel, Clock } from '../base/clock.js';
import type { HealthCheck } from '../config/model.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { Request } from '../wire/request.js';
import type { Outcome } from './transport.js';

const CHECK_TIMEOUT_MS = 1000;
const MIN_INTERVAL_MS = 50;

export interface HealthHooks {
  send(request: Request, done: (outcome: Outcome) => void): Cancel;
  onFailedCheck(): void;
  onChange(down: boolean): void;
}

/** As in CoreDNS: checks start after a failure, and go on until any reply comes, whatever its rcode. */
export class Health {
  private failedChecks = 0;
  private stop: Cancel | undefined;
  private closed = false;

  constructor(
    private readonly config: HealthCheck,
    private readonly clock: Clock,
    private readonly hooks: HealthHooks,
  ) {}

  get down(): boolean {
    return this.config.maxFails > 0 && this.failedChecks > this.config.maxFails;
  }

  suspect(): void {
    if (!this.stop && !this.closed && this.config.maxFails > 0) this.check();
  }

  confirm(): void {
    if (!this.stop) return;
    const wasDown = this.down;
    this.pause();
    this.failedChecks = 0;
    if (wasDown) this.hooks.onChange(false);
  }

  /** A query still in flight may fail afterwards, which must not start checks that nothing would end. */
  close(): void {
    this.closed = true;
    this.pause();
  }

  private pause(): void {
    this.stop?.();
    this.stop = undefined;
  }

  private check(): void {
    const { domain, recursion, intervalMs } = this.config;
    const nextAt = this.clock.now() + Math.max(intervalMs, MIN_INTERVAL_MS);
    const fail = (): void => {
      this.pause();
      const wasDown = this.down;
      this.failedChecks++;
      this.hooks.onFailedCheck();
      if (this.down !== wasDown) this.hooks.onChange(true);
      this.stop = this.clock.after(Math.max(nextAt - this.clock.now(), 0), () => this.check());
    };
    const request = {
      question: { name: domain, type: Type.NS, class: CLASS_IN },
      edns: false,
      noRecursion: !recursion,
    };
    const cancelQuery = this.hooks.send(request, (outcome) => (outcome instanceof Error ? fail() : this.confirm()));
    const cancelTimer = this.clock.after(CHECK_TIMEOUT_MS, fail);
    this.stop = () => {
      cancelQuery();
      cancelTimer();
    };
  }
}
