import { canonicalIp } from '../base/address.js';
import { quote } from '../base/text.js';
import { parseName } from '../wire/name.js';
import type { HostEntry } from './model.js';

/** Reads the words of one hosts line: an address, then its names. Returns the fault as text. */
export function parseHostsLine([first, ...words]: readonly string[]): HostEntry[] | string {
  const address = canonicalIp(first.replace(/%.*/, ''));
  if (!address) return `${quote(first)} is not an IP address`;
  if (words.length === 0) return `${address} has no name`;
  const entries: HostEntry[] = [];
  for (const word of words) {
    const name = parseName(word);
    if (!name) return `${quote(word)} is not a valid name`;
    entries.push({ name, address });
  }
  return entries;
}

export function parseHostsFile(text: string, onFault: (line: number, fault: string) => void): HostEntry[] {
  return text.split('\n').flatMap((line, index) => {
    const content = line.replace(/#.*/, '').trim();
    const entries = content === '' ? [] : parseHostsLine(content.split(/\s+/));
    if (typeof entries !== 'string') return entries;
    onFault(index + 1, entries);
    return [];
  });
}
