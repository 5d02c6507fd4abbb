import type { Cancel } from '../base/clock.js';
import type { Message } from '../wire/message.js';
import type { Request } from '../wire/request.js';

export type Outcome = Message | Error;

/** A way to ask one server. It has no timeout: the caller cancels. */
export interface Transport {
  /**
   * Calls `done` at most once, and never before it returns.
   * @param again The same request went unanswered, so whatever carried it is suspect.
   */
  send(request: Request, done: (outcome: Outcome) => void, again?: boolean): Cancel;
  close(): void;
}

/** The reply does not fit in a datagram, or arrived cut off. */
export const NEEDS_TCP = new Error('the reply is truncated');
