import { performance } from 'node:perf_hooks';

export type Cancel = () => void;

/** The clock is passed in, so that tests never sleep. All values are milliseconds. */
export interface Clock {
  /** This time never jumps, so it is safe for ages and deadlines. */
  now(): number;
  /** This time counts from the Unix epoch and may jump. Use it only for what is saved or shown to people. */
  wallNow(): number;
  after(delayMs: number, action: () => void): Cancel;
  /** A period of a quarter of a second or more is kept on average. Each call may be 125 ms early or late. */
  every(periodMs: number, action: () => void): Cancel;
}

/** Slow periodic work shares one timer, because an idle process spends most of its CPU time on waking up. */
export const TICK_MS = 250;
const periodic = new Set<{ readonly periodMs: number; readonly action: () => void; dueAt: number }>();
let ticker: NodeJS.Timeout | undefined;

function tick(): void {
  const now = performance.now();
  for (const task of periodic) {
    if (task.dueAt > now + TICK_MS / 2) continue;
    // Periods that were missed in a stall are not made up for.
    task.dueAt = Math.max(task.dueAt, now - TICK_MS / 2) + task.periodMs;
    task.action();
  }
}

function onTicks(periodMs: number, action: () => void): Cancel {
  const task = { periodMs, action, dueAt: performance.now() + periodMs };
  periodic.add(task);
  ticker ??= setInterval(tick, TICK_MS);
  return () => {
    periodic.delete(task);
    if (periodic.size > 0) return;
    clearInterval(ticker);
    ticker = undefined;
  };
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallNow: () => Date.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
  every(periodMs, action) {
    if (periodMs >= TICK_MS) return onTicks(periodMs, action);
    const timer = setInterval(action, periodMs);
    return () => clearInterval(timer);
  },
};

/** A timer that can be started again. It holds one action at a time. */
export class Timer {
  private cancel: Cancel | undefined = undefined;

  constructor(private readonly clock: Clock) {}

  get isSet(): boolean {
    return this.cancel !== undefined;
  }

  /** Runs the action once, in place of whatever was set before. */
  set(delayMs: number, action: () => void): void {
    this.cancel?.();
    this.cancel = this.clock.after(delayMs, () => {
      this.cancel = undefined;
      action();
    });
  }

  /** Runs the action until the timer is cleared. A timer that is already set goes on as it was. */
  repeat(periodMs: number, action: () => void): void {
    this.cancel ??= this.clock.every(periodMs, action);
  }

  clear(): void {
    this.cancel?.();
    this.cancel = undefined;
  }
}

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Waits for `work`, but no longer than the deadline. Tells whether it finished. */
export function within(clock: Clock, deadlineMs: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(deadlineMs, () => resolve(false));
    work.then(() => resolve(true), reject).finally(cancel);
  });
}

const SETTLED = Promise.resolve();

/**
 * Runs an action once the present batch of queries or replies has been handled, so that what they send leaves together.
 * `nextTick` and `setImmediate` would do the same, but took 5% of a miss's CPU at 100 a second.
 */
export function afterBatch(action: () => void): void {
  void SETTLED.then(action);
}

/** Lets waiting I/O run between two slices of a long job. */
export function yieldToIo(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
