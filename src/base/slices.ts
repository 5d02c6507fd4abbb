import { yieldToIo } from './clock.js';
import type { MaybeAsync } from './maybe-async.js';

// Long jobs run on the serving thread, so they pause often to let queries be served.

/** A long job that does no I/O. It yields wherever it may be paused. */
export type Steps<Result> = Generator<void, Result, void>;

/** A slice is as long as the pause before it, within these bounds. So a quiet node barely waits, and a busy one still finishes. */
const SLICE_MS = { least: 0.2, most: 3 };
/** All jobs share one slice in each turn of the event loop. */
let sliceEndsAt: number | undefined;
let pausedAt: number | undefined;

/** Returns a promise of the event loop's next turn if this turn's slice is used up. */
export function pauseIfDue(): Promise<void> | undefined {
  const now = performance.now();
  if (sliceEndsAt === undefined) {
    sliceEndsAt = now + Math.min(Math.max(now - (pausedAt ?? now), SLICE_MS.least), SLICE_MS.most);
    pausedAt = undefined;
    setImmediate(() => {
      sliceEndsAt = undefined;
    });
  }
  if (now < sliceEndsAt) return undefined;
  pausedAt = now;
  return yieldToIo();
}

export async function inSlices<Result>(steps: Steps<Result>): Promise<Result> {
  for (;;) {
    const pause = pauseIfDue();
    if (pause) await pause;
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Runs a job without a pause, as a command may. */
export function atOnce<Result>(steps: Steps<Result>): Result {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Converts one item after another, and lets queries be served in between. */
export async function mapInSlices<Item, Result>(
  items: Iterable<Item>,
  convert: (item: Item) => MaybeAsync<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    results.push(await convert(item));
    await pauseIfDue();
  }
  return results;
}
