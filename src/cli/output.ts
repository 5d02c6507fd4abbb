import { styleText } from 'node:util';
import type { Status } from '../admin/status.js';
import { jsonText, printable } from '../base/text.js';
import { MIB } from '../base/units.js';
import { widthOf, wrap } from './layout.js';

export type Tone = 'red' | 'yellow' | 'green' | 'dim' | 'bold';

/** All text is escaped, because a name from the network could otherwise drive the terminal. */
export function paint(tone: Tone | undefined, text: string): string {
  const coloured = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return coloured && tone ? styleText(tone, printable(text)) : printable(text);
}

/** A line that is to be pasted is never wrapped. */
export type Line = string | { readonly verbatim: string };

export function printLines(lines: readonly Line[], stream: NodeJS.WriteStream = process.stdout): void {
  const width = widthOf(stream);
  const wrapped = lines.flatMap((line) => (typeof line === 'string' ? wrap(line, width) : line.verbatim));
  stream.write(wrapped.map((line) => `${line}\n`).join(''));
}

/** Prints what is no part of a command's result on standard error. A line break inside a line is escaped. */
export function printRemark(...lines: readonly string[]): void {
  printLines(lines.map(printable), process.stderr);
}

export function printJson(value: unknown, indent = 2): void {
  printLines([{ verbatim: jsonText(value, indent) }]);
}

export const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? ['', paint('bold', title), ...lines] : [];

export const mebibytes = (bytes: number): string => `${(bytes / MIB).toFixed(1)} MiB`;
export const milliseconds = (ms: number): string => `${ms.toFixed(ms < 1 ? 2 : 1)} ms`;

export function describeUpstream({ address, healthy, looping, latencyMs }: Status['upstreams'][number]): string {
  if (looping) return `${address} LOOPS`;
  if (!healthy) return `${address} DOWN`;
  if (!latencyMs) return `${address} presumed up`;
  return `${address} up (p50 ${milliseconds(latencyMs.p50)}, p99 ${milliseconds(latencyMs.p99)})`;
}
