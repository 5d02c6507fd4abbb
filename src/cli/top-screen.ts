import { sleep, systemClock } from '../base/clock.js';
import type { Ranked } from '../telemetry/top-list.js';
import { table, wrap } from './layout.js';
import { paint, printJson, printLines, section } from './output.js';

type NameLists = Record<'names' | 'failingNames' | 'missingNames', readonly Ranked[]>;

interface TopView<Report> {
  fetch(): Promise<Report>;
  describe(report: Report, limit: number): string[];
  pauseMs(report: Report): number;
}

const SCREEN = { enter: '\x1b[?1049h\x1b[?25l\x1b[?7l', leave: '\x1b[?7h\x1b[?25h\x1b[?1049l', clear: '\x1b[H\x1b[J' };

export function countLines<Row extends Ranked>(
  title: string,
  rows: readonly Row[],
  cellsOf: (row: Row) => string[],
): string[] {
  const cells = rows.map((row) => [String(row.count).padStart(10), ...cellsOf(row)]);
  return section(title, rows.length > 0 ? table(cells) : [paint('dim', '      none')]);
}

export function nameLines({ names, failingNames, missingNames }: NameLists, limit: number): string[] {
  const list = (title: string, rows: readonly Ranked[]): string[] =>
    countLines(title, rows.slice(0, limit), ({ key, group }) => [group ? `${key}  (new names)` : key]);
  return [
    ...list('Names', names),
    ...list('Failing names', failingNames),
    ...list('Names that do not exist', missingNames),
  ];
}

async function showLive<Report>(view: TopView<Report>, first: Report, limit: number): Promise<never> {
  const { stdin, stdout } = process;
  stdout.write(SCREEN.enter);
  const leave = (): unknown => stdout.write(SCREEN.leave);
  process.once('exit', leave);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  // In raw mode Ctrl-C arrives as a byte.
  if (stdin.isTTY)
    stdin.setRawMode(true).on('data', (key) => (key.includes('q') || key.includes(3)) && process.exit(0));
  try {
    for (let report = first; ; report = await view.fetch()) {
      let rows = limit;
      const screen = (): string[] => view.describe(report, rows).flatMap((line) => wrap(line));
      while (rows > 1 && screen().length >= (stdout.rows || 40)) rows--;
      stdout.write(`${SCREEN.clear}${screen().join('\n')}\n${paint('dim', 'q quits')}`);
      await sleep(systemClock, view.pauseMs(report));
    }
  } finally {
    process.off('exit', leave);
    leave();
  }
}

/** A terminal gets a live view that never returns. Any other output gets one report. */
export async function showTop<Report>(view: TopView<Report>, limit: number, asJson = false): Promise<Report> {
  const report = await view.fetch();
  if (asJson) printJson(report);
  else if (process.stdout.isTTY) await showLive(view, report, limit);
  else printLines(view.describe(report, limit));
  return report;
}
