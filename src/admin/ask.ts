import { LRUCache } from 'lru-cache';
import { parseServerEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { memoize } from '../base/memoize.js';
import { quote } from '../base/text.js';
import { DRILL_HOP_LIMIT } from '../host/table/rules/to-fallback.js';
import { askOnce, udpPoolTo } from '../transport/ask-once.js';
import type { UdpPool } from '../transport/udp-pool.js';
import { decodeMessage } from '../wire/decode.js';
import { encodeMessage } from '../wire/encode.js';
import type { Message } from '../wire/message.js';
import type { Name } from '../wire/name.js';
import { CLASS_IN } from '../wire/protocol.js';

/** One query over the network. An agent sends it for a command that runs elsewhere. */
export interface AskRequest {
  readonly server: string;
  /** With this index the server is a listener, and the kernel sends the query to that fallback of its. */
  readonly fallback?: number | undefined;
  readonly name: Name;
  readonly type: number;
  readonly dnssecOk?: boolean;
  readonly checkingDisabled?: boolean;
}

export interface AskResult {
  /** The reply is a DNS message in base64. Without one, there is an error. */
  readonly reply?: string;
  readonly error?: string;
  readonly durationMs: number;
}

export type Ask = (request: AskRequest) => Promise<AskResult>;

/** The timeout outlasts an agent's own, so that its SERVFAIL is seen. */
const TIMEOUT_MS = 4000;
/** A pool's ports close by themselves, so a pool that is dropped needs no closing. */
const MAX_POOLS = 32;

export const messageIn = ({ reply }: Pick<AskResult, 'reply'>): Message | undefined =>
  reply === undefined ? undefined : decodeMessage(atob(reply));

/** Returns the function that asks from this process. */
export function asker(clock: Clock): Ask {
  const pools = new LRUCache<string, UdpPool>({ max: MAX_POOLS });
  return async ({ server: written, fallback, name, type, dnssecOk, checkingDisabled }) => {
    const server = parseServerEndpoint(written);
    if (!server) throw new OperatorError(`${quote(written)} is not the address of a server`);
    const hopLimit = fallback === undefined ? undefined : DRILL_HOP_LIMIT + (fallback & 7);
    const pool = memoize<string, UdpPool>(() => udpPoolTo(server, clock, hopLimit), pools)(`${written} ${hopLimit}`);
    const question = { name, type, class: CLASS_IN };
    const how = { pool, bits: { dnssecOk, checkingDisabled }, staysOnUdp: hopLimit !== undefined };
    const startedAt = clock.now();
    const reply = await askOnce({ server, question, protocol: 'udp', timeoutMs: TIMEOUT_MS, ...how }, clock);
    const durationMs = clock.now() - startedAt;
    if (reply instanceof Error) return { error: reply.message.replace(/ from \S+/, ''), durationMs };
    return { reply: btoa(encodeMessage({ ...reply, additional: [] })), durationMs };
  };
}
