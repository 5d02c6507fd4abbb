import type { MaybeAsync } from '../base/maybe-async.js';
import type { Answer } from '../wire/answer.js';
import type { Query } from '../wire/query.js';

/** Returns an answer; only listeners write to clients. It stays synchronous whenever it can. */
export type Resolver = (query: Query) => MaybeAsync<Answer>;
export type Stage = (next: Resolver) => Resolver;
