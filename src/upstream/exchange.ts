import type { Cancel, Clock } from '../base/clock.js';
import { RCODE_MASK } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import type { Request } from '../wire/request.js';
import type { Reply, Upstream } from './upstream.js';

/** Leaves room, on a busy node, for the promise that the next upstream is asked within 500 ms. */
const NEXT_UPSTREAM_MS = 400;
/** A slow recursion takes several hundred milliseconds, and asking the same server twice does not hurry it. */
const REPEAT_MS = 1000;
/** Each open attempt holds a socket. */
const MAX_REPEATS = 2;

export interface ExchangePlan {
  /** In the order to ask them; not empty. */
  readonly upstreams: readonly Upstream[];
  readonly request: Request;
  readonly protocol: Protocol;
  readonly failover: readonly number[];
  readonly timeoutMs: number;
  onSilence(upstream: Upstream): void;
  /** A failure is described in words: there may be thousands a second, and an Error's stack is costly. */
  done(result: Reply | string): void;
}

/** Gets one reply. Silence brings in the next upstream while the earlier ones may still answer. */
export class Exchange {
  private readonly open: { upstream: Upstream; cancel: Cancel }[] = [];
  private readonly deadline: number;
  private asked = 0;
  private repeats = 0;
  private stopTimer: Cancel | undefined = undefined;
  /** What to give if nothing better comes. */
  private fallback: Reply | string | undefined = undefined;

  constructor(
    private readonly plan: ExchangePlan,
    private readonly clock: Clock,
  ) {
    this.deadline = clock.now() + plan.timeoutMs;
    this.askNext();
  }

  cancel(): void {
    this.stopTimer?.();
    for (const attempt of this.open) attempt.cancel();
  }

  private askNext(): void {
    this.ask(this.plan.upstreams[this.asked++], false);
  }

  private ask(upstream: Upstream, again: boolean): void {
    const { request, protocol } = this.plan;
    const attempt = {
      upstream,
      cancel: upstream.ask({ request, protocol, again }, (result) => {
        this.open.splice(this.open.indexOf(attempt), 1);
        this.onResult(upstream, result);
      }),
    };
    this.open.push(attempt);
    this.wait(this.asked < this.plan.upstreams.length ? NEXT_UPSTREAM_MS : REPEAT_MS);
  }

  private wait(waitMs: number): void {
    // Whole milliseconds let Node keep all these timers in a few lists.
    const leftMs = Math.max(Math.ceil(this.deadline - this.clock.now()), 0);
    this.stopTimer?.();
    this.stopTimer = this.clock.after(Math.min(waitMs, leftMs), () => this.onSilence(leftMs <= waitMs));
  }

  private onResult(upstream: Upstream, result: Reply | Error): void {
    if (result instanceof Error) {
      if (typeof this.fallback !== 'object') this.fallback = `${upstream.label}: ${result.message}`;
    } else if (this.plan.failover.includes(result.message.flags & RCODE_MASK)) this.fallback = result;
    else {
      this.finish(result);
      return;
    }
    if (this.asked < this.plan.upstreams.length) this.askNext();
    else if (this.open.length === 0) this.finish(this.fallback ?? 'no reply');
  }

  private onSilence(timedOut: boolean): void {
    for (const { upstream } of this.open) this.plan.onSilence(upstream);
    if (timedOut) {
      const silent = [...new Set(this.open.map(({ upstream }) => upstream.label))].join(', ');
      this.finish(typeof this.fallback === 'object' ? this.fallback : `${silent}: i/o timeout`);
    } else if (this.asked < this.plan.upstreams.length) this.askNext();
    else if (this.repeats < MAX_REPEATS) this.ask(this.open[this.repeats++ % this.open.length].upstream, true);
    else this.wait(this.plan.timeoutMs);
  }

  private finish(result: Reply | string): void {
    this.cancel();
    this.plan.done(result);
  }
}
