import type { Clock } from '../base/clock.js';

export interface Latency {
  readonly p50: number;
  readonly p99: number;
}

/** With this few samples, the median reflects a change within a few dozen queries. */
const SAMPLES = 64;
/** A server that is seldom asked must not be judged for good by one slow reply, such as the first after a start. */
const MAX_AGE_MS = 300_000;

/** The times of one server's last replies. The metric's histogram covers the whole uptime, and so hides a recent change. */
export class RecentLatency {
  private readonly times = new Float32Array(SAMPLES);
  private readonly askedAt = new Float64Array(SAMPLES).fill(Number.NEGATIVE_INFINITY);
  private next = 0;

  constructor(private readonly clock: Clock) {}

  add(askedAt: number, ms: number): void {
    this.times[this.next] = ms;
    this.askedAt[this.next] = askedAt;
    this.next = (this.next + 1) % SAMPLES;
  }

  private recent(): number[] {
    const oldest = this.clock.now() - MAX_AGE_MS;
    return [...this.times].filter((_, index) => this.askedAt[index] >= oldest);
  }

  /** Returns undefined if there is no recent reply. */
  static of(all: readonly RecentLatency[]): Latency | undefined {
    const sorted = all.flatMap((each) => each.recent()).sort((a, b) => a - b);
    const at = (quantile: number): number => Math.round(sorted[Math.floor(quantile * sorted.length)] * 100) / 100;
    return sorted.length > 0 ? { p50: at(0.5), p99: at(0.99) } : undefined;
  }
}
