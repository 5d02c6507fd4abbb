import { groupBy } from '../base/lists.js';
import { type Entries, HISTORY_MS, type HistoryFilter, matches, type NodeEvent, type Sum } from './entries.js';
import { Sums } from './sums.js';

export interface HistoryShape {
  /** The queries of one slot of time are summed. */
  readonly slotMs: number;
  readonly maxSums: number;
}

export const TROUBLE_SHAPE: HistoryShape = { slotMs: 600_000, maxSums: 5000 };
/** Pods ask for the same names all day, so longer slots leave room for more names. */
export const AUDIT_SHAPE: HistoryShape = { slotMs: HISTORY_MS / 4, maxSums: 10_000 };

/** Each kind has a bound of its own, so that an upstream that flaps pushes out nothing else. */
const MAX_EVENTS_OF_A_KIND = 200;
/** A smaller table could not say both what was asked and what was left out. */
const MIN_SLOT_SUMS = 4;
/** Each trim makes this much room, so that trims are rare. */
const TRIM_FACTOR = 0.75;

const isSameEvent = (a: NodeEvent, b: NodeEvent): boolean =>
  a.kind === b.kind && a.from === b.from && a.detail === b.detail;

/** One node's entries, in bounded memory. When it is full, the fullest slot gives way. */
export class History {
  private readonly slots = new Map<string, { readonly endsAt: number; readonly sums: Sums }>();
  private events: NodeEvent[] = [];
  private size = 0;

  constructor(private readonly shape: HistoryShape) {}

  /** An event takes the place of its earlier state, as when a period ends. */
  add({ lookups = [], events = [] }: Partial<Entries>): void {
    for (const sum of lookups) this.addSum(sum);
    for (const event of events) {
      const others = this.events.filter((other) => !isSameEvent(other, event));
      const alike = others.filter(({ kind }) => kind === event.kind);
      const oldest = alike.length >= MAX_EVENTS_OF_A_KIND ? alike[0] : undefined;
      this.events = [...others.filter((other) => other !== oldest), event];
    }
  }

  /** The filter's name and pod do not apply to events, which may explain any lookup. */
  select(filter: HistoryFilter = { since: 0 }): Entries {
    return {
      lookups: [...this.slots.values()].flatMap(({ sums }) => sums.all().filter((sum) => matches(sum, filter))),
      events: this.events.filter(({ until = filter.since }) => until >= filter.since).sort((a, b) => a.from - b.from),
    };
  }

  /** Forgets what ended over a day ago. Tells whether there was any. */
  expire(now: number): boolean {
    const before = this.size + this.events.length;
    const since = now - HISTORY_MS;
    for (const [key, { endsAt, sums }] of this.slots)
      if (endsAt < since && this.slots.delete(key)) this.size -= sums.size;
    this.events = this.events.filter(({ until = since }) => until >= since);
    return this.size + this.events.length < before;
  }

  private addSum(sum: Sum): void {
    const { slotMs, maxSums } = this.shape;
    const endsAt = (Math.floor(sum.from / slotMs) + 1) * slotMs;
    const key = `${sum.kind} ${endsAt}`;
    const slot = this.slots.get(key) ?? { endsAt, sums: new Sums(sum.kind) };
    this.slots.set(key, slot);
    this.change(slot.sums, () => slot.sums.add(sum));
    while (this.size > maxSums && this.makeRoom());
  }

  /** Tells whether there was any room to make. */
  private makeRoom(): boolean {
    const slots = [...this.slots];
    const [, { sums }] = slots.reduce((a, b) => (b[1].sums.size > a[1].sums.size ? b : a));
    if (sums.size > MIN_SLOT_SUMS) {
      this.change(sums, () => sums.trim(Math.max(Math.floor(sums.size * TRIM_FACTOR), MIN_SLOT_SUMS)));
      return true;
    }
    // The oldest slot loses its names and askers, and its queries stay counted in the next one of its kind.
    const oldestFirst = slots.sort(([, a], [, b]) => a.endsAt - b.endsAt);
    const alike = groupBy(oldestFirst, ([, slot]) => slot.sums.kind).find(({ length }) => length > 1);
    if (!alike) return false;
    const [[key, oldest], [, next]] = alike;
    this.slots.delete(key);
    this.size -= oldest.sums.size;
    this.change(next.sums, () => next.sums.addWithoutNames(oldest.sums.all()));
    return true;
  }

  private change(sums: Sums, action: () => void): void {
    this.size -= sums.size;
    action();
    this.size += sums.size;
  }
}
