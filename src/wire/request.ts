import { type Bytes, put16, put32, putBytes } from './bytes.js';
import type { Question } from './message.js';
import { putName } from './name.js';
import {
  DNSSEC_OK,
  Flag,
  HEADER_BYTES,
  MIN_UDP_BYTES,
  Option,
  OWN_UDP_BYTES,
  QUESTION_TAIL_BYTES,
  RECORD_FIELDS_BYTES,
  Type,
} from './protocol.js';
import { option } from './render.js';

/** What we ask an upstream. Nothing else of a client's query is passed on, since the reply is shared among clients. */
export interface Request {
  /** The name is spelled as the first client to ask it did, because some servers know only one spelling. */
  readonly question: Question;
  readonly edns: boolean;
  /** The size to offer in EDNS, if not our usual one. */
  readonly udpSize?: number;
  readonly dnssecOk?: boolean;
  /** The AD bit asks the server to say whether it has validated the answer (RFC 6840 section 5.7). */
  readonly authenticData?: boolean;
  /** The client set that bit itself. Otherwise it is set for the sake of later clients, and may be given up. */
  readonly needsAuthenticData?: boolean;
  readonly checkingDisabled?: boolean;
  readonly noRecursion?: boolean;
  readonly wantsStamps?: boolean;
}

/** Servers from before EDNS may take the AD bit for a fault too, so it stays only if the client set it. */
export function withoutEdns(request: Request): Request {
  return { ...request, edns: false, authenticData: request.needsAuthenticData };
}

const STAMPS_OPTION = option(Option.STAMPS, '');
const buffer = Buffer.allocUnsafeSlow(MIN_UDP_BYTES);

export function encodeRequest(request: Request, id: number): Bytes {
  const { question, edns } = request;
  const dnssecFlags = (request.authenticData ? Flag.AD : 0) | (request.checkingDisabled ? Flag.CD : 0);
  const flags = dnssecFlags | (request.noRecursion ? 0 : Flag.RD);
  put16(buffer, 0, id);
  put16(buffer, 2, flags);
  put16(buffer, 4, 1);
  put32(buffer, 6, 0);
  put16(buffer, 10, edns ? 1 : 0);
  const tail = putName(buffer, HEADER_BYTES, question.name);
  put16(buffer, tail, question.type);
  put16(buffer, tail + 2, question.class);
  const end = tail + QUESTION_TAIL_BYTES;
  return buffer.toString('latin1', 0, edns ? putOpt(end, request) : end);
}

function putOpt(at: number, { udpSize = OWN_UDP_BYTES, dnssecOk, wantsStamps }: Request): number {
  const options = wantsStamps ? STAMPS_OPTION : '';
  buffer[at] = 0;
  put16(buffer, at + 1, Type.OPT);
  put16(buffer, at + 3, udpSize);
  put32(buffer, at + 5, dnssecOk ? DNSSEC_OK : 0);
  put16(buffer, at + 9, options.length);
  return putBytes(buffer, at + 1 + RECORD_FIELDS_BYTES, options);
}
