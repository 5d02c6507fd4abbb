import { type Bytes, put16, put32, putBytes } from './bytes.js';
import type { Message, ResourceRecord } from './message.js';
import { type Name, putName, readName, unescapeLabel } from './name.js';
import { Flag, HEADER_BYTES, MAX_MESSAGE_BYTES, QUESTION_TAIL_BYTES, RECORD_FIELDS_BYTES } from './protocol.js';
import { layoutOf } from './record-layout.js';

const MAX_POINTER_TARGET = 0x3fff;

// A record is written before it is known to fit, so there is room for one too many.
const buffer = Buffer.allocUnsafeSlow(2 * MAX_MESSAGE_BYTES + 1024);

class Encoder {
  at = HEADER_BYTES;
  full = false;
  /** Where each suffix was written. Letter case counts, so that compression never changes a spelling. */
  private suffixes: Map<Name, number> | undefined;
  private questionName: Name | undefined;

  question(name: Name): void {
    this.at = putName(buffer, this.at, name);
    this.questionName = name;
  }

  /** Returns how many records fitted. */
  section(records: readonly ResourceRecord[]): number {
    let count = 0;
    while (count < records.length && !this.full) {
      const start = this.at;
      this.record(records[count]);
      this.full = this.at > MAX_MESSAGE_BYTES;
      if (this.full) this.at = start;
      else count++;
    }
    return count;
  }

  private record(record: ResourceRecord): void {
    this.name(record.name, true);
    const fields = this.at;
    put16(buffer, fields, record.type);
    put16(buffer, fields + 2, record.class);
    put32(buffer, fields + 4, record.ttl);
    this.at += RECORD_FIELDS_BYTES;
    const layout = layoutOf(record.type, record.data, 0);
    let read = 0;
    if (layout) {
      read = layout.offset;
      this.at = putBytes(buffer, this.at, record.data.slice(0, read));
      for (let index = 0; index < layout.count; index++) {
        const { name, end } = readName(record.data, read);
        this.name(name, layout.compress);
        read = end;
      }
    }
    this.at = putBytes(buffer, this.at, record.data, read);
    put16(buffer, fields + 8, this.at - fields - RECORD_FIELDS_BYTES);
  }

  private name(name: Name, compress: boolean): void {
    if (compress && name === this.questionName && name !== '.') {
      this.pointer(HEADER_BYTES);
      return;
    }
    // Most messages name nothing but their question, and never need the table.
    if (this.questionName) this.suffixes ??= suffixesOfQuestion(this.questionName);
    for (let start = 0; start < name.length - 1; ) {
      if (this.suffixes) {
        const suffix = name.slice(start);
        const earlier = this.suffixes.get(suffix);
        if (compress && earlier !== undefined) {
          this.pointer(earlier);
          return;
        }
        if (earlier === undefined && this.at <= MAX_POINTER_TARGET) this.suffixes.set(suffix, this.at);
      }
      const dot = name.indexOf('.', start);
      const label = unescapeLabel(name.slice(start, dot));
      buffer[this.at] = label.length;
      this.at = putBytes(buffer, this.at + 1, label);
      start = dot + 1;
    }
    buffer[this.at++] = 0;
  }

  private pointer(target: number): void {
    put16(buffer, this.at, 0xc000 | target);
    this.at += 2;
  }
}

function suffixesOfQuestion(name: Name): Map<Name, number> {
  const suffixes = new Map<Name, number>();
  for (let start = 0, at = HEADER_BYTES; buffer[at] !== 0; at += buffer[at] + 1) {
    suffixes.set(name.slice(start), at);
    start = name.indexOf('.', start) + 1;
  }
  return suffixes;
}

/** Writes a message with its names compressed. Records beyond the 64 KiB that DNS can carry are left out. */
export function encodeMessage(message: Message): Bytes {
  const encoder = new Encoder();
  const { question } = message;
  if (question) {
    encoder.question(question.name);
    put16(buffer, encoder.at, question.type);
    put16(buffer, encoder.at + 2, question.class);
    encoder.at += QUESTION_TAIL_BYTES;
  }
  put16(buffer, 0, message.id);
  put16(buffer, 4, question ? 1 : 0);
  put16(buffer, 6, encoder.section(message.answers));
  put16(buffer, 8, encoder.section(message.authority));
  put16(buffer, 2, message.flags | (encoder.full ? Flag.TC : 0));
  put16(buffer, 10, encoder.section(message.opt ? [...message.additional, message.opt] : message.additional));
  return buffer.toString('latin1', 0, encoder.at);
}

/** Writes one record without compression, so that it can stand anywhere in a message. */
export function encodeRecord(record: ResourceRecord): Bytes {
  const encoder = new Encoder();
  encoder.section([record]);
  return buffer.toString('latin1', HEADER_BYTES, encoder.at);
}
