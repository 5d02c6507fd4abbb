import { type Bytes, MalformedMessage, read16, read32 } from './bytes.js';
import type { Message, Question, ResourceRecord } from './message.js';
import { type Name, nameToBytes, readName } from './name.js';
import { CLASS_IN, HEADER_BYTES, QUESTION_TAIL_BYTES, RECORD_FIELDS_BYTES, Type } from './protocol.js';
import { layoutOf } from './record-layout.js';

const POINTER_TO_QUESTION = 0xc000 | HEADER_BYTES;
const MAX_TTL = 0x7fffffff;

class Decoder {
  private at = HEADER_BYTES;
  private questionName: Name | undefined;
  opt: ResourceRecord | undefined;

  constructor(private readonly bytes: Bytes) {
    if (bytes.length < HEADER_BYTES) throw new MalformedMessage('shorter than a header');
  }

  question(): Question | undefined {
    const count = read16(this.bytes, 4);
    if (count === 0) return undefined;
    if (count > 1) throw new MalformedMessage('several questions');
    const name = this.name();
    const at = this.advance(QUESTION_TAIL_BYTES);
    this.questionName = name;
    return { name, type: read16(this.bytes, at), class: read16(this.bytes, at + 2) };
  }

  section(countOffset: number): ResourceRecord[] {
    const records: ResourceRecord[] = [];
    for (let left = read16(this.bytes, countOffset); left > 0; left--) {
      const record = this.record();
      if (record.type === Type.OPT) this.opt = record;
      else records.push(record);
    }
    return records;
  }

  private advance(length: number): number {
    const start = this.at;
    this.at += length;
    if (this.at > this.bytes.length) throw new MalformedMessage('cut off');
    return start;
  }

  private name(): Name {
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

/** Reads only the question. Throws MalformedMessage. */
export function decodeQuestion(bytes: Bytes): Question | undefined {
  return new Decoder(bytes).question();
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

/** The data of one EDNS option. */
export function findOption(opt: ResourceRecord | undefined, code: number): Bytes | undefined {
  const data = opt?.data ?? '';
  for (let at = 0; at + 4 <= data.length; at += 4 + read16(data, at + 2)) {
    if (read16(data, at) === code) return data.slice(at + 4, at + 4 + read16(data, at + 2));
  }
  return undefined;
}
