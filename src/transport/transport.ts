import type { Cancel } from '../base/clock.js';
import type { Message } from '../wire/message.js';
import type { Request } from '../wire/request.js';

/** A message with TC set lacks some of its answer: the server cut it short, or the rest could not be read. */
export type Outcome = Message | Error;

/** One client's query has one budget for each upstream, however often and in whichever forms it is asked there. */
export interface SendBudget {
  /** A transport counts here each time that it sends the query again of its own accord. */
  spent: number;
}

/** A way to ask one server. It has no timeout: the caller cancels. */
export interface Transport {
  /** No connection to the server can be made at present. */
  readonly isUnreachable?: boolean;
  /**
   * Calls `done` at most once, and never before it returns.
   * @param again The same request went unanswered, so whatever carried it is suspect.
   */
  send(request: Request, done: (outcome: Outcome) => void, again?: boolean, budget?: SendBudget): Cancel;
  /** Queries in flight still get their replies. */
  close(): void;
}

export interface Transports {
  readonly udp: Transport;
  readonly tcp: Transport;
}

/** A connection ended, or could not be opened, with the query unanswered. */
export class ConnectionLost extends Error {}
