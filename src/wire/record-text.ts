import { canonicalIp } from '../base/address.js';
import { quote } from '../base/text.js';
import { parseWhole } from '../base/units.js';
import type { ResourceRecord } from './message.js';
import { isValidName, type Name } from './name.js';
import { Type, types } from './protocol.js';
import { addressRecord, addressType, dnsPacket, nameRecord, record, recordData } from './records.js';

const DEFAULT_TTL = 3600;
const MAX_STRING_BYTES = 255;
const MAX_32 = 0xffffffff;

/** The types that `parseRecordText` can write. */
export const TEXT_RECORD_TYPES = ['A', 'AAAA', 'CNAME', 'NS', 'PTR', 'MX', 'SRV', 'SOA', 'TXT', 'HINFO'];

class Fields {
  constructor(readonly words: string[]) {}

  word(what: string): string {
    const word = this.words.shift();
    if (word === undefined) throw new Error(`${what} is missing`);
    return word;
  }

  name(what: string): Name {
    const word = this.word(what);
    const name = word.endsWith('.') ? word : `${word}.`;
    if (!isValidName(name)) throw new Error(`${quote(word)} is not a valid name`);
    return name;
  }

  number(what: string, max = 0xffff): number {
    const word = this.word(what);
    const value = parseWhole(word, 0, max);
    if (value === undefined) throw new Error(`${what} ${quote(word)} is not a number from 0 to ${max}`);
    return value;
  }

  string(what: string): string {
    const text = this.word(what)
      .replace(/^"(.*)"$/, '$1')
      .replace(/\\(.)/g, '$1');
    if (Buffer.byteLength(text) > MAX_STRING_BYTES) throw new Error(`a string is over ${MAX_STRING_BYTES} bytes`);
    return text;
  }
}

/** The data of the types that dns-packet encodes for us. */
function structuredData(type: number, fields: Fields): unknown {
  switch (type) {
    case Type.MX:
      return { preference: fields.number('the preference'), exchange: fields.name('the mail server') };
    case Type.SRV:
      return {
        priority: fields.number('the priority'),
        weight: fields.number('the weight'),
        port: fields.number('the port'),
        target: fields.name('the target'),
      };
    case Type.SOA: {
      const names = { mname: fields.name('the server'), rname: fields.name('the mailbox') };
      const times = ['serial', 'refresh', 'retry', 'expire', 'minimum'].map((key) => [key, fields.number(key, MAX_32)]);
      return { ...names, ...Object.fromEntries(times) };
    }
    case Type.HINFO:
      return { cpu: fields.string('the CPU'), os: fields.string('the system') };
    case Type.TXT:
      return Array.from({ length: Math.max(fields.words.length, 1) }, () => fields.string('the text'));
    default:
      throw new Error(`records of type ${types.name(type)} are not supported (${TEXT_RECORD_TYPES.join(', ')} are)`);
  }
}

function readData(name: Name, type: number, ttl: number, fields: Fields): ResourceRecord {
  if (type === Type.CNAME || type === Type.NS || type === Type.PTR) {
    return nameRecord(name, type, ttl, fields.name('the target'));
  }
  if (type !== Type.A && type !== Type.AAAA)
    return record(name, type, ttl, recordData(type, structuredData(type, fields)));
  const word = fields.word('the address');
  const address = canonicalIp(word);
  if (!address || addressType(address) !== type)
    throw new Error(`${quote(word)} is no address for ${types.name(type)}`);
  return addressRecord(name, ttl, address);
}

/** Reads one record in zone-file form, such as `a.example. 60 IN A 192.0.2.1`. Throws with the reason. */
export function parseRecordText(text: string): ResourceRecord {
  const fields = new Fields(text.match(/"(?:[^"\\]|\\.)*"|[^\s()"]+/g) ?? []);
  const name = fields.name('the owner');
  let ttl = DEFAULT_TTL;
  for (let optional = 0; optional < 2; optional++) {
    if (/^\d+$/.test(fields.words[0] ?? '')) ttl = fields.number('the TTL', 0x7fffffff);
    else if (fields.words[0]?.toUpperCase() === 'IN') fields.words.shift();
  }
  const typeWord = fields.word('the type');
  const type = types.parse(typeWord);
  if (type === undefined) throw new Error(`${quote(typeWord)} is not a record type`);
  const parsed = readData(name, type, ttl, fields);
  if (fields.words.length > 0) throw new Error(`${quote(fields.words[0])} is left over`);
  return parsed;
}

function describeValue(value: unknown): string {
  if (Buffer.isBuffer(value)) return JSON.stringify(value.toString('latin1'));
  if (typeof value === 'object' && value !== null) return Object.values(value).map(describeValue).join(' ');
  return String(value);
}

/** A message's answer records for people to read. dns-packet may misspell odd bytes, which does no harm here. */
export function describeAnswers(message: Buffer): string[] {
  try {
    return (dnsPacket().decode(message).answers ?? []).map((answer) => {
      const { name, ttl, type, data }: Record<string, unknown> = { ...answer };
      return `${name}. ${ttl} IN ${type} ${describeValue(data)}`;
    });
  } catch {
    return ['(records that cannot be shown)'];
  }
}
