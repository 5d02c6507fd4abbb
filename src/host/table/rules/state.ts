import type { Family } from '../../../base/address.js';

// The rules remember things between packets in counters, and in sets whose elements expire.

export const TABLE_NAME = 'neardns';
export const TABLE = `inet ${TABLE_NAME}`;

/** A frozen agent must lose the lease within a second, and a throttled one must be able to miss two renewals. */
export const LEASE_MS = 850;
/** A client skips a silent server for just longer than the 5 s after which glibc and Go try again. */
export const SILENT_MS = 5050;
/** A client counts as recent, and its unanswered round as evidence, for this long. */
export const RECENT_MS = 60_000;
const SET_SIZE = 65_535;

export const COUNTERS = ['limited', 'diverted', 'blocked', 'rescued', 'overflow'] as const;
export type Counter = (typeof COUNTERS)[number];

export const ipOf = (family: Family): string => (family === 4 ? 'ip' : 'ip6');

export type SetName = 'lease' | 'held' | 'rate' | 'clients' | 'grace' | 'missed' | 'silent' | 'asked';

export function declareSets(family: Family): string[] {
  // For a set of one field that is declared with `type`, nft 1.1.3 writes a description that crashes older programs,
  // such as the nft inside kube-proxy. A `typeof` declaration and a set of several fields are safe.
  const ip = ipOf(family);
  const field = `ipv${family}_addr`;
  const path = `type ${field} . inet_proto . ${field}`;
  const sets: Record<SetName, [type: string, timeoutMs: number]> = {
    // This set holds the listeners whose agent is answering.
    lease: [`type ${field} . inet_service`, LEASE_MS],
    // This set holds TCP connections, as the client's address and port, and the server that got the SYN.
    held: [`type ${field} . inet_service . ${field}`, 60_000],
    // This set holds each client's rate limit.
    rate: [`typeof ${ip} saddr`, 10_000],
    // This set holds the pods that have asked lately.
    clients: [`typeof ${ip} saddr`, RECENT_MS],
    // These three hold paths: a client, a protocol and a server. A round of queries lasts while its path has grace. The
    // path is missed until the server is heard from, and it is skipped if it is silent when the grace ends.
    grace: [path, 150],
    missed: [path, RECENT_MS],
    silent: [path, SILENT_MS],
    // This set holds unanswered UDP queries, as a client, its port, a DNS ID and a server. A C library's retry has the same.
    asked: [`typeof ${ip} saddr . th sport . @th,64,16 . ${ip} daddr`, 10_000],
  };
  return Object.entries(sets).map(
    ([name, [type, timeoutMs]]) =>
      `set ${name}${family} { ${type}; flags dynamic,timeout; size ${SET_SIZE}; timeout ${timeoutMs}ms; }`,
  );
}
