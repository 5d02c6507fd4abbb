import { readFileSync } from 'node:fs';
import { type Endpoint, type Family, familyOf, withPrefix } from '../../base/address.js';
import { CommandFailed, type Run } from '../run.js';

// This file handles what NodeLocal DNSCache keeps in iptables. Its NOTRACK rules would defeat failing open, and its
// ACCEPT rules cannot move to our table, since an accept there does not override a drop elsewhere.

const ACCEPT_COMMENT = 'NodeLocal DNS Cache: allow DNS traffic';
const WAIT_FOR_LOCK = ['-w', '5'];

function hasLegacyTable(family: Family, table: string): boolean {
  try {
    return readFileSync(`/proc/self/net/${family === 4 ? 'ip' : 'ip6'}_tables_names`, 'latin1')
      .split('\n')
      .includes(table);
  } catch {
    return false;
  }
}

export interface IptablesListing {
  readonly program: string;
  /** Each rule's arguments after `-A`. */
  readonly rules: readonly string[][];
  /** The `-P` lines. */
  readonly policies: readonly string[];
}

/** A node may use either back end. The legacy one is asked only where it is in use: asking would load it. */
export async function readIptables(run: Run, family: Family, table: string): Promise<IptablesListing[]> {
  const base = family === 4 ? 'iptables' : 'ip6tables';
  const read = async (program: string) => {
    const lines = (await run(program, [...WAIT_FOR_LOCK, '-t', table, '-S'])).split('\n');
    const words = (line: string): string[] =>
      Array.from(line.matchAll(/"([^"]*)"|\S+/g), (match) => match[1] ?? match[0]);
    const rules = lines.filter((line) => line.startsWith('-A ')).map((line) => words(line).slice(1));
    return { program, rules, policies: lines.filter((line) => line.startsWith('-P ')) };
  };
  const modern = await read(`${base}-nft`).catch((error) => {
    if (error instanceof CommandFailed && error.notInstalled) return read(base);
    throw error;
  });
  return hasLegacyTable(family, table) ? [modern, await read(`${base}-legacy`)] : [modern];
}

const mentions = (rule: readonly string[], address: string): boolean =>
  rule.some((word) => word.split('/')[0] === address);

const exemptsAny =
  (addresses: readonly string[]) =>
  (rule: readonly string[]): boolean =>
    (rule.includes('NOTRACK') || rule.includes('--notrack')) && addresses.some((address) => mentions(rule, address));

function acceptRules({ address, port }: Endpoint): string[][] {
  const host = withPrefix(address);
  return ['tcp', 'udp'].flatMap((protocol) =>
    [
      ['INPUT', '-d', host, '-p', protocol, '-m', protocol, '--dport', String(port)],
      ['OUTPUT', '-s', host, '-p', protocol, '-m', protocol, '--sport', String(port)],
    ].map((match) => [...match, '-m', 'comment', '--comment', ACCEPT_COMMENT, '-j', 'ACCEPT']),
  );
}

async function removeRules(
  run: Run,
  listings: readonly IptablesListing[],
  table: string,
  test: (rule: readonly string[]) => boolean,
): Promise<number> {
  let removed = 0;
  for (const { program, rules } of listings) {
    for (const rule of rules.filter(test)) {
      await run(program, [...WAIT_FOR_LOCK, '-t', table, '-D', ...rule]);
      removed++;
    }
  }
  return removed;
}

/** Returns how many leftover NOTRACK rules were removed. */
export async function syncIptables(run: Run, listeners: readonly Endpoint[]): Promise<number> {
  const signature = (rule: readonly string[]): string => rule.toSorted().join(' ');
  const isLeftover = exemptsAny(listeners.map(({ address }) => address));
  let removed = 0;
  for (const family of new Set(listeners.map(({ address }) => familyOf(address)))) {
    const wanted = listeners.filter(({ address }) => familyOf(address) === family).flatMap(acceptRules);
    for (const { program, rules } of await readIptables(run, family, 'filter')) {
      const present = new Set(rules.map(signature));
      const missing = wanted.filter((rule) => !present.has(signature(rule)));
      for (const rule of missing) await run(program, [...WAIT_FOR_LOCK, '-t', 'filter', '-I', ...rule]);
    }
    removed += await removeRules(run, await readIptables(run, family, 'raw'), 'raw', isLeftover);
  }
  return removed;
}

/** Returns how many rules were removed. Those for an address that stays on the node are someone else's. */
export async function removeIptablesRules(
  run: Run,
  leaving: readonly string[],
  staying: readonly string[],
): Promise<number> {
  const isAccept = (rule: readonly string[]): boolean =>
    rule.includes(ACCEPT_COMMENT) && !staying.some((address) => mentions(rule, address));
  const tests = { raw: exemptsAny(leaving.filter((address) => !staying.includes(address))), filter: isAccept };
  let removed = 0;
  for (const family of [4, 6] as const) {
    for (const [table, test] of Object.entries(tests)) {
      // Where iptables is missing or cannot list, it cannot have added anything either.
      const listings = await readIptables(run, family, table).catch(() => []);
      removed += await removeRules(run, listings, table, test);
    }
  }
  return removed;
}
