import { randomInt } from 'node:crypto';
import type { Family } from '../base/address.js';
import { type Bytes, bytes16, FOLD, get16 } from './bytes.js';
import type { Question } from './message.js';
import { type Name, nameToBytes, readValidName } from './name.js';
import {
  CLASS_IN,
  Class,
  DNSSEC_OK,
  Flag,
  HEADER_BYTES,
  MAX_LABEL_BYTES,
  MAX_NAME_BYTES,
  MAX_UDP_BYTES,
  MIN_UDP_BYTES,
  Option,
  QUESTION_TAIL_BYTES,
  Rcode,
  RECORD_FIELDS_BYTES,
  Type,
} from './protocol.js';
import type { Verdict } from './verdict.js';

export type Protocol = 'udp' | 'tcp';

export interface Client {
  readonly protocol: Protocol;
  readonly family: Family;
  readonly address: string;
  readonly port: number;
  /** The same client, in a form that stays valid after the listener has moved on. */
  retain(): Client;
}

export interface Pod {
  readonly namespace: string;
  readonly name: string;
  /** Older runtimes do not pass the UID on. */
  readonly uid?: string | undefined;
}

export class KnownClient implements Client {
  constructor(
    readonly protocol: Protocol,
    readonly family: Family,
    readonly address: string,
    readonly port: number,
  ) {}

  retain(): Client {
    return this;
  }
}

/** Each process draws its own seed, so that nobody can prepare names that collide in the cache. */
const HASH_SEED = randomInt(2 ** 32) | 0;
const HASH_MULTIPLIER = randomInt(2 ** 32) | 0x10001;

/** Retained questions lie side by side, because making a Buffer for each took nearly 1% of a miss's CPU. */
const SLAB_BYTES = 8192;
let slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
let slabUsed = 0;

/**
 * One client's question, read in place from the listener's buffer. The listener calls `retain` before it reuses that
 * buffer, if the answer is still to come. So does a stage that goes on working after it has answered.
 */
export class Query {
  flags = 0;
  /** The name has this length on the wire, or 0 if the message has no readable question. */
  nameBytes = 0;
  /** The hash is of the name in lower case. */
  nameHash = 0;
  type = 0;
  class = 0;
  edns = false;
  dnssecOk = false;
  udpSize = MIN_UDP_BYTES;
  wantsNsid = false;
  wantsStamps = false;
  /** The rcode that this message earns without being looked up, or NOERROR. */
  fault: number = Rcode.NOERROR;
  /** How many aliases led to this question. */
  depth = 0;
  /** This pod had the client's address when the query arrived. */
  pod: Pod | undefined = undefined;
  /** The filters that object to the query have left their reasons here. */
  verdicts: readonly Verdict[] | undefined = undefined;
  private isRetained = false;
  private spelled: Name | undefined = undefined;
  private folded: Name | undefined = undefined;

  constructor(
    public packet: Buffer,
    public start: number,
    readonly size: number,
    public client: Client,
    readonly receivedAt: number,
  ) {}

  get id(): number {
    return get16(this.packet, this.start);
  }

  get recursionDesired(): boolean {
    return (this.flags & Flag.RD) !== 0;
  }

  get authenticData(): boolean {
    return (this.flags & Flag.AD) !== 0;
  }

  get checkingDisabled(): boolean {
    return (this.flags & Flag.CD) !== 0;
  }

  /** Returns the name as the client wrote it. A cache hit never needs the name as text. */
  get spelledName(): Name {
    this.spelled ??= readValidName(this.packet, this.start + HEADER_BYTES, this.nameBytes);
    return this.spelled;
  }

  /** The name is in lower case. */
  get name(): Name {
    this.folded ??= this.spelledName.toLowerCase();
    return this.folded;
  }

  get question(): Question {
    return { name: this.name, type: this.type, class: this.class };
  }

  get spelledQuestion(): Question {
    return { name: this.spelledName, type: this.type, class: this.class };
  }

