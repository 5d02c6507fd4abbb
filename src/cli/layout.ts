// Fits text to the terminal. Text for a pipe or a file is not wrapped, so that `grep` finds a whole message on one line.
import { stripVTControlCharacters } from 'node:util';
import { printable } from '../base/text.js';
import { parseWhole } from '../base/units.js';

const GAP = '  ';
/** A column is moved to the next line rather than wrapped into less room than this. */
const MIN_WRAPPED_WIDTH = 28;
const HELP_WIDTH = 80;
/** A number stays with its unit. */
const WORDS = /( *)([\d.]+ (?:ms|MiB)\b[^ ]*|[^ ]+)/g;

export function widthOf(stream: NodeJS.WriteStream = process.stdout): number {
  return parseWhole(process.env.COLUMNS ?? '', 1, 1e6) ?? (stream.columns || Number.POSITIVE_INFINITY);
}

/** Help is always read by a person, so it is wrapped in a pipe too. */
export const helpWidth = (): number => (Number.isFinite(widthOf()) ? widthOf() : HELP_WIDTH);

const lengthOf = (text: string): number => stripVTControlCharacters(text).length;

/** Puts the text after a label, and its further lines under its start. A word is never split, so names can be copied. */
export function hang(label: string, text: string, width = widthOf(), indent = lengthOf(label)): string[] {
  if (label.length + text.length <= width) return [label + text];
  const lines = [label];
  let used = lengthOf(label);
  for (const { 1: space, 2: word, index } of text.matchAll(WORDS)) {
    const fits = index === 0 || used + space.length + lengthOf(word) <= width;
    if (fits) lines[lines.length - 1] += space + word;
    else lines.push(' '.repeat(indent) + word);
    used = lengthOf(word) + (fits ? used + space.length : indent);
  }
  return lines;
}

/** Wraps a line at words, and indents its further lines a little more than the first. */
export const wrap = (line: string, width = widthOf()): string[] =>
  hang('', line, width, line.search(/[^ ]|$/) + GAP.length);

interface Column {
  readonly index: number;
  readonly start: number;
}

/** Shares the columns out among as many lines as a row needs. Only the last column of a line can be wrapped. */
function foldColumns(rows: readonly (readonly string[])[], indent: number, width: number): Column[][] {
  const widths: number[] = [];
  const longestWords: number[] = [];
  for (const row of rows) {
    for (const [index, cell] of row.entries()) {
      widths[index] = Math.max(widths[index] ?? 0, cell.length);
      for (const word of cell.split(' ')) longestWords[index] = Math.max(longestWords[index] ?? 0, word.length);
    }
  }
  const folds: Column[][] = [[]];
  let start = indent;
  for (const [index, natural] of widths.entries()) {
    if (index > 0 && start + Math.min(natural, Math.max(MIN_WRAPPED_WIDTH, longestWords[index])) > width) {
      folds.push([]);
      start = indent + 2 * GAP.length;
    }
    folds[folds.length - 1].push({ index, start });
    start += natural + GAP.length;
  }
  return folds;
}

/** Lays rows out in aligned columns, and returns the lines of each row. */
export function tableRows(rows: readonly (readonly string[])[], indent = '', width = widthOf()): string[][] {
  const safe = rows.map((row) => row.map(printable));
  const folds = foldColumns(safe, indent.length, width);
  const linesOf = (row: readonly string[], columns: readonly Column[]): string[] => {
    const filled = columns.filter(({ index }) => row[index]);
    const last = filled.pop();
    const before = filled.reduce((line, { index, start }) => line.padEnd(start) + row[index], '');
    return last ? hang(before.padEnd(last.start), row[last.index], width) : [];
  };
  return safe.map((row) => folds.flatMap((columns) => linesOf(row, columns)));
}

export const table = (...args: Parameters<typeof tableRows>): string[] => tableRows(...args).flat();
