import { messageOf } from '../base/errors.js';
import { parseJson } from '../base/fields.js';
import type { AdminCall, AdminHandler } from './server.js';

/** A command may leave this many requests of a session unanswered. */
const MAX_OPEN_REQUESTS = 512;
const ALLOWED = ['ask', 'trace', 'questions', 'resolv-conf'];

/** The first reply has no ID, and says that the session has begun. */
export interface SessionReply {
  readonly id?: number;
  readonly value?: unknown;
  readonly fault?: string;
}

/** Answers each further line of a connection, in any order. Through the API server, a connection for each would be slow. */
export function serveSession(call: AdminCall, handle: AdminHandler): undefined {
  let open = 0;
  const send = (reply: SessionReply): void => call.send(reply);
  const answer = async (request: { command?: string }): Promise<unknown> => {
    if (!ALLOWED.includes(request.command ?? '')) throw new Error('a session does not take that request');
    if (open >= MAX_OPEN_REQUESTS) throw new Error(`${MAX_OPEN_REQUESTS} requests are unanswered already`);
    open++;
    return handle(request, call).finally(() => open--);
  };
  call.onLine((line) => {
    const { id, ...request } = Object(parseJson(line));
    answer(request).then(
      (value) => send({ id, value }),
      (error) => send({ id, fault: messageOf(error) }),
    );
  });
  send({});
}
