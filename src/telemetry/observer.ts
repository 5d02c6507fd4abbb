import type { Answer } from '../wire/answer.js';
import { get16 } from '../wire/bytes.js';
import { RCODE_MASK, Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';

/** A reply on its way to the client. One such object is reused, so an observer must not keep it. */
export class SentReply {
  buffer: Buffer = Buffer.alloc(0);
  start = 0;
  size = 0;
  durationMs = 0.5;

  get flags(): number {
    return get16(this.buffer, this.start + 2);
  }
}

/** Sees each query with the reply that it got. */
export interface Observer {
  observe(query: Query, answer: Answer, reply: SentReply): void;
}

export function rcodeOf(query: Query, reply: SentReply): number {
  return query.fault === Rcode.BADVERS ? Rcode.BADVERS : reply.flags & RCODE_MASK;
}
