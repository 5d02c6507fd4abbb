import { type Bytes, read16 } from './bytes.js';
import { salvageMessage } from './decode.js';
import type { Message } from './message.js';
import { Flag, HEADER_BYTES, isConclusive, RCODE_MASK } from './protocol.js';
import type { Request } from './request.js';

/** Returns nothing for bytes that are no reply to this request. They are ignored, and the wait goes on (RFC 5452). */
export function readReply(bytes: Bytes, request: Request, id: number): Message | undefined {
  if (bytes.length < HEADER_BYTES || read16(bytes, 0) !== id) return undefined;
  const flags = read16(bytes, 2);
  if ((flags & (Flag.QR | Flag.OPCODE)) !== Flag.QR) return undefined;
  const { question } = request;
  const message = salvageMessage(bytes, question.name);
  const echoed = message.question;
  if (echoed) {
    const isSameName = echoed.name === question.name || echoed.name.toLowerCase() === question.name.toLowerCase();
    return isSameName && echoed.type === question.type && echoed.class === question.class ? message : undefined;
  }
  // Without the question, a reply may report an error or truncation, but it is not believed about the name.
  const isBelieved = !isConclusive(flags & RCODE_MASK) || flags & Flag.TC;
  return isBelieved ? { ...message, question } : undefined;
}

/** The low four bits of an rcode are in the header, and the rest in OPT (RFC 6891). */
export function fullRcode({ flags, opt }: Message): number {
  return (flags & RCODE_MASK) | (opt ? (opt.ttl >>> 24) << 4 : 0);
}
