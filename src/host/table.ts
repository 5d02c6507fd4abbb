import { CHAINS, TABLE } from './ruleset.js';
import { CommandFailed, type Run } from './run.js';

export interface TableListing {
  /** Without counters or set elements, so that it changes only when someone changes the rules. */
  readonly rules: string;
  readonly limitedPackets: number;
  readonly divertedPackets: number;
}

/** Undefined if there is no table. Only ours is listed: an older nft can crash on a newer one's sets. */
export async function listTable(run: Run): Promise<TableListing | undefined> {
  try {
    const text = await run('nft', ['--terse', 'list', 'table', ...TABLE.split(' ')]);
    const packets = (name: string): number =>
      Number(new RegExp(`counter ${name} \\{\\s*packets (\\d+)`).exec(text)?.[1] ?? 0);
    const rules = text.replace(/packets \d+ bytes \d+|\s*# count \d+/g, '');
    return { rules, limitedPackets: packets('limited'), divertedPackets: packets('diverted') };
  } catch (error) {
    if (error instanceof CommandFailed && /No such file or directory/.test(error.message)) return undefined;
    throw error;
  }
}

export async function applyScript(run: Run, script: string): Promise<void> {
  await run('nft', ['-f', '-'], script);
}

/** Flushing a table empties such chains but keeps them, with whatever policy they have. */
export function hasForeignChains({ rules }: TableListing): boolean {
  return [...rules.matchAll(/^\s*chain (\S+) \{/gm)].some(([, name]) => !CHAINS.some((ours) => ours === name));
}
