import type { Steps } from '../base/slices.js';
import { quote } from '../base/text.js';
import type { ResourceRecord } from '../wire/message.js';
import { isWithin, type Name } from '../wire/name.js';
import { Type } from '../wire/protocol.js';
import { RecordFault, RecordFields, readRecord } from '../wire/record-text.js';
import type { Diagnostics } from './diagnostics.js';

/** A record or a directive, which parentheses may spread over several lines. */
interface Entry {
  readonly line: number;
  readonly words: string[];
  /** An entry that starts with a space has the owner of the one before. */
  readonly isIndented: boolean;
}

/** A file with more faults than this is no zone file, and reading on would only hold the server up. */
const MAX_FAULTS = 200;
const PIECE = /\n|[^\S\n]+|;.*|[()]|"(?:[^"\\\n]|\\.)*("?)|(?:[^\s();"\\]|\\.?)+/g;

/** Splits a file into entries (RFC 1035 section 5.1). */
function* entriesOf(text: string, fail: (line: number, fault: string, fix: string) => void): Generator<Entry> {
  let line = 1;
  let depth = 0;
  let entry: Entry | undefined;
  for (const [piece, closingQuote] of text.matchAll(PIECE)) {
    entry ??= { line, words: [], isIndented: /^\s/.test(piece) };
    if (closingQuote === '') fail(line, 'a quoted string is never closed', 'add the closing quote');
    if (piece === '(') depth++;
    else if (piece === ')' && depth > 0) depth--;
    else if (piece === ')') fail(line, 'this ")" closes nothing', 'remove it');
    else if (!/^[\s;]/.test(piece)) entry.words.push(piece);
    if (piece !== '\n') continue;
    line++;
    if (depth > 0) continue;
    if (entry.words.length > 0) yield entry;
    entry = undefined;
  }
  if (entry && depth > 0) fail(entry.line, 'a "(" is never closed', 'add the missing ")"');
  else if (entry?.words.length) yield entry;
}

/** The reader holds what one entry passes on to the next. */
class ZoneReader {
  private owner: Name | undefined;
  private declaredTtl: number | undefined;
  private lastTtl = 0;

  constructor(private origin: Name) {}

  read({ words, isIndented }: Entry): ResourceRecord | undefined {
    const [first] = words;
    const fields = new RecordFields(words, this.origin);
    if (first.startsWith('$')) return this.readDirective(fields);
    if (first.startsWith('#')) throw new RecordFault('"#" starts no comment in a zone file', 'start it with ";"');
    if (!isIndented) this.owner = fields.name('the owner').toLowerCase();
    if (!this.owner) throw new RecordFault('the first record has no owner', 'remove the spaces before it, or add "@"');
    const record = readRecord(this.owner, this.declaredTtl ?? this.lastTtl, fields);
    this.lastTtl = record.ttl;
    return record;
  }

  private readDirective(fields: RecordFields): undefined {
    const name = fields.word('a directive').toUpperCase();
    if (name === '$ORIGIN') this.origin = fields.name('the origin');
    else if (name === '$TTL') this.declaredTtl = fields.ttl();
    else throw new RecordFault(`${quote(name)} is not supported`, 'write its records out; $ORIGIN and $TTL work');
    fields.finish();
  }
}

/** Reads a zone file, and reports each fault with its line. Owners come out in lower case, and each record once. */
export function* parseZoneFile(
  text: string,
  file: string,
  zone: Name,
  diagnostics: Diagnostics,
): Steps<ResourceRecord[]> {
  const errorsBefore = diagnostics.errorCount;
  const fail = (line: number, fault: string, fix: string) => diagnostics.error({ file, line }, fault, fix);
  const reader = new ZoneReader(zone);
  const records = new Map<string, ResourceRecord>();
  let soa: ResourceRecord | undefined;
  for (const entry of entriesOf(text, fail)) {
    if (diagnostics.errorCount - errorsBefore > MAX_FAULTS) break;
    yield;
    try {
      const record = reader.read(entry);
      if (!record) continue;
      // CoreDNS takes an SOA record for the zone's own, whatever its owner.
      if (record.type === Type.SOA) soa = { ...record, name: zone };
      else if (isWithin(record.name, zone)) records.set(`${record.name} ${record.type} ${record.data}`, record);
      else {
        const fault = `${record.name} is outside the zone ${zone}, so it is skipped`;
        diagnostics.warning({ file, line: entry.line }, fault, 'check its final dot and $ORIGIN');
      }
    } catch (error) {
      if (!(error instanceof RecordFault)) throw error;
      fail(entry.line, error.message, error.fix);
    }
  }
  if (!soa && diagnostics.errorCount === errorsBefore)
    fail(1, 'there is no SOA record', 'start with one, such as: @ 60 IN SOA ns hostmaster 1 7200 1800 86400 60');
  return soa ? [soa, ...records.values()] : [];
}
