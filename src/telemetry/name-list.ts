import { type Ranked, rank, type Tally, TopList } from './top-list.js';

/** Fewer new names than this under one suffix are ordinary traffic. */
const MIN_GROUP = 100;
/** A name that was seen no more often than this is left to its group. A client may ask for two types, and retry. */
const MAX_GROUPED_SAMPLES = 4;
/** This limit bounds the work for a name of many labels. */
const MAX_SUFFIXES = 12;

/** The most frequent names, with each flood of new names as one row. A key is a name, which other words may follow. */
export class NameList {
  private readonly names = new TopList();
  /** Each key starts with a dot, and counts the new names that end in it. */
  private readonly suffixes = new TopList();

  /** @param cached A name that the cache knew is not new, which spares a hit the work on its suffixes. */
  add(key: string, weight: number, cached: boolean): void {
    if (!this.names.add(key, weight) || cached) return;
    let dot = key.lastIndexOf('.');
    for (let count = 0; count < MAX_SUFFIXES && dot > 0; count++) {
      dot = key.lastIndexOf('.', dot - 1);
      if (dot > 0) this.suffixes.add(key.slice(dot), weight);
    }
  }

  startPeriod(): void {
    this.names.startPeriod();
    this.suffixes.startPeriod();
  }

  top(limit: number): Ranked[] {
    const groups = this.groups();
    const singles = [...this.names.tallies()].filter(
      ([key, { samples }]) => samples > MAX_GROUPED_SAMPLES || !groups.some(([suffix]) => key.endsWith(suffix)),
    );
    const rows = [
      ...groups.map(([suffix, tally]): Ranked => ({ key: `*${suffix}`, count: tally.atLeast, group: true })),
      ...singles.map(([key, tally]) => ({ key, count: tally.atLeast })),
    ];
    return rank(rows, limit);
  }

  /** The longest suffixes that hold many new names. A shorter one counts only if those leave most of it unexplained. */
  private groups(): [string, Tally][] {
    const large = [...this.suffixes.tallies()].filter(([, tally]) => tally.atLeast >= MIN_GROUP);
    const groups: [string, Tally][] = [];
    for (const [suffix, tally] of large.sort((a, b) => b[0].length - a[0].length)) {
      const explained = groups.reduce(
        (sum, [longer, { estimate }]) => sum + (longer.endsWith(suffix) ? estimate : 0),
        0,
      );
      if (2 * explained < tally.estimate) groups.push([suffix, tally]);
    }
    return groups;
  }
}
