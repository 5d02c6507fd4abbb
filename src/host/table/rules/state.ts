import type { Family } from '../../../base/address.js';

// The rules remember things between packets in counters, and in sets whose elements expire.

/** A frozen agent must lose the lease within a second, and a throttled one must be able to miss two renewals. */
export const LEASE_MS = 850;
/**
 * Clients wait up to two grace periods before a silent server is skipped. They wait three if that server is both behind
 * the Service and next in the list. Three must stay under 500 ms.
 */
const GRACE_MS = 150;
/** Each new attempt to reach the agent costs a blocked client one lookup, so attempts are rare. */
export const BLOCKED_MS = 300_000;
/** A connection that its client has closed is remembered only for its last packets, or short ones would fill the set. */
export const CLOSED_MS = 3000;
const SET_SIZE = 65_535;

export const COUNTERS = ['limited', 'diverted', 'blocked', 'reached', 'overflow'] as const;
export type Counter = (typeof COUNTERS)[number];

export const ipOf = (family: Family): string => (family === 4 ? 'ip' : 'ip6');

export function declareSets(family: Family): string[] {
  // For a set of one field that is declared with `type`, nft 1.1.3 writes a description that crashes older programs,
  // such as the nft inside kube-proxy. A `typeof` declaration and a set of several fields are safe.
  const address = `typeof ${ipOf(family)} saddr`;
  const field = `ipv${family}_addr`;
  const sets = [
    // This set holds the listeners whose agent is answering.
    ['lease', `type ${field} . inet_service`, `${LEASE_MS}ms`],
    // This set holds TCP connections, as the client's address and port, and the server that got the SYN.
    ['held', `type ${field} . inet_service . ${field}`, '60s'],
    // This set holds each client's rate limit.
    ['rate', address, '10s'],
    // A client is waiting from when its packet is sent to the agent until one arrives there. If it is still waiting
    // after its grace, a firewall or a route blocks it.
    ['client_waiting', address, `${BLOCKED_MS}ms`],
    ['client_grace', address, `${GRACE_MS}ms`],
    // A reply is waiting in the same way, from when the agent sends it until one to that client leaves the firewalls.
    ['reply_waiting', address, `${BLOCKED_MS}ms`],
    ['reply_grace', address, `${GRACE_MS}ms`],
    // A fallback is waiting from when it is sent a query until it replies. After its grace it counts as silent.
    ['fallback_waiting', address, '1d'],
    ['fallback_grace', address, `${GRACE_MS}ms`],
    // This set holds the fallbacks that have replied lately. The self-test renews them while an agent runs.
    ['fallback_heard', address, '1m'],
  ];
  return sets.map(
    ([name, type, timeout]) =>
      `set ${name}${family} { ${type}; flags dynamic,timeout; size ${SET_SIZE}; timeout ${timeout}; }`,
  );
}
