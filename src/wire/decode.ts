import { NONE } from '../base/lists.js';
import { type Bytes, MalformedMessage, read16, read32 } from './bytes.js';
import type { Message, Question, ResourceRecord } from './message.js';
import { type Name, nameToBytes, putName, readName } from './name.js';
import {
  CLASS_IN,
  Flag,
  HEADER_BYTES,
  MAX_NAME_BYTES,
  MAX_TTL,
  QUESTION_TAIL_BYTES,
  RECORD_FIELDS_BYTES,
  Type,
} from './protocol.js';
import { layoutOf } from './record-layout.js';

const POINTER_TO_QUESTION = 0xc000 | HEADER_BYTES;

const spelling = Buffer.allocUnsafeSlow(MAX_NAME_BYTES);

class Decoder {
  private at = HEADER_BYTES;
  private questionName: Name | undefined;
  opt: ResourceRecord | undefined;
  records: ResourceRecord[] | undefined;

  constructor(private readonly bytes: Bytes) {
    if (bytes.length < HEADER_BYTES) throw new MalformedMessage('shorter than a header');
  }

  /** @param expected If the message spells its name so, no new string is made. */
  question(expected?: Name): Question | undefined {
    const count = read16(this.bytes, 4);
    if (count === 0) return undefined;
    if (count > 1) throw new MalformedMessage('several questions');
    const name = expected !== undefined && this.skipName(expected) ? expected : this.name();
    const at = this.advance(QUESTION_TAIL_BYTES);
    this.questionName = name;
    return { name, type: read16(this.bytes, at), class: read16(this.bytes, at + 2) };
  }

  /** After a fault, `records` holds those of this section that came before it. */
  section(countOffset: number): readonly ResourceRecord[] {
    this.records = undefined;
    for (let left = read16(this.bytes, countOffset); left > 0; left--) {
      const record = this.record();
      if (record.type === Type.OPT) this.opt = record;
      else if (this.records) this.records.push(record);
      else this.records = [record];
    }
    return this.records ?? NONE;
  }

  private advance(length: number): number {
    const start = this.at;
    this.at += length;
    if (this.at > this.bytes.length) throw new MalformedMessage('cut off');
    return start;
  }

  private skipName(name: Name): boolean {
    const size = putName(spelling, 0, name);
    for (let index = 0; index < size; index++)
      if (this.bytes.charCodeAt(this.at + index) !== spelling[index]) return false;
    this.at += size;
    return true;
  }

  private name(): Name {
    if (this.bytes.charCodeAt(this.at) === 0) {
      this.at++;
      return '.';
    }
    if (this.questionName && read16(this.bytes, this.at) === POINTER_TO_QUESTION) {
      this.advance(2);
      return this.questionName;
    }
    const { name, end } = readName(this.bytes, this.at);
    this.at = end;
    return name;
  }

  private record(): ResourceRecord {
    const name = this.name();
    const at = this.advance(RECORD_FIELDS_BYTES);
    const type = read16(this.bytes, at);
    const recordClass = read16(this.bytes, at + 2);
    const ttl = read32(this.bytes, at + 4);
    const data = this.data(type, this.advance(read16(this.bytes, at + 8)));
    const addressBytes = type === Type.A ? 4 : type === Type.AAAA ? 16 : data.length;
    if (recordClass === CLASS_IN && data.length !== addressBytes) throw new MalformedMessage('bad address length');
    // A TTL with its top bit set counts as zero (RFC 2181 section 8). In OPT the field is no TTL.
    return { name, type, class: recordClass, ttl: ttl > MAX_TTL && type !== Type.OPT ? 0 : ttl, data };
  }

  private data(type: number, start: number): Bytes {
    const layout = layoutOf(type, this.bytes, start);
    if (!layout) return this.bytes.slice(start, this.at);
    let at = start + layout.offset;
    let data = this.bytes.slice(start, at);
    for (let index = 0; index < layout.count; index++) {
      const { name, end } = readName(this.bytes, at);
      data += nameToBytes(name);
      at = end;
    }
    const tail = this.at - at;
    if (tail < 0 || tail !== (layout.tail ?? tail)) throw new MalformedMessage('bad record data');
    return data + this.bytes.slice(at, this.at);
  }
}

/** Reads a whole message without losing a byte of any record. Throws MalformedMessage. */
export function decodeMessage(bytes: Bytes): Message {
  const decoder = new Decoder(bytes);
  const question = decoder.question();
  const answers = decoder.section(6);
  const authority = decoder.section(8);
  const additional = decoder.section(10);
  return { id: read16(bytes, 0), flags: read16(bytes, 2), question, answers, authority, additional, opt: decoder.opt };
}

/**
 * Reads a message as far as it is well formed. A fault costs the additional section, whose record sets might be
 * incomplete. It sets TC if the answer, or a denial's authority, may be incomplete too. Without a readable question,
 * only the header is read.
 */
export function salvageMessage(bytes: Bytes, expectedName?: Name): Message {
  const decoder = new Decoder(bytes);
  let question: Question | undefined;
  let answers: readonly ResourceRecord[] | undefined;
  let authority: readonly ResourceRecord[] | undefined;
  let additional: readonly ResourceRecord[] = NONE;
  let flags = read16(bytes, 2);
  try {
    question = decoder.question(expectedName);
    if (question) {
      answers = decoder.section(6);
      if (decoder.opt && answers.length === 0) throw new MalformedMessage('OPT in place of the answer');
      authority = decoder.section(8);
      additional = decoder.section(10);
    }
  } catch (error) {
    if (!(error instanceof MalformedMessage)) throw error;
    if (question && !answers?.length && !authority) flags |= Flag.TC;
    if (!answers) answers = decoder.records;
    else authority ??= decoder.records;
  }
  const id = read16(bytes, 0);
  return { id, flags, question, answers: answers ?? NONE, authority: authority ?? NONE, additional, opt: decoder.opt };
}

/** The data of one EDNS option. */
export function findOption(opt: ResourceRecord | undefined, code: number): Bytes | undefined {
  const data = opt?.data ?? '';
  for (let at = 0; at + 4 <= data.length; at += 4 + read16(data, at + 2)) {
    if (read16(data, at) === code) return data.slice(at + 4, at + 4 + read16(data, at + 2));
  }
  return undefined;
}
