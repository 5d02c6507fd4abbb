import { canonicalIp, ipFromBytes, ipToBytes } from '../base/address.js';
import { memoizeWeakly } from '../base/memoize.js';
import { type Bytes, MalformedMessage } from './bytes.js';
import { MAX_LABEL_BYTES, MAX_NAME_BYTES } from './protocol.js';

/**
 * A domain name as text, with its final dot. Every odd byte, a dot inside a label included, is written `\DDD`. So no
 * byte is lost, a name is safe in a log, and splitting on dots always gives its labels.
 */
export type Name = string;

const POINTER = 0xc0;
const DOT = 0x2e;
const BACKSLASH = 0x5c;
const ESCAPE = /^\\\d{3}/;
const ODD_BYTE = /[^!#-\-/-[\]-~]/g;
const IS_PLAIN = Uint8Array.from({ length: 256 }, (_, byte) => Number(String.fromCharCode(byte).search(ODD_BYTE) < 0));

export function escapeLabel(label: Bytes): string {
  for (let index = 0; index < label.length; index++) {
    if (IS_PLAIN[label.charCodeAt(index)]) continue;
    return label.replace(ODD_BYTE, (byte) => `\\${String(byte.charCodeAt(0)).padStart(3, '0')}`);
  }
  return label;
}

export function unescapeLabel(label: string): Bytes {
  if (!label.includes('\\')) return label;
  return label.replace(/\\(\d{3})/g, (_, code: string) => String.fromCharCode(Number(code) & 0xff));
}

/** Reads a possibly compressed name. `end` is where the message goes on after it. */
export function readName(message: Bytes, start: number): { name: Name; end: number } {
  let name = '';
  let size = 1;
  let end = -1;
  let at = start;
  // Each pointer must lead before the run of labels that holds it, so that there can be no loop.
  let runStart = start;
  for (let steps = 0; steps < MAX_NAME_BYTES && at < message.length; steps++) {
    const length = message.charCodeAt(at);
    if (length === 0) return { name: name || '.', end: end < 0 ? at + 1 : end };
    if (length >= POINTER && at + 1 < message.length) {
      const target = ((length - POINTER) << 8) | message.charCodeAt(at + 1);
      if (target >= runStart) break;
      if (end < 0) end = at + 2;
      at = target;
      runStart = target;
      continue;
    }
    size += length + 1;
    if (length > MAX_LABEL_BYTES || size > MAX_NAME_BYTES) break;
    name += `${escapeLabel(message.slice(at + 1, at + 1 + length))}.`;
    at += length + 1;
  }
  throw new MalformedMessage(`bad name at byte ${start}`);
}

const text = Buffer.allocUnsafeSlow(MAX_NAME_BYTES);

/** Reads a valid, uncompressed name of `size` bytes. Most names need no escape, and are then made in one piece. */
export function readValidName(packet: Buffer, start: number, size: number): Name {
  let isPlain = 1;
  for (let at = 0; at < size - 1; at++) {
    for (const end = at + packet[start + at]; at < end; at++) {
      text[at] = packet[start + at + 1];
      isPlain &= IS_PLAIN[text[at]];
    }
    text[at] = DOT;
  }
  if (!isPlain) return readName(packet.toString('latin1', start, start + size), 0).name;
  return size > 1 ? text.toString('latin1', 0, size - 1) : '.';
}

/** Writes the uncompressed wire form of a valid name, and returns where it ends. */
export function putName(buffer: Buffer, start: number, name: Name): number {
  let lengthAt = start;
  let at = start + 1;
  for (let index = name === '.' ? 1 : 0; index < name.length; index++) {
    const code = name.charCodeAt(index);
    if (code === DOT) {
      buffer[lengthAt] = at - lengthAt - 1;
      lengthAt = at++;
    } else if (code === BACKSLASH && ESCAPE.test(name.slice(index))) {
      buffer[at++] = Number(name.slice(index + 1, index + 4));
      index += 3;
    } else buffer[at++] = code;
  }
  buffer[lengthAt] = 0;
  return lengthAt + 1;
}

export function labelsOf(name: Name): string[] {
  return name === '.' ? [] : name.slice(0, -1).split('.');
}

export function nameToBytes(name: Name): Bytes {
  let bytes = '';
  for (const escaped of labelsOf(name)) {
    const label = unescapeLabel(escaped);
    bytes += String.fromCharCode(label.length) + label;
  }
  return `${bytes}\0`;
}

/** A zone in the form that `Query.isInZone` takes. */
export function zoneBytes(zone: Name): Uint8Array {
  return Uint8Array.from(nameToBytes(zone), (byte) => byte.charCodeAt(0));
}

export function isValidName(name: string): boolean {
  if (!/^[!-~]*\.$/.test(name)) return false;
  const labels = labelsOf(name).map(unescapeLabel);
  const size = labels.reduce((total, label) => total + label.length + 1, 1);
  return size <= MAX_NAME_BYTES && labels.every((label) => label !== '' && label.length <= MAX_LABEL_BYTES);
}

/** A name as people write it, in lower case and with its final dot; undefined if it is not a host-like name. */
export function parseName(text: string): Name | undefined {
  const name = (text.endsWith('.') ? text : `${text}.`).toLowerCase();
  return text !== '' && /^[\w*/.-]+$/.test(text) && isValidName(name) ? name : undefined;
}

/** Whether the name is the zone or lies below it. Both must be in the same letter case. */
export function isWithin(name: Name, zone: Name): boolean {
  if (zone === '.') return true;
  return name.endsWith(zone) && (name.length === zone.length || name[name.length - zone.length - 1] === '.');
}

/** With so few zones, trying each is faster than looking up the name's suffixes. */
export const MAX_SCANNED_ZONES = 16;
const setOf = memoizeWeakly((zones: readonly Name[]) => new Set(zones));

function longestOfMany(name: Name, zones: readonly Name[]): Name | undefined {
  const set = setOf(zones);
  return suffixesOf(name).find((suffix) => set.has(suffix));
}

/** A long list of zones is indexed on first use, so it must not change afterwards. */
export function isWithinAny(name: Name, zones: readonly Name[]): boolean {
  if (zones.length > MAX_SCANNED_ZONES) return longestOfMany(name, zones) !== undefined;
  for (let index = 0; index < zones.length; index++) if (isWithin(name, zones[index])) return true;
  return false;
}

/** Every zone that holds the name, from the name itself to the root. */
export function suffixesOf(name: Name): Name[] {
  const suffixes: Name[] = [];
  for (let start = 0; start < name.length - 1; start = name.indexOf('.', start) + 1) suffixes.push(name.slice(start));
  suffixes.push('.');
  return suffixes;
}

/** Whether some name lies in both zones. */
export function overlaps(left: Name, right: Name): boolean {
  return isWithin(left, right) || isWithin(right, left);
}

export function longestZone(name: Name, zones: readonly Name[]): Name | undefined {
  if (zones.length > MAX_SCANNED_ZONES) return longestOfMany(name, zones);
  let best: Name | undefined;
  for (const zone of zones) if (isWithin(name, zone) && (!best || zone.length > best.length)) best = zone;
  return best;
}

/** The labels of a name that come before its zone. */
export function labelsBelow(name: Name, zone: Name): string[] {
  if (zone === '.') return labelsOf(name);
  return name.length === zone.length ? [] : name.slice(0, -zone.length - 1).split('.');
}

export function under(zone: Name, prefix: string): Name {
  return zone === '.' ? `${prefix}.` : `${prefix}.${zone}`;
}

/** A name as people write it: without the final dot, unless it is the root. */
export function withoutDot(name: Name): string {
  return name === '.' ? name : name.slice(0, -1);
}

/** Tests of a server ask for this name, which RFC 2606 keeps for examples. Any verdict on it will do. */
export const OUTSIDE_NAME: Name = 'example.com.';

export const REVERSE_ZONES: readonly Name[] = ['in-addr.arpa.', 'ip6.arpa.'];

export function reverseName(address: string): Name {
  const bytes = ipToBytes(address).reverse();
  if (bytes.length === 4) return `${bytes.join('.')}.in-addr.arpa.`;
  return `${bytes.map((byte) => `${(byte & 15).toString(16)}.${(byte >> 4).toString(16)}`).join('.')}.ip6.arpa.`;
}

/** The address that a lower-case reverse name stands for, if it is complete. */
export function addressOfReverseName(name: Name): string | undefined {
  const [v4Zone, v6Zone] = REVERSE_ZONES;
  if (isWithin(name, v4Zone)) {
    const address = labelsBelow(name, v4Zone).reverse().join('.');
    return address.includes(':') ? undefined : canonicalIp(address);
  }
  if (!/^([0-9a-f]\.){32}ip6\.arpa\.$/.test(name)) return undefined;
  return ipFromBytes(Buffer.from(labelsBelow(name, v6Zone).reverse().join(''), 'hex'));
}

export function overlapsAny(name: Name, zones: readonly Name[]): boolean {
  return zones.some((zone) => overlaps(zone, name));
}

/** The parts of these zones that lie within another zone. */
export function zonesWithin(zones: readonly Name[], outer: Name): Name[] {
  return zones.flatMap((zone) => (isWithin(zone, outer) ? [zone] : isWithin(outer, zone) ? [outer] : []));
}
