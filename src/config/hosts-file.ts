import { canonicalIp, unmapped } from '../base/address.js';
import { memoryLimit } from '../base/limits.js';
import { numberedLines, quote } from '../base/text.js';
import { MIB } from '../base/units.js';
import { parseName } from '../wire/name.js';
import type { HostEntry } from './model.js';

/** During a reload two tables and two texts are held, beside the cache and everything else. */
export const MEMORY_PER_HOSTS_BYTE = 32;

const affordableMib = Math.floor((memoryLimit() ?? Number.POSITIVE_INFINITY) / MEMORY_PER_HOSTS_BYTE / MIB);

export const MAX_HOSTS_BYTES = Math.min(Math.max(affordableMib, 8), 64) * MIB;

/** Reads the words of one hosts line: an address, then its names. As in CoreDNS, what is faulty is skipped. */
export function parseHostsLine([first, ...words]: readonly string[], onFault: (fault: string) => void): HostEntry[] {
  const address = canonicalIp(first.replace(/%.*/, ''));
  if (!address || words.length === 0) {
    onFault(`${address ? `${address} has no name` : `${quote(first)} is not an IP address`}; the line is skipped`);
    return [];
  }
  return words.flatMap((word) => {
    const name = parseName(word);
    if (!name) onFault(`${quote(word)} is not a valid name; it is skipped`);
    return name ? [{ name, address: unmapped(address) }] : [];
  });
}

/** Yields the entries of one line after another, so that a large file can be read in slices. */
export function* hostsLines(
  pieces: readonly string[],
  onFault: (line: number, fault: string) => void,
): Generator<HostEntry[]> {
  for (const [line, number] of numberedLines(pieces)) {
    const content = line.replace(/#.*/, '').trim();
    yield content === '' ? [] : parseHostsLine(content.split(/\s+/), (fault) => onFault(number, fault));
  }
}
