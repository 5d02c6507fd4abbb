import { canonicalIp, ipToBytes } from '../base/address.js';
import { quote, suggest } from '../base/text.js';
import { parseWhole } from '../base/units.js';
import { type Bytes, bytes16, bytes32 } from './bytes.js';
import type { ResourceRecord } from './message.js';
import { escapeLabel, isValidName, type Name, nameToBytes, under } from './name.js';
import { MAX_TTL, Type, types } from './protocol.js';
import { layoutOf } from './record-layout.js';
import { addressType, characterStrings, dnsPacket, MAX_STRING_BYTES, record, recordData } from './records.js';

const DEFAULT_TTL = 3600;
const MAX_32 = 0xffffffff;
/** The limit leaves a message room for its header, its question and the record's owner. */
const MAX_DATA_BYTES = 64_000;
const TIME = /^(?=\d)(\d+[smhdw])*\d*$/i;
const UNIT_SECONDS: Record<string, number> = { m: 60, h: 3600, d: 86_400, w: 604_800 };
/** Records of these types mean more than their data, so serving them as they stand would mislead. */
const NOT_SERVED: readonly number[] = [Type.DNAME, Type.RRSIG, Type.NSEC, Type.NSEC3, Type.OPT, Type.TSIG, Type.ANY];

export class RecordFault extends Error {
  constructor(
    message: string,
    readonly fix = 'write OWNER [TTL] [IN] TYPE DATA, such as: www 60 IN A 192.0.2.1',
  ) {
    super(message);
  }
}

/** `\DDD` is a byte in decimal, and a backslash before anything else quotes it (RFC 1035 section 5.1). */
function unescaped(text: string): Bytes {
  return Buffer.from(text)
    .toString('latin1')
    .replace(/\\(?:(\d{3})|(.))/g, (_, code, quoted) => quoted ?? String.fromCharCode(Number(code) & 0xff));
}

/** The words of a record in zone-file form, read one by one. Each method throws RecordFault. */
export class RecordFields {
  private at = 0;

  /** @param origin What a name without its final dot lies under. */
  constructor(
    private readonly words: readonly string[],
    private readonly origin: Name,
  ) {}

  peek(): string | undefined {
    return this.words.at(this.at);
  }

  word(what: string): string {
    if (this.at === this.words.length) throw new RecordFault(`${what} is missing`);
    return this.words[this.at++];
  }

  /** Reads the rest of the words, of which there must be at least one. */
  each<T>(read: () => T): T[] {
    const values = [read()];
    while (this.at < this.words.length) values.push(read());
    return values;
  }

  finish(): void {
    if (this.at < this.words.length) throw new RecordFault(`${quote(this.words[this.at])} is left over`);
  }

  name(what: string): Name {
    const word = this.word(what);
    if (word === '@') return this.origin;
    const plain = word.replace(/\\(?:\d{3}|.)/g, (escaped) => escapeLabel(unescaped(escaped)));
    const name = plain.endsWith('.') ? plain : under(this.origin, plain);
    if (isValidName(name) && !name.startsWith('"')) return name;
    const fix = 'use labels of 1 to 63 ASCII characters, without quotes; international names go in their xn-- form';
    throw new RecordFault(`${quote(word)} is not a valid name`, fix);
  }

  number(what: string, max = 0xffff): number {
    const word = this.word(what);
    const value = parseWhole(word, 0, max);
    if (value === undefined) throw new RecordFault(`${what} ${quote(word)} is not a number from 0 to ${max}`);
    return value;
  }

  byte(what: string): Bytes {
    return String.fromCharCode(this.number(what, 0xff));
  }

  text(what: string): Bytes {
    return unescaped(this.word(what).replace(/^"(.*)"$/, '$1'));
  }

  /** One short text, behind its length. */
  string(what: string): Bytes {
    const text = this.text(what);
    if (text.length > MAX_STRING_BYTES)
      throw new RecordFault(`a string is over ${MAX_STRING_BYTES} bytes`, 'shorten it');
    return characterStrings([text]);
  }

  hex(what: string): Bytes {
    const digits = this.each(() => this.word(what)).join('');
    if (digits.length % 2 === 0 && /^[\da-f]+$/i.test(digits)) return Buffer.from(digits, 'hex').toString('latin1');
    throw new RecordFault(`${what} is not in hexadecimal`, 'write two digits for each byte');
  }

  /** Seconds, or parts with units such as `1h30m`. */
  seconds(what: string, max: number): number {
    const word = this.word(what);
    const parts = TIME.test(word) ? [...word.toLowerCase().matchAll(/(\d+)(\D?)/g)] : [];
    const value = parts.reduce((sum, [, count, unit]) => sum + Number(count) * (UNIT_SECONDS[unit] ?? 1), 0);
    if (parts.length > 0 && value <= max) return value;
    throw new RecordFault(`${what} ${quote(word)} is not a number from 0 to ${max}`, 'write one such as 300 or 1h');
  }

  ttl(): number {
    return this.seconds('the TTL', MAX_TTL);
  }
}

