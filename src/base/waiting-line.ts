import { type Clock, Timer } from './clock.js';
import { RingMember } from './ring.js';

export interface Waiter {
  wake(dueAt: number): void;
}

export class Place extends RingMember {
  constructor(
    readonly waiter: Waiter | undefined,
    readonly dueAt: number,
  ) {
    super();
  }
}

/**
 * Wakes each waiter a fixed time after it has joined, with one timer for them all. Nearly all leave before that, and a
 * timer for each took 4% of a miss's CPU at 100 a second.
 */
export class WaitingLine {
  private readonly head = new Place(undefined, 0);
  private readonly timer = new Timer(this.clock);

  constructor(
    private readonly delayMs: number,
    private readonly clock: Clock,
  ) {}

  join(waiter: Waiter, now: number): Place {
    const place = new Place(waiter, now + this.delayMs);
    place.joinAsNewest(this.head);
    if (!this.timer.isSet) this.sleep(now);
    return place;
  }

  private sleep(now: number): void {
    const { waiter, dueAt } = this.head.newer;
    // Node's timers may fire a little early.
    if (waiter) this.timer.set(Math.ceil(dueAt - now), () => this.wakeUntil(Math.max(this.clock.now(), dueAt)));
  }

  private wakeUntil(now: number): void {
    try {
      for (let place = this.head.newer; place.waiter && place.dueAt <= now; place = this.head.newer) {
        place.leave();
        place.waiter.wake(place.dueAt);
      }
    } finally {
      this.sleep(now);
    }
  }
}