  /** The question as the client sent it. */
  get questionBytes(): Bytes {
    const start = this.start + HEADER_BYTES;
    return this.packet.toString('latin1', start, start + this.nameBytes + QUESTION_TAIL_BYTES);
  }

  /** Whether `bytes` has this question's folded name, type and class at the place where a message holds them. */
  matchesQuestionOf(bytes: Bytes): boolean {
    const { packet, start } = this;
    const nameEnd = HEADER_BYTES + this.nameBytes;
    if (bytes.length < nameEnd + QUESTION_TAIL_BYTES) return false;
    let difference = 0;
    let at = HEADER_BYTES;
    for (; at < nameEnd; at++) difference |= FOLD[packet[start + at]] ^ bytes.charCodeAt(at);
    for (; at < nameEnd + QUESTION_TAIL_BYTES; at++) difference |= packet[start + at] ^ bytes.charCodeAt(at);
    return difference === 0;
  }

  /** Whether the name is the zone or lies below it. The zone is in lower-case wire form. */
  isInZone(zone: Uint8Array): boolean {
    const { packet } = this;
    let at = this.start + HEADER_BYTES;
    const suffix = at + this.nameBytes - zone.length;
    if (suffix < at) return false;
    for (let index = 0; index < zone.length; index++) if (FOLD[packet[suffix + index]] !== zone[index]) return false;
    while (at < suffix) at += packet[at] + 1;
    return at === suffix;
  }

  retain(): void {
    if (this.isRetained) return;
    this.isRetained = true;
    const size = HEADER_BYTES + this.nameBytes + QUESTION_TAIL_BYTES;
    if (slabUsed + size > slab.length) {
      slab = Buffer.allocUnsafeSlow(SLAB_BYTES);
      slabUsed = 0;
    }
    const { packet, start } = this;
    for (let index = 0; index < size; index++) slab[slabUsed + index] = packet[start + index];
    this.packet = slab;
    this.start = slabUsed;
    slabUsed += size;
    this.client = this.client.retain();
  }

  /** Returns a retained copy, whose flags a stage may change. */
  copy(): Query {
    this.retain();
    const query = this.passOn(new Query(this.packet, this.start, this.size, this.client, this.receivedAt));
    query.isRetained = true;
    query.nameBytes = this.nameBytes;
    query.nameHash = this.nameHash;
    query.type = this.type;
    query.class = this.class;
    return query;
  }

  /** The same client asking another question, as when an alias is followed. The name must be valid. */
  derive(name: Name, type = this.type): Query {
    const query = this.passOn(makeQuery({ name, type, class: this.class }, this.client.retain(), this.receivedAt));
    query.depth++;
    return query;
  }

  private passOn(query: Query): Query {
    query.flags = this.flags;
    query.dnssecOk = this.dnssecOk;
    query.udpSize = this.udpSize;
    query.wantsStamps = this.wantsStamps;
    query.depth = this.depth;
    query.pod = this.pod;
    return query;
  }
}

/** Returns where the question ends, or -1. A pointer is a fault here: nothing comes before the first name. */
function readQuestion(query: Query, end: number): number {
  const { packet } = query;
  const nameStart = query.start + HEADER_BYTES;
  let at = nameStart;
  while (at < end && packet[at] !== 0) {
    if (packet[at] > MAX_LABEL_BYTES) return -1;
    at += packet[at] + 1;
  }
  at++;
  if (at - nameStart > MAX_NAME_BYTES || at + QUESTION_TAIL_BYTES > end) return -1;
  let hash = HASH_SEED;
  for (let index = nameStart; index < at; index++) {
    hash = Math.imul(hash ^ FOLD[packet[index]], HASH_MULTIPLIER);
    hash ^= hash >>> 16;
  }
  query.nameBytes = at - nameStart;
  query.nameHash = hash;
  query.type = get16(packet, at);
  query.class = get16(packet, at + 2);
  return at + QUESTION_TAIL_BYTES;
}

