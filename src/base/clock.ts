export type Cancel = () => void;

/** Time as a parameter, so that tests never sleep. All values are milliseconds. */
export interface Clock {
  /** Monotonic: safe for ages and deadlines. */
  now(): number;
  /** Since the Unix epoch: only for what outlives the process or is shown to people. */
  wallNow(): number;
  after(delayMs: number, action: () => void): Cancel;
  every(periodMs: number, action: () => void): Cancel;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallNow: () => Date.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
  every(periodMs, action) {
    const timer = setInterval(action, periodMs);
    return () => clearInterval(timer);
  },
};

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

/** Lets waiting I/O run between two slices of a long job. */
export function yieldToIo(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
