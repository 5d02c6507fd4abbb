import type { MetricValue } from '../telemetry/metrics.js';
import { SentReply } from '../telemetry/observer.js';
import { type Runtime, reportPanic } from '../telemetry/runtime.js';
import { Answer, failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { Client, Query } from '../wire/query.js';
import { renderReply } from '../wire/render.js';
import type { Route, Router } from './router.js';

/** Where a listener has its replies written. */
export interface Outlet {
  /** The buffer has RENDER_ROOM_BYTES free from `position` on. */
  readonly buffer: Buffer;
  readonly position: number;
  /** This many replies are still to come. */
  pending: number;
  /** Takes the reply that was just written. */
  commit(client: Client, size: number): void;
}

/** Takes a query to its zone and its answer back to the listener. There is one path, for every transport. */
export class Responder {
  private readonly reply = new SentReply();

  constructor(
    /** A reload replaces the router. A query in flight finishes with the route that it began with. */
    public router: Router,
    readonly runtime: Runtime,
  ) {}

  droppedCounter(reason: 'malformed' | 'port_zero' | 'backlog' | 'send_failed'): MetricValue {
    return this.runtime.metrics.counter('neardns_dropped_packets_total', 'Messages that got, or could get, no reply.', {
      reason,
    });
  }

  /** Serving a query never throws. */
  serve(query: Query, outlet: Outlet): void {
    query.pod = this.router.hooks?.podOf(query);
    const route = this.router.route(query);
    let result: Answer | Promise<Answer>;
    try {
      result = route.resolve(query);
    } catch (error) {
      result = this.recover(error);
    }
    if (result instanceof Answer) this.finish(query, route, result, outlet);
    else this.finishLater(query, route, result, outlet);
  }

  private finishLater(query: Query, route: Route, result: Promise<Answer>, outlet: Outlet): void {
    query.retain();
    outlet.pending++;
    const finish = (answer: Answer): void => {
      outlet.pending--;
      this.finish(query, route, answer, outlet);
    };
    result.then(finish, (error) => finish(this.recover(error)));
  }

  private finish(query: Query, route: Route, answer: Answer, outlet: Outlet): void {
    if (answer.source === 'silence') return;
    try {
      const { reply } = this;
      reply.buffer = outlet.buffer;
      reply.start = outlet.position;
      reply.size = renderReply(query, answer, route.style, reply.buffer, reply.start);
      reply.durationMs = this.runtime.clock.now() - query.receivedAt;
      const { observers } = route;
      for (let index = 0; index < observers.length; index++) observers[index].observe(query, answer, reply);
      outlet.commit(query.client, reply.size);
    } catch (error) {
      reportPanic(this.runtime, error);
    }
  }

  private recover(error: unknown): Answer {
    reportPanic(this.runtime, error);
    return failure(Rcode.SERVFAIL, 'server', 'internal error');
  }
}
