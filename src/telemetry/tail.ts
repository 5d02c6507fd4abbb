import type { Clock } from '../base/clock.js';
import { type Answer, pluginOf } from '../wire/answer.js';
import { isWithin, type Name } from '../wire/name.js';
import { rcodes, types } from '../wire/protocol.js';
import type { Pod, Protocol, Query } from '../wire/query.js';
import { type Observer, rcodeOf, type SentReply } from './observer.js';

export interface TailFilter {
  readonly client?: string;
  /** The filter matches this name and those below it. */
  readonly name?: Name;
  readonly rcode?: number;
  /** These two keep out the queries of other pods. Those of a client that has no name pass. */
  readonly namespace?: string;
  readonly pod?: string;
}

export interface TailEvent {
  readonly time: number;
  readonly client: string;
  readonly pod?: Pod | undefined;
  readonly protocol: Protocol;
  readonly name: Name;
  readonly type: string;
  readonly rcode: string;
  readonly source: string;
  readonly stale: boolean;
  readonly via?: string | undefined;
  readonly error?: string | undefined;
  readonly durationMs: number;
  /** The reply is in base64. The reader decodes it, so the agent does not have to. */
  readonly reply: string;
}

interface TailReader {
  readonly filter: TailFilter;
  /** Returns false while the reader cannot keep up. The reader counts the events that it misses. */
  accepts(): boolean;
  send(event: TailEvent): void;
}

const isOtherPod = ({ namespace, name }: Pod, filter: TailFilter): boolean =>
  (filter.namespace ?? namespace) !== namespace || (filter.pod ?? name) !== name;

/** Streams queries to `neardns tail`. With no reader it costs one comparison. */
export class Tail implements Observer {
  private readers: readonly TailReader[] = [];

  constructor(private readonly clock: Clock) {}

  get size(): number {
    return this.readers.length;
  }

  /** Returns the function that detaches the reader. */
  attach(reader: TailReader): () => void {
    this.readers = [...this.readers, reader];
    return () => {
      this.readers = this.readers.filter((other) => other !== reader);
    };
  }

  observe(query: Query, answer: Answer, reply: SentReply): void {
    if (this.readers.length > 0) this.publish(query, answer, reply);
  }

  private publish(query: Query, answer: Answer, reply: SentReply): void {
    const rcode = rcodeOf(query, reply);
    for (const reader of this.readers) {
      const { filter } = reader;
      if (filter.rcode !== undefined && filter.rcode !== rcode) continue;
      if (filter.client !== undefined && filter.client !== query.client.address) continue;
      if (query.pod && isOtherPod(query.pod, filter)) continue;
      if ((filter.name !== undefined && !isWithin(query.name, filter.name)) || !reader.accepts()) continue;
      reader.send({
        time: this.clock.wallNow(),
        client: query.client.address,
        pod: query.pod,
        protocol: query.client.protocol,
        name: query.name,
        type: types.name(query.type),
        rcode: rcodes.name(rcode),
        source: pluginOf(answer.source),
        stale: answer.stale,
        via: answer.via,
        error: answer.error,
        durationMs: reply.durationMs,
        reply: reply.buffer.toString('base64', reply.start, reply.start + reply.size),
      });
    }
  }
}
