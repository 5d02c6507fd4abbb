import { listSome } from '../../base/text.js';
import { encodeMessage } from '../../wire/encode.js';
import type { Message, ResourceRecord } from '../../wire/message.js';
import { type Name, readName } from '../../wire/name.js';
import { isConclusive, RCODE_MASK, Rcode, rcodes, Type } from '../../wire/protocol.js';
import { describeAnswers } from '../../wire/record-text.js';
import { isClusterName, type NamedType } from './questions.js';

/** What a client gets out of a reply. Order, TTLs, aliases on the way and an SOA's serial are no part of it. */
export interface Outcome {
  readonly kind: 'records' | 'denial' | 'failure';
  /** Two outcomes of one kind are the same if their keys are. A denial without a key matches any other. */
  readonly key: string | undefined;
  /** A cache may go on giving this outcome for this many seconds. */
  readonly ttl: number;
  describe(): string;
}

export const NO_REPLY = 'no reply';
/** CoreDNS keeps a failure, or a denial without an SOA, for this long. */
const BARE_TTL = 5;
const MAX_RECORDS_SHOWN = 4;
const NAME_TYPES: readonly number[] = [Type.NS, Type.CNAME, Type.PTR, Type.SOA];

const keyOf = ({ type, data }: ResourceRecord): string =>
  NAME_TYPES.includes(type) ? readName(data, 0).name.toLowerCase() : data;

function describeRecords(answers: readonly ResourceRecord[]): string {
  const wire = encodeMessage({ id: 0, flags: 0, question: undefined, answers, authority: [], additional: [] });
  const texts = describeAnswers(Buffer.from(wire, 'latin1')).map((text) => text.replace(/^\S+ \d+ IN \S+ /, ''));
  return listSome(texts.sort(), MAX_RECORDS_SHOWN);
}

export function outcomeOf(reply: Message | undefined, { name, type }: NamedType, domain: Name): Outcome {
  const rcode = reply ? reply.flags & RCODE_MASK : Rcode.SERVFAIL;
  if (!reply || !isConclusive(rcode))
    return { kind: 'failure', key: '', ttl: BARE_TTL, describe: () => (reply ? rcodes.name(rcode) : NO_REPLY) };
  const ttls = [...reply.answers, ...reply.authority].map(({ ttl }) => ttl);
  const ttl = ttls.length > 0 ? ttls.reduce((least, each) => Math.min(least, each)) : BARE_TTL;
  const records = reply.answers.filter((record) => record.type === type);
  if (records.length > 0) {
    const key = JSON.stringify([...new Set(records.map(keyOf))].sort());
    return { kind: 'records', key, ttl, describe: () => describeRecords(records) };
  }
  // docs/internals/conformance.md lists the names that CoreDNS denies in the other way. No search list can tell.
  const isEitherWay =
    isClusterName(name, domain) && (reply.answers.length > 0 || (type !== Type.A && type !== Type.AAAA));
  const text = rcode === Rcode.NXDOMAIN ? 'NXDOMAIN' : 'no such record';
  return { kind: 'denial', key: isEitherWay ? undefined : text, ttl, describe: () => text };
}

export const agree = (left: Outcome, right: Outcome): boolean =>
  left.kind === right.kind && (left.key === right.key || left.key === undefined || right.key === undefined);

/**
 * Tells whether two servers really differ, from their outcomes for one question in several rounds. They do not if they
 * have ever given the same answer, or if both have records and one of them does not keep to its own.
 */
export function reallyDiffer(ours: readonly Outcome[], theirs: readonly Outcome[]): boolean {
  const variants = (outcomes: readonly Outcome[]): number =>
    new Set(outcomes.filter(({ kind }) => kind === 'records').map(({ key }) => key)).size;
  if (ours.some((one) => one.kind !== 'failure' && theirs.some((other) => agree(one, other)))) return false;
  const counts = [variants(ours), variants(theirs)];
  return counts.includes(0) || counts.every((count) => count === 1);
}
