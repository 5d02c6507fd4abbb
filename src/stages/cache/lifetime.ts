import type { Clock } from '../../base/clock.js';
import type { CacheConfig, TtlLimits } from '../../config/model.js';
import { type Answer, PROVISIONAL_TTL } from '../../wire/answer.js';
import { type Bytes, FOLD, get16, get32, put32, putBytes } from '../../wire/bytes.js';
import {
  Flag,
  HEADER_BYTES,
  MAX_MESSAGE_BYTES,
  QUESTION_TAIL_BYTES,
  RCODE_MASK,
  Rcode,
  RECORD_FIELDS_BYTES,
  Type,
} from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { skipOwner } from '../../wire/render.js';
import type { EntryType } from './store.js';

export interface Lifetime {
  /** The message with its question in lower case, and its TTLs held to the zone's limits. */
  readonly wire: Bytes;
  readonly type: EntryType;
  /** The TTL is 0 if the answer must not be served while the upstreams answer. */
  readonly ttl: number;
  /**
   * A denial that has no TTL is still kept for an outage. SERVFAIL in its place would end a client's walk through its
   * search list before the name that is cached.
   */
  readonly staleOnly?: boolean;
  /** The denial came without an SOA. */
  readonly isBare?: boolean;
}

/** A denial without an SOA may not be cached (RFC 2308 section 5), but a burst of one question need not all go upstream. */
const BARE_DENIAL_SECONDS = 2;

/** Where the time of expiry lies in an RRSIG record's data. */
const SIGNATURE_EXPIRY_OFFSET = 8;

/** A truncated reply of this size holds all that DNS can carry, so asking again would bring no more. */
const FULL_MESSAGE_BYTES = MAX_MESSAGE_BYTES - 1024;

const scratch = Buffer.allocUnsafeSlow(MAX_MESSAGE_BYTES);
const MAX_RECORDS = Math.ceil(MAX_MESSAGE_BYTES / RECORD_FIELDS_BYTES);
const ttlOffsets = new Uint16Array(MAX_RECORDS);
const ttls = new Uint32Array(MAX_RECORDS);

function clamp(ttl: number, { minTtl, maxTtl }: TtlLimits): number {
  // A limit of 0 turns storing off; it says nothing about how long clients may keep the answer.
  return maxTtl === 0 ? ttl : Math.min(Math.max(ttl, minTtl), maxTtl);
}

/** Owners point to the question, so each client later sees them in its own spelling. */
export function withFoldedQuestion(wire: Bytes, { name, spelledName, nameBytes }: Query): Bytes {
  if (name === spelledName) return wire;
  putBytes(scratch, 0, wire);
  for (let at = HEADER_BYTES; at < HEADER_BYTES + nameBytes; at++) scratch[at] = FOLD[scratch[at]];
  return scratch.toString('latin1', 0, wire.length);
}

/** How long a conclusive answer may be kept: its lowest TTL or, for a denial, what its SOA allows (RFC 2308). */
export function lifetimeOf(answer: Answer, query: Query, config: CacheConfig, clock: Clock): Lifetime {
  const wire = withFoldedQuestion(answer.wire, query);
  const ceiling = answer.provisional ? PROVISIONAL_TTL : Number.POSITIVE_INFINITY;
  let signedFor = Number.POSITIVE_INFINITY;
  putBytes(scratch, 0, wire);
  const answerCount = get16(scratch, 6);
  const authorityEnd = answerCount + get16(scratch, 8);
  const total = authorityEnd + get16(scratch, 10);
  let least = Number.POSITIVE_INFINITY;
  let answered = false;
  let hasSoa = false;
  for (let index = 0, at = HEADER_BYTES + query.nameBytes + QUESTION_TAIL_BYTES; index < total; index++) {
    const fields = skipOwner(scratch, at);
    const type = get16(scratch, fields);
    at = fields + RECORD_FIELDS_BYTES + get16(scratch, fields + 8);
    const isSoa = type === Type.SOA && index >= answerCount && index < authorityEnd;
    answered ||= index < answerCount && (type === query.type || query.type === Type.ANY);
    hasSoa ||= isSoa;
    const expiry = fields + RECORD_FIELDS_BYTES + SIGNATURE_EXPIRY_OFFSET;
    // The time wraps around at 32 bits (RFC 4034 section 3.1.5).
    if (type === Type.RRSIG && expiry + 4 <= at)
      signedFor = Math.min(signedFor, Math.max((get32(scratch, expiry) - Math.floor(clock.wallNow() / 1000)) | 0, 0));
    ttlOffsets[index] = fields + 4;
    ttls[index] = isSoa ? Math.min(get32(scratch, fields + 4), get32(scratch, at - 4)) : get32(scratch, fields + 4);
    least = Math.min(least, ttls[index]);
  }

  const flags = get16(scratch, 2);
  const type = answered && (flags & RCODE_MASK) === Rcode.NOERROR ? 'success' : 'denial';
  const limits = config[type];
  const lowest = clamp(least, limits);
  let changed = false;
  for (let index = 0; index < total; index++) {
    const ttl = Math.min(config.uniformTtl ? lowest : clamp(ttls[index], limits), ceiling);
    changed ||= ttl !== get32(scratch, ttlOffsets[index]);
    put32(scratch, ttlOffsets[index], ttl);
  }
  const isPartial = (flags & Flag.TC) !== 0 && wire.length < FULL_MESSAGE_BYTES;
  const isBare = type === 'denial' && !hasSoa;
  const lacksSignatures = answer.weakened && query.dnssecOk;
  // Without recursion, an upstream that has nothing to say may only have an empty cache.
  const isEvasive = isBare && !query.recursionDesired;
  const storable = limits.maxTtl > 0 && !isPartial && signedFor > 0 && !lacksSignatures && !isEvasive;
  const bareFor = answer.source === 'forward' ? Math.min(least, BARE_DENIAL_SECONDS) : 0;
  return {
    wire: changed ? scratch.toString('latin1', 0, wire.length) : wire,
    type,
    ttl: storable ? Math.min(lowest, ceiling, signedFor, isBare ? bareFor : lowest) : 0,
    staleOnly: storable && type === 'denial' && config.stale !== undefined,
    isBare,
  };
}
