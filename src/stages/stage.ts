import type { MaybeAsync } from '../base/maybe-async.js';
import { type Answer, failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';

/** A resolver returns an answer, since only listeners write to clients. It stays synchronous whenever it can. */
export type Resolver = (query: Query) => MaybeAsync<Answer>;
export type Stage = (next: Resolver) => Resolver;

/** A stage that has nothing to do adds nothing to a query's path. */
export const passOn: Stage = (next) => next;

/** A query ends here if it gets past a zone's last stage. */
export const nobodyAnswers: Resolver = () =>
  failure(Rcode.SERVFAIL, 'server', 'no stage of this zone answers the name');
