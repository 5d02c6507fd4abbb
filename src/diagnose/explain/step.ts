import type { AdminRequest } from '../../admin/commands.js';
import { TRACE_TIMEOUT_MS } from '../../admin/session.js';
import type { Trace, TraceRequest } from '../../admin/trace.js';
import { type Endpoint, formatEndpoint } from '../../base/address.js';
import { systemClock } from '../../base/clock.js';
import { askOnce } from '../../transport/ask-once.js';
import { read16 } from '../../wire/bytes.js';
import { decodeMessage, findOption } from '../../wire/decode.js';
import { encodeMessage } from '../../wire/encode.js';
import type { Message } from '../../wire/message.js';
import type { Name } from '../../wire/name.js';
import { CLASS_IN, Option, RCODE_MASK, Rcode, rcodes, Type, types } from '../../wire/protocol.js';
import { describeAnswers } from '../../wire/record-text.js';
import type { Result } from './search.js';

/** A Step is one query of a search. What happened inside the server is known only if that is the running agent. */
export interface Step extends Partial<Omit<Trace, 'reply' | 'durationMs'>> {
  readonly name: Name;
  readonly type: string;
  readonly result: Result;
  readonly answers: readonly string[];
  readonly durationMs: number;
}

/** An Asker looks up one name, and gives a step for each type. Only the agent can be asked to leave out its cache. */
export type Asker = (name: Name, types: readonly number[], uncached?: boolean) => Promise<readonly Step[]>;

/** After any other result, a stub resolver goes on to its next nameserver. */
export const endsTheAsking = (result: Result): boolean => ['ANSWER', 'NODATA', 'NXDOMAIN'].includes(result);

function forEachType(ask: (name: Name, type: number, uncached?: boolean) => Promise<Step>): Asker {
  return (name, asked, uncached) => Promise.all(asked.map((type) => ask(name, type, uncached)));
}

/** glibc waits this long for a reply. */
const TIMEOUT_MS = 5000;

export function resultOf(message: Message | undefined, type: number): Result {
  if (!message) return 'TIMEOUT';
  const rcode = message.flags & RCODE_MASK;
  const answered = message.answers.some((record) => record.type === type || type === Type.ANY);
  return rcode === Rcode.NOERROR ? (answered ? 'ANSWER' : 'NODATA') : rcodes.name(rcode);
}

function outcomeOf(message: Message, type: number): Pick<Step, 'result' | 'answers' | 'extendedError'> {
  const option = findOption(message.opt, Option.EXTENDED_ERROR);
  const answers = describeAnswers(Buffer.from(encodeMessage(message), 'latin1'));
  return { result: resultOf(message, type), answers, extendedError: option ? read16(option, 0) : undefined };
}

/** Whose lookup this is: a live pod's, or that of any pod in a namespace. */
export type Who = Pick<TraceRequest, 'client' | 'namespace'>;

export function throughAgent(
  ask: (request: AdminRequest, timeoutMs: number) => Promise<Trace>,
  server: string,
  who: Who,
): Asker {
  return forEachType(async (name, type, uncached) => {
    const { reply, ...inside } = await ask(
      { command: 'trace', name, type, server, ...who, uncached },
      TRACE_TIMEOUT_MS,
    );
    return { name, type: types.name(type), ...outcomeOf(decodeMessage(atob(reply)), type), ...inside };
  });
}

/** Asks as a stub resolver does, going on to the next nameserver when one is silent or fails. */
export function overNetwork(servers: readonly Endpoint[]): Asker {
  return forEachType(async (name, type) => {
    const startedAt = systemClock.now();
    const question = { name, type, class: CLASS_IN };
    let last: Pick<Step, 'result' | 'answers' | 'listener' | 'error'> = { result: 'TIMEOUT', answers: [] };
    for (const server of servers) {
      const reply = await askOnce({ server, question, protocol: 'udp', timeoutMs: TIMEOUT_MS }, systemClock);
      const outcome =
        reply instanceof Error ? { result: 'TIMEOUT', answers: [], error: reply.message } : outcomeOf(reply, type);
      last = { ...outcome, listener: formatEndpoint(server) };
      if (endsTheAsking(last.result)) break;
    }
    return { name, type: types.name(type), ...last, durationMs: systemClock.now() - startedAt };
  });
}