function checkSize(dataBytes: number): void {
  if (dataBytes > MAX_DATA_BYTES) throw new RecordFault(`the data is over ${MAX_DATA_BYTES} bytes`, 'shorten it');
}

type DataReader = (fields: RecordFields, type: number) => Bytes;

const readAddress: DataReader = (fields, type) => {
  const word = fields.word('the address');
  const address = canonicalIp(word);
  if (address && addressType(address) === type) return String.fromCharCode(...ipToBytes(address));
  const fix = 'give A an address such as 192.0.2.1, and AAAA one such as 2001:db8::1';
  throw new RecordFault(`${quote(word)} is no address for ${types.name(type)}`, fix);
};

const readTarget: DataReader = (fields) => nameToBytes(fields.name('the target'));

/** As in CoreDNS, a text that is too long for one string, such as a mail key, goes on in the next. */
const readTexts: DataReader = (fields) => {
  const texts = fields.each(() => fields.text('the text')).flatMap((text) => text.match(/.{1,255}/gs) ?? '');
  // dns-packet throws on data that is longer than a record can be.
  checkSize(texts.join('').length + texts.length);
  return recordData(
    Type.TXT,
    texts.map((text) => Buffer.from(text, 'latin1')),
  );
};

const numbers = (fields: RecordFields, ...names: string[]): Bytes =>
  names.map((what) => bytes16(fields.number(what))).join('');
const bytes = (fields: RecordFields, ...names: string[]): Bytes => names.map((what) => fields.byte(what)).join('');

const DATA_READERS: Record<string, DataReader> = {
  A: readAddress,
  AAAA: readAddress,
  CNAME: readTarget,
  NS: readTarget,
  PTR: readTarget,
  MX: (fields, type) => numbers(fields, 'the preference') + readTarget(fields, type),
  SRV: (fields, type) => numbers(fields, 'the priority', 'the weight', 'the port') + readTarget(fields, type),
  SOA: (fields) =>
    nameToBytes(fields.name('the server')) +
    nameToBytes(fields.name('the mailbox')) +
    ['serial', 'refresh', 'retry', 'expire', 'minimum'].map((what) => bytes32(fields.seconds(what, MAX_32))).join(''),
  TXT: readTexts,
  SPF: readTexts,
  HINFO: (fields) => fields.string('the CPU') + fields.string('the system'),
  CAA: (fields) => fields.byte('the flag') + fields.string('the tag') + fields.text('the value'),
  NAPTR: (fields, type) =>
    numbers(fields, 'the order', 'the preference') +
    ['the flags', 'the service', 'the expression'].map((what) => fields.string(what)).join('') +
    readTarget(fields, type),
  SSHFP: (fields) => bytes(fields, 'the algorithm', 'the kind of digest') + fields.hex('the digest'),
  TLSA: (fields) => bytes(fields, 'the usage', 'the selector', 'the kind of match') + fields.hex('the data'),
  DS: (fields) =>
    numbers(fields, 'the tag') + bytes(fields, 'the algorithm', 'the kind of digest') + fields.hex('the digest'),
};

export const TEXT_RECORD_TYPES = Object.keys(DATA_READERS);

/** Other types can be written as `\# LENGTH HEX` (RFC 3597 section 5), unless their data holds a name to be checked. */
const readOpaque: DataReader = (fields, type) => {
  const fault = `records of type ${types.name(type)} are not supported (${TEXT_RECORD_TYPES.join(', ')} are)`;
  if (NOT_SERVED.includes(type) || layoutOf(type, '', 0))
    throw new RecordFault(fault, 'remove it, or forward the zone to an authoritative server');
  if (fields.word('the data') !== '\\#') throw new RecordFault(fault, 'write its data as \\# LENGTH HEX');
  const length = fields.number('the length');
  const data = length === 0 ? '' : fields.hex('the data');
  if (data.length !== length)
    throw new RecordFault(`the data has ${data.length} bytes, not ${length}`, 'correct the length');
  return data;
};

/** Reads what follows a record's owner: `[TTL] [IN] TYPE DATA`. */
export function readRecord(owner: Name, defaultTtl: number, fields: RecordFields): ResourceRecord {
  let ttl = defaultTtl;
  for (let optional = 0; optional < 2; optional++) {
    if (/^\d/.test(fields.peek() ?? '')) ttl = fields.ttl();
    else if (fields.peek()?.toUpperCase() === 'IN') fields.word('the class');
  }
  const word = fields.word('the type');
  const type = types.parse(word);
  if (type === undefined)
    throw new RecordFault(`${quote(word)} is not a record type`, suggest(word, TEXT_RECORD_TYPES));
  const data = (DATA_READERS[types.name(type)] ?? readOpaque)(fields, type);
  checkSize(data.length);
  fields.finish();
  return record(owner, type, ttl, data);
}

/** Reads one record in zone-file form, such as `a.example. 60 IN A 192.0.2.1`. Throws with the reason. */
export function parseRecordText(text: string): ResourceRecord {
  const fields = new RecordFields(text.match(/"(?:[^"\\]|\\.)*"|[^\s()"]+/g) ?? [], '.');
  return readRecord(fields.name('the owner'), DEFAULT_TTL, fields);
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
