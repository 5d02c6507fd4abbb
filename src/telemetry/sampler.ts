const SAMPLES_PER_SECOND = 1024;

/** Takes every event at low rates, and about a fixed number a second above them, so that its cost does not grow with the load. */
export class Sampler {
  /** Each event is taken with a chance of one in this many. */
  private stride = 1;
  private taken = 0;
  private weighed = 0;
  private untilNext = 1;

  /** Returns how many events the present one stands for, or 0 to skip it. */
  weigh(): number {
    if (--this.untilNext > 0) return 0;
    const weight = this.stride;
    this.weighed += weight;
    if (++this.taken % SAMPLES_PER_SECOND === 0) this.stride *= 2;
    this.drawGap();
    return weight;
  }

  /** Sets the stride from the rate of the stretch that has just ended. */
  startSecond(elapsedMs: number): void {
    this.stride = Math.max(Math.ceil((this.weighed * 1000) / elapsedMs / SAMPLES_PER_SECOND), 1);
    this.taken = 0;
    this.weighed = 0;
    this.drawGap();
  }

  /** Geometric gaps make the samples independent, which the margin of a count relies on. */
  private drawGap(): void {
    this.untilNext = 1 + (Math.floor(Math.log1p(-Math.random()) / Math.log1p(-1 / this.stride)) | 0);
  }
}