/** Reads an OPT record whose fixed fields start at `fields`. Returns the fault. */
function readOpt(query: Query, fields: number, end: number): number {
  const { packet } = query;
  query.edns = true;
  query.udpSize = Math.min(Math.max(get16(packet, fields + 2), MIN_UDP_BYTES), MAX_UDP_BYTES);
  query.dnssecOk = (get16(packet, fields + 6) & DNSSEC_OK) !== 0;
  if (packet[fields + 5] !== 0) return Rcode.BADVERS;
  let at = fields + RECORD_FIELDS_BYTES;
  for (; at + 4 <= end; at += 4 + get16(packet, at + 2)) {
    const code = get16(packet, at);
    if (code === Option.NSID) query.wantsNsid = true;
    else if (code === Option.STAMPS) query.wantsStamps = true;
  }
  return at === end ? Rcode.NOERROR : Rcode.FORMERR;
}

/** Walks the records after the question in search of OPT. Returns the fault. */
function readRecords(query: Query, from: number, end: number): number {
  const { packet, start } = query;
  const additional = get16(packet, start + 10);
  let fault: number = Rcode.NOERROR;
  let at = from;
  for (let left = get16(packet, start + 6) + get16(packet, start + 8) + additional; left > 0; left--) {
    const owner = at;
    while (at < end && packet[at] !== 0 && packet[at] <= MAX_LABEL_BYTES) at += packet[at] + 1;
    if (at >= end || (packet[at] !== 0 && packet[at] < 0xc0)) return Rcode.FORMERR;
    const fields = at + (packet[at] === 0 ? 1 : 2);
    if (fields + RECORD_FIELDS_BYTES > end) return Rcode.FORMERR;
    at = fields + RECORD_FIELDS_BYTES + get16(packet, fields + 8);
    if (at > end) return Rcode.FORMERR;
    if (get16(packet, fields) !== Type.OPT) continue;
    // RFC 6891 section 6.1.1: one OPT at most, at the root, in the additional section.
    if (query.edns || packet[owner] !== 0 || left > additional) return Rcode.FORMERR;
    fault = readOpt(query, fields, at);
  }
  return fault;
}

/** Returns undefined for a runt or a reply, since answering one could start an endless exchange. */
export function parseQuery(
  packet: Buffer,
  start: number,
  size: number,
  client: Client,
  now: number,
): Query | undefined {
  if (size < HEADER_BYTES) return undefined;
  const flags = get16(packet, start + 2);
  if (flags & Flag.QR) return undefined;
  const query = new Query(packet, start, size, client, now);
  query.flags = flags;
  const end = start + size;
  const questionEnd = get16(packet, start + 4) === 1 ? readQuestion(query, end) : -1;
  const fault = questionEnd < 0 ? Rcode.FORMERR : readRecords(query, questionEnd, end);
  if (flags & Flag.OPCODE) query.fault = Rcode.NOTIMP;
  else if (fault !== Rcode.NOERROR) query.fault = fault;
  else if (query.type === Type.OPT) query.fault = Rcode.FORMERR;
  else if (query.class !== CLASS_IN && query.class !== Class.ANY) query.fault = Rcode.REFUSED;
  else if (query.type === Type.AXFR || query.type === Type.IXFR) query.fault = Rcode.REFUSED;
  return query;
}

/** A query that no client sent. The name must be valid. */
export function makeQuery(question: Question, client: Client, now: number): Query {
  const header = `\0\0${bytes16(Flag.RD)}\0\x01\0\0\0\0\0\0`;
  const packet = Buffer.from(
    header + nameToBytes(question.name) + bytes16(question.type) + bytes16(question.class),
    'latin1',
  );
  const query = new Query(packet, 0, packet.length, client, now);
  query.flags = Flag.RD;
  readQuestion(query, packet.length);
  return query;
}

/** This client stands for our own process, in a query that nobody sent. */
export const SELF: Client = new KnownClient('udp', 4, '127.0.0.1', 0);
