import { styleText } from 'node:util';
import type { Status } from '../admin/status.js';
import { jsonText, printable } from '../base/text.js';
import { MIB } from '../base/units.js';

export type Tone = 'red' | 'yellow' | 'green' | 'dim' | 'bold';

/** All text is escaped, because a name from the network could otherwise drive the terminal. */
export function paint(tone: Tone | undefined, text: string): string {
  const coloured = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return coloured && tone ? styleText(tone, printable(text)) : printable(text);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: unknown): void {
  printLines([jsonText(value, 2)]);
}

export function table(rows: readonly (readonly string[])[], indent = ''): string[] {
  const safe = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of safe)
    for (const [column, cell] of row.slice(0, -1).entries())
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
  const padded = safe.map((row) => row.map((cell, column) => cell.padEnd(widths[column])));
  return padded.map((row) => indent + row.join('  ').trimEnd());
}

export const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? ['', paint('bold', title), ...lines] : [];

export const mebibytes = (bytes: number): string => `${(bytes / MIB).toFixed(1)} MiB`;
export const milliseconds = (ms: number): string => `${ms.toFixed(ms < 1 ? 2 : 1)} ms`;

export function describeUpstream({ address, healthy, looping, latencyMs }: Status['upstreams'][number]): string {
  if (looping) return `${address} LOOPS`;
  if (!healthy) return `${address} DOWN`;
  return `${address} up${latencyMs ? ` (p50 ${milliseconds(latencyMs.p50)}, p99 ${milliseconds(latencyMs.p99)})` : ''}`;
}
