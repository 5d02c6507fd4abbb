import type { LogFields } from '../base/log.js';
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

/** The keys by which a JSON line of the log names the pod that has asked. */
export const podFields = ({ pod }: Query): LogFields => ({ namespace: pod?.namespace, pod: pod?.name });

/** A line in CoreDNS's form names the pod at its end, so that all the rest stays in its place. */
export const podSuffix = ({ pod }: Query): string => (pod ? ` pod=${pod.namespace}/${pod.name}` : '');

export function rcodeOf(query: Query, reply: SentReply): number {
  return query.fault === Rcode.BADVERS ? Rcode.BADVERS : reply.flags & RCODE_MASK;
}
