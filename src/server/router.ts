import type { MaybeAsync } from '../base/maybe-async.js';
import type { Resolver } from '../stages/stage.js';
import type { Observer } from '../telemetry/observer.js';
import { type Answer, failure } from '../wire/answer.js';
import { type Name, nameToBytes } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { PLAIN_STYLE, type ReplyStyle } from '../wire/render.js';

/** One zone of one listener, ready to serve. */
export interface Route {
  readonly zone: Name | undefined;
  readonly resolve: Resolver;
  readonly style: ReplyStyle;
  readonly observers: readonly Observer[];
}

/** Picks a listener's zone by longest suffix. */
export class Router {
  private readonly routes: { readonly suffix: Uint8Array; readonly route: Route }[] = [];
  /** For faulty queries and names in no zone. */
  private readonly rejecting: Route;

  /** @param cache Told of a whole batch before any of it is served. */
  constructor(
    observersOfRejected: readonly Observer[],
    readonly cache?: { prefetch(queries: readonly Query[]): void },
  ) {
    const resolve: Resolver = ({ fault }) => failure(fault === Rcode.NOERROR ? Rcode.REFUSED : fault, '');
    this.rejecting = { zone: undefined, resolve, style: PLAIN_STYLE, observers: observersOfRejected };
  }

  add(zone: Name, parts: Omit<Route, 'zone'>): void {
    const route = { zone, resolve: parts.resolve, style: parts.style, observers: parts.observers };
    this.routes.push({ suffix: Uint8Array.from(nameToBytes(zone), (byte) => byte.charCodeAt(0)), route });
    this.routes.sort((a, b) => b.suffix.length - a.suffix.length);
  }

  route(query: Query): Route {
    if (query.fault !== Rcode.NOERROR) return this.rejecting;
    const { routes } = this;
    for (let index = 0; index < routes.length; index++)
      if (query.isInZone(routes[index].suffix)) return routes[index].route;
    return this.rejecting;
  }

  resolve(query: Query): MaybeAsync<Answer> {
    return this.route(query).resolve(query);
  }
}
