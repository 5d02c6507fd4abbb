import type { AdminRequest } from '../../app/admin.js';
import type { Trace } from '../../app/trace.js';
import { type Endpoint, formatEndpoint } from '../../base/address.js';
import { systemClock } from '../../base/clock.js';
import { askAgent } from '../../server/admin-client.js';
import { askOnce } from '../../upstream/ask-once.js';
import { decodeMessage } from '../../wire/decode.js';
import { encodeMessage } from '../../wire/encode.js';
import type { Message } from '../../wire/message.js';
import type { Name } from '../../wire/name.js';
import { CLASS_IN, RCODE_MASK, Rcode, rcodes, Type, types } from '../../wire/protocol.js';
import { describeAnswers } from '../../wire/record-text.js';
import type { Result } from './search.js';

/** One query of the walk. What happened inside the server is known only when it is the running agent. */
export interface Step extends Partial<Omit<Trace, 'reply' | 'durationMs'>> {
  readonly name: Name;
  readonly type: string;
  readonly result: Result;
  readonly answers: readonly string[];
  readonly durationMs: number;
}

export type Asker = (name: Name, type: number) => Promise<Step>;

/** As long as glibc waits. */
const TIMEOUT_MS = 5000;

function outcomeOf(message: Message, type: number): Pick<Step, 'result' | 'answers'> {
  const rcode = message.flags & RCODE_MASK;
  const answered = message.answers.some((record) => record.type === type || type === Type.ANY);
  const result = rcode === Rcode.NOERROR ? (answered ? 'ANSWER' : 'NODATA') : rcodes.name(rcode);
  return { result, answers: describeAnswers(Buffer.from(encodeMessage(message), 'latin1')) };
}

export function throughAgent(stateDir: string, listener: string): Asker {
  return async (name, type) => {
    const request: AdminRequest = { command: 'trace', name, type, server: listener };
    const { reply, ...inside } = await askAgent<Trace>({ stateDir, timeoutMs: 35_000 }, request);
    return { name, type: types.name(type), ...outcomeOf(decodeMessage(atob(reply)), type), ...inside };
  };
}

/** Like a stub resolver, it goes on to the next nameserver when one is silent or fails. */
export function overNetwork(servers: readonly Endpoint[]): Asker {
  return async (name, type) => {
    const startedAt = systemClock.now();
    const question = { name: name.toLowerCase(), type, class: CLASS_IN };
    let last: Pick<Step, 'result' | 'answers' | 'listener' | 'error'> = { result: 'TIMEOUT', answers: [] };
    for (const server of servers) {
      const reply = await askOnce({ server, question, protocol: 'udp', timeoutMs: TIMEOUT_MS }, systemClock);
      const outcome =
        reply instanceof Error ? { result: 'TIMEOUT', answers: [], error: reply.message } : outcomeOf(reply, type);
      last = { ...outcome, listener: formatEndpoint(server) };
      if (['ANSWER', 'NODATA', 'NXDOMAIN'].includes(last.result)) break;
    }
    return { name, type: types.name(type), ...last, durationMs: systemClock.now() - startedAt };
  };
}
