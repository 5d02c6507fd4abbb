import type * as DnsPacket from 'dns-packet';
import { familyOf, ipToBytes } from '../base/address.js';
import { require } from '../base/package.js';
import { type Bytes, bytes16 } from './bytes.js';
import type { ResourceRecord } from './message.js';
import { type Name, nameToBytes, readName } from './name.js';
import { CLASS_IN, Type, types } from './protocol.js';
import { layoutOf } from './record-layout.js';

interface RecordCodecs {
  record(type: string): { encode(data: unknown): Buffer };
}

let library: (typeof DnsPacket & RecordCodecs) | undefined;

/** dns-packet is loaded on first use, because an agent that only forwards never needs it. */
export function dnsPacket(): typeof DnsPacket & RecordCodecs {
  const loaded = library ?? require('dns-packet');
  library = loaded;
  return loaded;
}

export function record(name: Name, type: number, ttl: number, data: Bytes): ResourceRecord {
  return { name, type, class: CLASS_IN, ttl, data };
}

/** Record data from dns-packet's fields. It checks nothing: names must be valid and strings at most 255 bytes. */
export function recordData(type: number, fields: unknown): Bytes {
  // The library's output starts with the data's length.
  return dnsPacket().record(types.name(type)).encode(fields).toString('latin1', 2);
}

export const MAX_STRING_BYTES = 255;

/** Each string behind its length, as TXT and HINFO records hold them. None may exceed MAX_STRING_BYTES. */
export function characterStrings(strings: readonly Bytes[]): Bytes {
  return strings.map((text) => String.fromCharCode(text.length) + text).join('');
}

export function addressType(address: string): number {
  return familyOf(address) === 4 ? Type.A : Type.AAAA;
}

export function addressRecord(name: Name, ttl: number, address: string): ResourceRecord {
  return record(name, addressType(address), ttl, String.fromCharCode(...ipToBytes(address)));
}

/** A CNAME, NS or PTR record. dns-packet would mangle a target with odd bytes, which can come from a query. */
export function nameRecord(name: Name, type: number, ttl: number, target: Name): ResourceRecord {
  return record(name, type, ttl, nameToBytes(target));
}

export function srvRecord(
  name: Name,
  ttl: number,
  srv: { weight: number; port: number; target: Name },
): ResourceRecord {
  return record(name, Type.SRV, ttl, bytes16(0) + bytes16(srv.weight) + bytes16(srv.port) + nameToBytes(srv.target));
}

/** Where a CNAME, NS or PTR record points. */
export function targetOf(pointing: ResourceRecord): Name {
  return readName(pointing.data, 0).name;
}

/** The same record with the first name in its data replaced. A second one, such as an SOA's mailbox, is no target. */
export function mapTarget(original: ResourceRecord, replace: (target: Name) => Name): ResourceRecord {
  const { type, data } = original;
  const layout = layoutOf(type, data, 0);
  if (!layout) return original;
  const { name, end } = readName(data, layout.offset);
  return { ...original, data: data.slice(0, layout.offset) + nameToBytes(replace(name)) + data.slice(end) };
}
