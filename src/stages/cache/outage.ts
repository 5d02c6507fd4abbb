import type { Name } from '../../wire/name.js';

/** What has lately failed is not waited for again within this time (RFC 8767's failure recheck timer). */
export const RECHECK_MS = 30_000;

interface Silence {
  readonly name: Name;
  readonly askedAt: number;
  readonly notedAt: number;
  /** Another name went unanswered just before this one. */
  readonly isWidespread: boolean;
}

/**
 * Tells whether a zone's upstreams have been seen to fail. Only a long silence counts, because nobody waits for an error
 * that comes quickly. One name that hangs is no outage while the upstreams answer anything else, even a health check.
 */
export class Outage {
  /** Each of the zone's forwards says when one of its upstreams last replied. */
  forwards: readonly { readonly heardAt: number }[] = [];
  private answeredAt = Number.NEGATIVE_INFINITY;
  private silence: Silence | undefined = undefined;

  isOn(now: number): boolean {
    const { silence } = this;
    if (!silence) return false;
    if (silence.isWidespread && now - silence.notedAt < RECHECK_MS) return true;
    return this.forwards.length > 0 && this.forwards.every(({ heardAt }) => heardAt <= silence.askedAt);
  }

  onAnswer(now: number): void {
    this.answeredAt = now;
    this.silence = undefined;
  }

  onSilence(name: Name, askedAt: number, now: number): void {
    if (askedAt < this.answeredAt) return;
    const last = this.silence && now - this.silence.notedAt < RECHECK_MS ? this.silence : undefined;
    const isWidespread = last !== undefined && (last.isWidespread || last.name !== name);
    this.silence = { name, askedAt, notedAt: now, isWidespread };
  }
}
