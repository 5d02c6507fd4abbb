import type { Endpoint } from '../../base/address.js';
import type { Clock } from '../../base/clock.js';
import { askOnce } from '../../transport/ask-once.js';
import { type Name, under } from '../../wire/name.js';
import { CLASS_IN, Type } from '../../wire/protocol.js';
import { SELF_TEST_LABEL } from '../table/rules/to-fallback.js';

/** Asks the listener's fallback that `index` names, by the kernel's path. Tells whether any reply came. */
export type AskFallback = (listener: Endpoint, index: string, timeoutMs: number) => Promise<boolean>;

export function fallbackAsker(clusterDomain: Name, clock: Clock): AskFallback {
  return async (server, index, timeoutMs) => {
    const question = { name: under(clusterDomain, `${SELF_TEST_LABEL}.${index}`), type: Type.A, class: CLASS_IN };
    const isAnswered = async (): Promise<boolean> =>
      !((await askOnce({ server, question, protocol: 'udp', timeoutMs }, clock)) instanceof Error);
    // Any reply proves the path, and one lost datagram proves nothing.
    return (await isAnswered()) || isAnswered();
  };
}
