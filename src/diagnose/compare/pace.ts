import { type Clock, sleep } from '../../base/clock.js';

/** Resolves when the next query may leave. */
export type Pace = () => Promise<void>;

/** Time that goes unused is not made up for, so a stall is never followed by a burst. */
export function pacer(perSecond: number, clock: Clock): Pace {
  let nextAt = 0;
  return async () => {
    const now = clock.now();
    const dueAt = Math.max(nextAt, now);
    nextAt = dueAt + 1000 / perSecond;
    if (dueAt > now) await sleep(clock, dueAt - now);
  };
}
