import { CommandFailed, type Run, rethrowUnlessRefused } from '../run.js';
import { FEATURES, type Feature, probeScript } from './rules/features.js';
import { COUNTERS, type Counter, TABLE } from './rules/state.js';

export type PacketCounts = Readonly<Record<Counter, number>>;

export interface TableListing {
  /** The text has no counters or set elements, so it changes only when someone changes the rules. */
  readonly rules: string;
  readonly packets: PacketCounts;
}

export function countEach(count: (name: Counter) => number): PacketCounts {
  return Object.fromEntries(COUNTERS.map((name) => [name, count(name)])) as PacketCounts;
}

function readCounters(listing: string): PacketCounts {
  return countEach((name) => Number(new RegExp(`counter ${name} \\{\\s*packets (\\d+)`).exec(listing)?.[1] ?? 0));
}

/** Returns undefined if there is no table. Only ours is listed, because an older nft can crash on a newer one's sets. */
export async function listTable(run: Run): Promise<TableListing | undefined> {
  try {
    const text = await run('nft', ['--terse', 'list', 'table', ...TABLE.split(' ')]);
    return { rules: text.replace(/packets \d+ bytes \d+|\s*# count \d+/g, ''), packets: readCounters(text) };
  } catch (error) {
    if (error instanceof CommandFailed && /No such file or directory/.test(error.message)) return undefined;
    throw error;
  }
}

export async function applyScript(run: Run, script: string): Promise<void> {
  await run('nft', ['-f', '-'], script);
}

/** Asks the kernel about each feature in turn. Throws if nft is cut short, or cannot write even an empty table. */
export async function findMissingFeatures(run: Run): Promise<Feature[]> {
  const check = (script: string) => run('nft', ['--check', '-f', '-'], script);
  await check(`table ${TABLE}\n`);
  const missing: Feature[] = [];
  for (const feature of Object.keys(FEATURES) as Feature[])
    await check(probeScript(feature)).catch((error) => {
      rethrowUnlessRefused(error);
      missing.push(feature);
    });
  return missing;
}
