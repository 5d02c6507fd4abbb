import { paint, type Tone } from './output.js';

export interface Span {
  readonly from: number;
  readonly until: number;
  /** A count is spread evenly over its span. A track whose spans have none only shows when they lasted. */
  readonly count?: number;
}

export interface Track {
  readonly title: string;
  readonly tone: Tone;
  readonly spans: readonly Span[];
}

const COLUMNS = 60;
const TITLE_WIDTH = 15;
const BARS = '▁▂▃▄▅▆▇█';

function bars(spans: readonly Span[], start: number, end: number): string {
  const columnOf = (time: number): number =>
    Math.min(Math.max(Math.floor(((time - start) / (end - start)) * COLUMNS), 0), COLUMNS - 1);
  const heights = new Array<number>(COLUMNS).fill(0);
  for (const { from, until, count } of spans) {
    const [first, last] = [columnOf(from), columnOf(until)];
    for (let column = first; column <= last; column++)
      heights[column] = count === undefined ? 1 : heights[column] + count / (last - first + 1);
  }
  const highest = Math.max(...heights);
  return heights.map((height) => (height > 0 ? BARS[Math.ceil((height / highest) * BARS.length) - 1] : '·')).join('');
}

export const clockTime = (time: number): string => new Date(time).toISOString().slice(11, 19);

/** Draws each track that has a span, to its own scale, from the earliest span after `since` until now. */
export function timelineLines(tracks: readonly Track[], since: number, now: number): string[] {
  const drawn = tracks.filter(({ spans }) => spans.length > 0);
  if (drawn.length === 0) return [];
  const earliest = drawn.flatMap(({ spans }) => spans).reduce((least, { from }) => Math.min(least, from), now);
  const start = Math.min(Math.max(earliest, since), now - COLUMNS * 1000);
  const axis = `${clockTime(start).padEnd(COLUMNS - 8)}${clockTime(now)}`;
  return [
    ...drawn.map(({ title, tone, spans }) => `  ${title.padEnd(TITLE_WIDTH)}${paint(tone, bars(spans, start, now))}`),
    paint('dim', `  ${''.padEnd(TITLE_WIDTH)}${axis}`),
  ];
}
