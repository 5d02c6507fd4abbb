import type { Steps } from '../base/slices.js';
import { FENCE_LEFT, quote } from '../base/text.js';
import type { ResourceRecord } from '../wire/message.js';
import { isWithin, type Name, suffixesOf } from '../wire/name.js';
import { Type, types } from '../wire/protocol.js';
import { RecordFault, RecordFields, readRecord } from '../wire/record-text.js';
import { targetOf } from '../wire/records.js';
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
    if (first.startsWith('```')) throw new RecordFault(FENCE_LEFT, 'remove it');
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

interface PlacedRecord extends ResourceRecord {
  readonly line: number;
}

/** These may stand beside a CNAME (RFC 4035 section 2.5), and at a delegation. */
const DNSSEC_TYPES: readonly number[] = [Type.RRSIG, Type.NSEC];

/** Warns of the records that no lookup will reach. */
function* findHidden(
  records: readonly PlacedRecord[],
  zone: Name,
  warn: (line: number, fault: string, fix: string) => void,
): Steps<void> {
  const aliases = new Map<Name, PlacedRecord>();
  const delegations = new Map<Name, PlacedRecord>();
  for (const record of records) {
    if (record.type === Type.CNAME && !aliases.has(record.name)) aliases.set(record.name, record);
    if (record.type === Type.NS && record.name !== zone) delegations.set(record.name, record);
  }
  const servers = new Set(records.flatMap((each) => (each.type === Type.NS ? targetOf(each).toLowerCase() : [])));
  for (const record of records.filter(({ type }) => !DNSSEC_TYPES.includes(type))) {
    const { name, type, line } = record;
    const hidden = `this ${types.name(type)} record of ${name} is hidden by`;
    const alias = aliases.get(name);
    if (alias && alias !== record) warn(line, `${hidden} the CNAME on line ${alias.line}`, 'keep one of the two');
    const cut = suffixesOf(name).find((suffix) => delegations.has(suffix));
    const isReferral = type === Type.NS || type === Type.DS ? name === cut : servers.has(name);
    if (cut && !isReferral)
      warn(line, `${hidden} the delegation on line ${delegations.get(cut)?.line}`, "move it to that server's zone");
    yield;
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
  const warn = (line: number, fault: string, fix: string) => diagnostics.warning({ file, line }, fault, fix);
  const records = new Map<string, PlacedRecord>();
  let soa: ResourceRecord | undefined;
  for (const entry of entriesOf(text, fail)) {
    if (diagnostics.errorCount - errorsBefore > MAX_FAULTS) break;
    yield;
    try {
      const record = reader.read(entry);
      if (!record) continue;
      // CoreDNS takes an SOA record for the zone's own, whatever its owner.
      const { line } = entry;
      if (record.type === Type.SOA) {
        if (soa && soa.data !== record.data) warn(line, 'this SOA record replaces an earlier one', 'keep one');
        soa = { ...record, name: zone };
      } else if (isWithin(record.name, zone))
        records.set(`${record.name} ${record.type} ${record.data}`, { ...record, line });
      else
        warn(line, `${record.name} is outside the zone ${zone}, so it is skipped`, 'check its final dot and $ORIGIN');
    } catch (error) {
      if (!(error instanceof RecordFault)) throw error;
      fail(entry.line, error.message, error.fix);
    }
  }
  yield* findHidden([...records.values()], zone, warn);
  if (!soa && diagnostics.errorCount === errorsBefore)
    fail(1, 'there is no SOA record', 'start with one, such as: @ 60 IN SOA ns hostmaster 1 7200 1800 86400 60');
  return soa ? [soa, ...records.values()] : [];
}
