import type { Socket } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import { codeOf, type ErrorCode, messageOf, OperatorError } from '../base/errors.js';
import { LineReader } from '../base/text.js';
import type { AdminRequest } from './commands.js';
import type { SessionReply } from './serve-session.js';
import { Session } from './session.js';
import { connectTo, findSockets, isPrivate, spareDirectory } from './socket.js';
import type { Status } from './status.js';
import { refuseOlder } from './version.js';

interface AdminTarget {
  readonly stateDir: string;
  /** With `ownOnly`, another container's agent is never asked. */
  readonly ownOnly?: boolean;
  /** The timeout applies to the first reply only. */
  readonly timeoutMs?: number;
}

export const FROZEN_AFTER_MS = 5000;

async function connectToAgent({ stateDir, ownOnly }: AdminTarget): Promise<Socket> {
  let fault: unknown;
  const remember = (error: unknown): undefined => {
    if (codeOf(error) !== 'ENOENT' && codeOf(error) !== 'ECONNREFUSED') fault = error;
  };
  for (const directory of [stateDir, ...[spareDirectory(stateDir)].filter(isPrivate)]) {
    try {
      for (const { path, own } of findSockets(directory)) {
        const socket = own || !ownOnly ? await connectTo(path).catch(remember) : undefined;
        if (socket) return socket;
      }
    } catch (error) {
      remember(error);
    }
  }
  if (fault)
    throw new OperatorError(
      `cannot reach the agent through ${stateDir}: ${messageOf(fault)}. Run this as the agent's user`,
      'unreachable',
    );
  throw new OperatorError(
    `no agent is running with the state directory ${stateDir}. To ask a cluster's agents, add --all-nodes or --node NAME; for an agent on this machine, give its --state-dir`,
    'not-running',
  );
}

/**
 * Sends one request, and yields each line that the agent sends back.
 * @param input A session's further requests are read from here.
 */
export async function* streamFromAgent<Reply>(
  target: AdminTarget,
  request: AdminRequest,
  input?: Readable,
): AsyncGenerator<Reply> {
  const socket = await connectToAgent(target);
  const timeoutMs = target.timeoutMs ?? FROZEN_AFTER_MS;
  const silence = `the agent did not answer: no reply in ${timeoutMs} ms; it may be frozen`;
  socket.setTimeout(timeoutMs, () => socket.destroy(new OperatorError(silence, 'frozen')));
  socket.setEncoding('utf8').write(`${JSON.stringify(request)}\n`);
  input?.pipe(socket);
  const reader = new LineReader();
  try {
    for await (const chunk of socket) {
      socket.setTimeout(0);
      for (const line of reader.push(chunk)) {
        const { result, error, code }: { result: Reply; error?: string; code?: ErrorCode } = JSON.parse(line);
        if (error !== undefined) throw new OperatorError(error, code);
        yield result;
      }
    }
  } catch (error) {
    throw error instanceof OperatorError ? error : new OperatorError(`the agent did not answer: ${messageOf(error)}`);
  } finally {
    socket.destroy();
  }
}

export async function askAgent<Reply>(target: AdminTarget, request: AdminRequest): Promise<Reply> {
  for await (const reply of streamFromAgent<Reply>(target, request)) return reply;
  throw new OperatorError('the agent closed the connection without an answer');
}

/** Every version's status names its version, so a command asks for this before anything that it must interpret. */
export async function askStatus(target: AdminTarget): Promise<Status> {
  const status = await askAgent<Status>(target, { command: 'status' });
  refuseOlder(status.version);
  return status;
}

export function openSession(target: AdminTarget): Promise<Session> {
  return Session.open(async ({ connect, receive }) => {
    const input = new PassThrough();
    connect({ write: (text) => input.write(text), close: () => input.end() });
    for await (const reply of streamFromAgent<SessionReply>(target, { command: 'session' }, input)) receive(reply);
  });
}
