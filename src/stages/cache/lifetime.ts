import type { CacheConfig, TtlLimits } from '../../config/model.js';
import { type Bytes, get16, get32, put32, putBytes } from '../../wire/bytes.js';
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
  /** The message with its TTLs held to the zone's limits. */
  readonly wire: Bytes;
  readonly type: EntryType;
  /** 0 if it must not be stored. */
  readonly ttl: number;
}

const scratch = Buffer.allocUnsafeSlow(MAX_MESSAGE_BYTES);

function clamp(ttl: number, { minTtl, maxTtl }: TtlLimits): number {
  // A limit of 0 turns storing off; it says nothing about how long clients may keep the answer.
  return maxTtl === 0 ? ttl : Math.min(Math.max(ttl, minTtl), maxTtl);
}

/** How long a conclusive answer may be kept: its lowest TTL or, for a denial, what its SOA allows (RFC 2308). */
export function lifetimeOf(wire: Bytes, query: Query, config: CacheConfig): Lifetime {
  putBytes(scratch, 0, wire);
  const answerCount = get16(scratch, 6);
  const authorityEnd = answerCount + get16(scratch, 8);
  const total = authorityEnd + get16(scratch, 10);
  const ttlOffsets: number[] = [];
  const ttls: number[] = [];
  let answered = false;
  let hasSoa = false;
  for (let index = 0, at = HEADER_BYTES + query.nameBytes + QUESTION_TAIL_BYTES; index < total; index++) {
    const fields = skipOwner(scratch, at);
    const type = get16(scratch, fields);
    at = fields + RECORD_FIELDS_BYTES + get16(scratch, fields + 8);
    const isSoa = type === Type.SOA && index >= answerCount && index < authorityEnd;
    answered ||= index < answerCount && (type === query.type || query.type === Type.ANY);
    hasSoa ||= isSoa;
    ttlOffsets.push(fields + 4);
    ttls.push(isSoa ? Math.min(get32(scratch, fields + 4), get32(scratch, at - 4)) : get32(scratch, fields + 4));
  }

  const flags = get16(scratch, 2);
  const type = answered && (flags & RCODE_MASK) === Rcode.NOERROR ? 'success' : 'denial';
  const limits = config[type];
  const lowest = clamp(
    ttls.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY),
    limits,
  );
  let changed = false;
  for (let index = 0; index < total; index++) {
    const ttl = config.uniformTtl ? lowest : clamp(ttls[index], limits);
    changed ||= ttl !== get32(scratch, ttlOffsets[index]);
    put32(scratch, ttlOffsets[index], ttl);
  }
  const storable = limits.maxTtl > 0 && (type === 'success' || hasSoa) && !(flags & Flag.TC);
  return { wire: changed ? scratch.toString('latin1', 0, wire.length) : wire, type, ttl: storable ? lowest : 0 };
}
