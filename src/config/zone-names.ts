import { canonicalIp, ipToBytes, type Network, parseNetwork } from '../base/address.js';
import { quote } from '../base/text.js';
import { parseDuration } from '../base/units.js';
import { labelsOf, type Name, parseName, reverseName } from '../wire/name.js';

/** Returns how many zones a word stands for, without making them. */
export function zoneCount(text: string): number {
  const network = text.includes('/') ? parseNetwork(text) : undefined;
  return network ? 2 ** (-network.bits & (network.address.includes(':') ? 3 : 7)) : 1;
}

/** A network that does not end on a label's boundary becomes the reverse zones that make it up. */
function reverseZones({ address, bits: prefix }: Network): Name[] {
  const bits = ipToBytes(address).length * 8;
  const [labelBits, radix] = bits === 32 ? [8, 10] : [4, 16];
  const keptLabels = Math.ceil(prefix / labelBits);
  const labels = labelsOf(reverseName(address)).slice(bits / labelBits - keptLabels);
  if (keptLabels === 0) return [`${labels.join('.')}.`];
  const count = 2 ** (keptLabels * labelBits - prefix);
  const first = Number.parseInt(labels[0], radix) & -count;
  return Array.from(
    { length: count },
    (_, index) => `${[(first + index).toString(radix), ...labels.slice(1)].join('.')}.`,
  );
}

/** A zone's name, or a network in CIDR form, which stands for its reverse zones. */
export function parseZones(text: string): Name[] | undefined {
  const [head, ...rest] = text.split('/');
  if (rest.length === 1 && parseNetwork(head)) {
    const network = parseNetwork(text);
    return network && reverseZones(network);
  }
  const name = parseName(text);
  return name ? [name] : undefined;
}

/** A word that reads as a zone, but can only have been meant as something else. */
export function slipInZone(text: string): [fault: string, fix: string] | undefined {
  const fault = (what: string): string => `${quote(text)} is read as a zone's name, though it looks like ${what}`;
  if (canonicalIp(text))
    return [fault('an address'), 'put a zone such as "." before it, or write a network as IP/BITS'];
  if (/^\d+$/.test(text)) return [fault('a number'), 'move it to where a number belongs, or remove it'];
  const seconds = (parseDuration(text) ?? 0) / 1000;
  if (seconds > 0) return [fault('a duration'), `write a TTL in seconds, before any zone: ${Math.ceil(seconds)}`];
  // Only the reverse zones of RFC 2317 have a slash in their names.
  const isOddSlash = text.includes('/') && !parseNetwork(text) && !/\.arpa\.?$/i.test(text);
  if (isOddSlash) return [fault('a network or a path'), 'write a network whole, such as 10.0.0.0/8'];
  return /(^|\.)\d+\.?$/.test(text)
    ? [fault('a port or a part of an address'), 'write ZONE:PORT, or IP/BITS']
    : undefined;
}
