// Medians, spreads and tables.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../setup.mjs';

export function percentile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.ceil(share * sorted.length) - 1)];
}

export const median = (values) => percentile(values, 0.5);

/** The median, with the lowest and highest round. */
export function withSpread(values, digits = 0) {
  const [low, middle, high] = [Math.min(...values), median(values), Math.max(...values)].map((value) =>
    value.toFixed(digits),
  );
  return values.length > 1 ? `${middle} (${low}–${high})` : middle;
}

export function markdownTable(header, rows) {
  return [header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

export const verdict = (met) => (met ? 'met' : '**missed**');

export function progress(text) {
  console.error(`[${Math.round(process.uptime())}s] ${text}`);
}

/** The server has one core, and the load and its upstream the other. */
export const SERVER_CPU = { cpu: 0 };
export const LOAD_CPU = { cpu: 1 };

/** Replaces what lies between a part's two markers on a page of the docs. */
export function writeToDocs(page, part, figures) {
  const path = join(ROOT, 'docs', page);
  const between = new RegExp(`(<!-- ${part} -->\\n)[\\s\\S]*?(<!-- /${part} -->)`);
  writeFileSync(
    path,
    readFileSync(path, 'utf8').replace(between, (_, opening, closing) => `${opening}\n${figures}\n\n${closing}`),
  );
}
