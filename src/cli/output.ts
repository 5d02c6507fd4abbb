import { styleText } from 'node:util';
import { printable } from '../base/text.js';
import { MIB } from '../base/units.js';

export type Tone = 'red' | 'yellow' | 'green' | 'dim' | 'bold';

/** Makes text safe for a terminal, and colours it only on one. */
export function paint(tone: Tone | undefined, text: string): string {
  const coloured = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return coloured && tone ? styleText(tone, printable(text)) : printable(text);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: unknown): void {
  // JSON.stringify leaves some control characters raw.
  const asEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  printLines([JSON.stringify(value, undefined, 2).replace(/[\u007f-\u009f\u2028-\u202e]/g, asEscape)]);
}

/** Rows with their columns aligned. */
export function table(rows: readonly (readonly string[])[], indent = ''): string[] {
  const safe = rows.map((row) => row.map(printable));
  const widthOf = (column: number): number =>
    Math.max(...safe.map((row) => (column < row.length - 1 ? row[column].length : 0)));
  return safe.map(
    (row) =>
      indent +
      row
        .map((cell, column) => cell.padEnd(widthOf(column)))
        .join('  ')
        .trimEnd(),
  );
}

export const mebibytes = (bytes: number): string => `${(bytes / MIB).toFixed(1)} MiB`;
export const milliseconds = (ms: number): string => `${ms.toFixed(ms < 1 ? 2 : 1)} ms`;

export function describeUpstream({
  address,
  healthy,
  looping,
}: {
  address: string;
  healthy: boolean;
  looping: boolean;
}): string {
  if (looping) return `${address} LOOPS`;
  return `${address} ${healthy ? 'up' : 'DOWN'}`;
}
