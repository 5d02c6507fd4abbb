import { type Bytes, bytes16, MalformedMessage, read16 } from './bytes.js';
import { decodeMessage, decodeQuestion } from './decode.js';
import type { Message, Question, ResourceRecord } from './message.js';
import { isWithin, type Name, nameToBytes } from './name.js';
import { DNSSEC_OK, Flag, HEADER_BYTES, Option, OWN_UDP_BYTES, RCODE_MASK, Rcode, Type } from './protocol.js';
import { targetOf } from './records.js';
import { option } from './render.js';

/** What we ask an upstream. Nothing else of a client's query is passed on, since the reply is shared among clients. */
export interface Request {
  /** With the name in lower case. */
  readonly question: Question;
  readonly edns: boolean;
  readonly dnssecOk?: boolean;
  readonly checkingDisabled?: boolean;
  readonly noRecursion?: boolean;
  readonly wantsStamps?: boolean;
}

export function encodeRequest(request: Request, id: number): Bytes {
  const { name, type } = request.question;
  // AD is always asked for, and cleared again for clients that did not ask.
  const flags = Flag.AD | (request.noRecursion ? 0 : Flag.RD) | (request.checkingDisabled ? Flag.CD : 0);
  const header = `${bytes16(id)}${bytes16(flags)}\0\x01\0\0\0\0${bytes16(request.edns ? 1 : 0)}`;
  const message = header + nameToBytes(name) + bytes16(type) + bytes16(request.question.class);
  if (!request.edns) return message;
  const options = request.wantsStamps ? option(Option.STAMPS, '') : '';
  const opt = `\0${bytes16(Type.OPT)}${bytes16(OWN_UDP_BYTES)}\0\0${bytes16(request.dnssecOk ? DNSSEC_OK : 0)}`;
  return message + opt + bytes16(options.length) + options;
}

function isReplyTo(bytes: Bytes, request: Request, id: number): boolean {
  if (bytes.length < HEADER_BYTES || read16(bytes, 0) !== id) return false;
  const flags = read16(bytes, 2);
  if ((flags & (Flag.QR | Flag.OPCODE)) !== Flag.QR) return false;
  const echoed = decodeQuestion(bytes);
  // A server that cannot read EDNS may not get as far as the question. Its FORMERR only makes us ask without.
  if (!echoed) return request.edns && (flags & RCODE_MASK) === Rcode.FORMERR;
  const asked = request.question;
  return echoed.type === asked.type && echoed.class === asked.class && echoed.name.toLowerCase() === asked.name;
}

/** 'foreign' is to be ignored while the wait goes on (RFC 5452); 'damaged' is ours, but cut off or malformed. */
export function readReply(bytes: Bytes, request: Request, id: number): Message | 'foreign' | 'damaged' {
  let verdict: 'foreign' | 'damaged' = 'foreign';
  try {
    if (!isReplyTo(bytes, request, id)) return verdict;
    verdict = 'damaged';
    return decodeMessage(bytes);
  } catch (error) {
    if (error instanceof MalformedMessage) return verdict;
    throw error;
  }
}

const MAX_CHAIN_LENGTH = 32;

/**
 * The answer records that bear on the question, in the order of its CNAME chain. Some stub resolvers take any address
 * that they find in this section, and others need the chain in order.
 */
export function relevantAnswers(question: Question, answers: readonly ResourceRecord[]): readonly ResourceRecord[] {
  if (answers.every((record) => record.name === question.name && record.type === question.type)) return answers;
  const kept = new Set<ResourceRecord>();
  let owner: Name | undefined = question.name;
  for (let link = 0; owner !== undefined && link < MAX_CHAIN_LENGTH; link++) {
    const current: Name = owner;
    let spelling = link === 0 ? current : undefined;
    owner = undefined;
    const owned: ResourceRecord[] = [];
    for (const record of answers) {
      const name = record.name.toLowerCase();
      const type = record.type === Type.RRSIG ? read16(record.data, 0) : record.type;
      if (type === Type.DNAME && name !== current && isWithin(current, name)) kept.add(record);
      const wanted = question.type === Type.ANY || record.type === question.type || type === question.type;
      if (name !== current || !(wanted || type === Type.CNAME)) continue;
      spelling ??= record.name;
      owned.push(record.name === spelling ? record : { ...record, name: spelling });
      if (record.type === Type.CNAME && !wanted) owner = targetOf(record).toLowerCase();
    }
    for (const record of owned) kept.add(record);
    if (owner !== undefined && [...kept].some((record) => record.name.toLowerCase() === owner)) break;
  }
  return [...kept];
}
