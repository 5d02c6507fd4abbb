/** Lets promises that are already settled run their handlers. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));

export class FakeClock {
  time = 0;
  wallOffset = Date.UTC(2026, 0, 1);
  timers = new Set();

  now = () => this.time;
  wallNow = () => this.wallOffset + this.time;

  after(delayMs, action, periodMs) {
    const timer = { due: this.time + delayMs, action, periodMs };
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }

  every(periodMs, action) {
    return this.after(periodMs, action, periodMs);
  }

  async advance(ms) {
    const end = this.time + ms;
    for (await settle(); ; await settle()) {
      const [timer] = [...this.timers].filter(({ due }) => due <= end).sort((a, b) => a.due - b.due);
      if (!timer) break;
      this.time = Math.max(this.time, timer.due);
      if (timer.periodMs) timer.due += timer.periodMs;
      else this.timers.delete(timer);
      timer.action();
    }
    this.time = end;
  }
}
