import type { MaybeAsync } from '../base/maybe-async.js';
import type { FollowedNames, TcpTimeouts } from '../config/model.js';
import { passOn, type Resolver, type Stage } from '../stages/stage.js';
import type { Observer } from '../telemetry/observer.js';
import { type Answer, failure } from '../wire/answer.js';
import { type Name, zoneBytes } from '../wire/name.js';
import { Class, Rcode } from '../wire/protocol.js';
import type { Pod, Query } from '../wire/query.js';
import { PLAIN_STYLE, type ReplyStyle } from '../wire/render.js';
import { ForwardedAliases } from './forwarded-alias.js';
import { nameSetMatcher } from './name-set.js';
import { ZoneIndex } from './zone-index.js';

/** One zone of one listener, ready to serve. */
export interface Route {
  readonly zone: Name | undefined;
  /** A route with this set takes only some names of its zone. */
  readonly only: FollowedNames | undefined;
  readonly isFollowed?: boolean | undefined;
  readonly resolve: Resolver;
  readonly style: ReplyStyle;
  readonly observers: readonly Observer[];
}

/** What the process does for each of a listener's queries, in this order. */
export interface QueryHooks extends Observer {
  /** This hook is told of a whole batch before any of it is served. */
  prefetch(queries: readonly Query[]): void;
  podOf(query: Query): Pod | undefined;
}

interface Entry {
  readonly suffix: Uint8Array;
  readonly accepts: ((query: Query) => boolean) | undefined;
  readonly route: Route;
  readonly chaos: Route | undefined;
}

/** Picks a listener's zone by longest suffix. */
export class Router {
  /** Blocks that share a listener share its connections, so the last one's setting of each timeout counts. */
  tcpTimeouts: TcpTimeouts = {};
  private readonly routes = new ZoneIndex<Entry>(
    (a, b) => b.suffix.length - a.suffix.length || Number(!a.accepts) - Number(!b.accepts),
  );
  /** This route takes faulty queries, and names in no zone. */
  private readonly rejecting: Route;
  private readonly names: Name[] = [];
  private readonly aliases = new ForwardedAliases({
    names: this.names,
    route: (query) => this.route(query),
    lookUp: (query) => this.resolve(query),
  });

  constructor(
    observersOfRejected: readonly Observer[],
    readonly hooks?: QueryHooks,
  ) {
    const resolve: Resolver = ({ fault }) => failure(fault === Rcode.NOERROR ? Rcode.REFUSED : fault, 'server');
    this.rejecting = { zone: undefined, only: undefined, resolve, style: PLAIN_STYLE, observers: observersOfRejected };
  }

  /** @param filter This stage must see a whole chain of aliases, so it stands in front of following them. */
  add(zone: Name, parts: Omit<Route, 'zone'>, answerChaos?: Resolver, filter: Stage = passOn): void {
    this.names.push(zone);
    const route = {
      zone,
      only: parts.only,
      isFollowed: parts.isFollowed,
      resolve: filter(this.aliases.around(parts.resolve)),
      style: parts.style,
      observers: parts.observers,
    };
    this.routes.add({
      suffix: zoneBytes(zone),
      accepts: parts.only && nameSetMatcher(parts.only),
      route,
      chaos: answerChaos && { ...route, resolve: answerChaos },
    });
  }

  route(query: Query): Route {
    if (query.fault !== Rcode.NOERROR) return this.routeFaulty(query);
    const routes = this.routes.candidatesFor(query);
    for (let index = 0; index < routes.length; index++) {
      const { suffix, accepts, route } = routes[index];
      if (query.isInZone(suffix) && (accepts === undefined || accepts(query))) return route;
    }
    return this.rejecting;
  }

  resolve(query: Query): MaybeAsync<Answer> {
    return this.route(query).resolve(query);
  }

  private routeFaulty(query: Query): Route {
    if (query.fault !== Rcode.REFUSED || query.class !== Class.CH) return this.rejecting;
    return this.routes.candidatesFor(query).find(({ suffix }) => query.isInZone(suffix))?.chaos ?? this.rejecting;
  }
}
