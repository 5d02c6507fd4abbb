export interface Ranked {
  readonly key: string;
  readonly count: number;
}

const CAPACITY = 512;

function ranked(counts: Map<string, number>): [string, number][] {
  return [...counts].sort((a, b) => b[1] - a[1]);
}

/** The most frequent keys of the present period and the one before, in bounded memory. Counts may be too low. */
export class TopList {
  private current = new Map<string, number>();
  private previous = new Map<string, number>();

  add(key: string, weight: number): void {
    const count = this.current.get(key);
    if (count === undefined && this.current.size >= CAPACITY)
      this.current = new Map(ranked(this.current).slice(0, CAPACITY / 2));
    this.current.set(key, (count ?? 0) + weight);
  }

  startPeriod(): void {
    this.previous = this.current;
    this.current = new Map();
  }

  top(limit: number): Ranked[] {
    const both = new Map(this.previous);
    for (const [key, count] of this.current) both.set(key, (both.get(key) ?? 0) + count);
    return ranked(both)
      .slice(0, limit)
      .map(([key, count]) => ({ key, count }));
  }
}

const SAMPLES_PER_STRIDE = 128;

/** Takes every event at low rates, and ever fewer as a second fills up, so that its cost hardly grows with the load. */
export class Sampler {
  private stride = 1;
  private taken = 0;
  private untilNext = 1;

  /** How many events this one stands for; 0 to skip it. */
  weigh(): number {
    if (--this.untilNext > 0) return 0;
    const weight = this.stride;
    if (++this.taken % SAMPLES_PER_STRIDE === 0) this.stride *= 2;
    // A random gap cannot fall in step with a client's pattern.
    this.untilNext = 1 + Math.floor(Math.random() * (2 * this.stride - 1));
    return weight;
  }

  startSecond(): void {
    this.stride = 1;
    this.taken = 0;
    this.untilNext = 1;
  }
}
