/** A value between `1 - spread` and `1 + spread` times the given one, so that a fleet does not act in step. */
export function jitter(value: number, spread: number, random: () => number = Math.random): number {
  return value * (1 + spread * (2 * random() - 1));
}

/** Delays that double up to a ceiling. Each is drawn from the upper half of its range. */
export class Backoff {
  private failures = 0;

  constructor(
    private readonly firstMs: number,
    private readonly maxMs: number,
    private readonly random: () => number = Math.random,
  ) {}

  next(): number {
    const ceiling = Math.min(this.maxMs, this.firstMs * 2 ** this.failures++);
    return (ceiling * (1 + this.random())) / 2;
  }

  reset(): void {
    this.failures = 0;
  }
}
