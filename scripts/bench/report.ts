// Medians, spreads and tables.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Lab } from '../lab/lab.js';
import { ROOT } from '../setup.mjs';

export interface Options {
  rounds: number;
  seconds: number;
  /** The workloads to run, if not all. */
  work?: string[];
  /** The inputs to take to their limits, if not all. */
  inputs?: string[];
  /** The servers to measure, if not all. */
  only?: string[];
  /** The executable of an earlier commit, to measure beside today's. */
  baseline?: string;
  /** The CoreDNS to measure beside the agent. */
  coredns: string;
}

export interface Figures {
  text: string;
  chart?: string;
}

/** What the module of each part of the benchmark exports. */
export interface Part {
  TOOLS: string[];
  run(lab: Lab, options: Options): Promise<Figures>;
}

export type Row = (string | number)[];

/** Each server's figure in every round. */
export type Rounds = Record<string, number[]>;

export function percentile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.ceil(share * sorted.length) - 1)];
}

export const median = (values: number[]): number => percentile(values, 0.5);

/** The median, with the lowest and highest round. */
export function withSpread(values: number[], digits = 0): string {
  const [low, middle, high] = [Math.min(...values), median(values), Math.max(...values)].map((value) =>
    value.toFixed(digits),
  );
  return values.length > 1 ? `${middle} (${low}–${high})` : middle;
}

/** The median, with the range of the middle half of the rounds. */
export function withQuartiles(values: number[], digits = 0): string {
  const [low, middle, high] = [0.25, 0.5, 0.75].map((share) => percentile(values, share).toFixed(digits));
  return values.length > 1 ? `${middle} (${low}–${high})` : middle;
}

/** Each ratio compares two turns of the same round, which cancels most of the machine's drift. */
export const pairedRatios = (ours: number[], theirs: number[]): number[] =>
  ours.map((value, round) => value / theirs[round]);

export function markdownTable(header: Row, rows: Row[]): string {
  return [header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

export function progress(text: string): void {
  console.error(`[${Math.round(process.uptime())}s] ${text}`);
}

/** The server has one core, and the load and its upstream the other. */
export const SERVER_CPU = { cpu: 0 };
export const LOAD_CPU = { cpu: 1 };

/** Replaces what lies between a part's two markers on a page of the docs. */
export function writeToDocs(page: string, part: string, figures: string): void {
  const path = join(ROOT, 'docs', page);
  const between = new RegExp(`(<!-- ${part} -->\\n)[\\s\\S]*?(<!-- /${part} -->)`);
  const text = readFileSync(path, 'utf8');
  if (!between.test(text)) throw new Error(`${path} lacks the markers <!-- ${part} --> and <!-- /${part} -->`);
  writeFileSync(
    path,
    text.replace(between, (_, opening, closing) => `${opening}\n${figures}\n\n${closing}`),
  );
}
