import { descriptorLimit } from '../base/limits.js';
import { socketLimit } from '../transport/socket-budget.js';

/** A resolver serves a few connections from every node. */
const MAX_TCP_CLIENTS = { agent: 2000, resolver: 10_000 };
const MAX_SUBSCRIBERS = { agent: 0, resolver: 5000 };
/** These descriptors are for listeners, HTTP and admin connections, files, child processes and Node itself. */
const RESERVED_DESCRIPTORS = 200;
const MIN_CLIENT_DESCRIPTORS = 24;

export interface ClientLimits {
  readonly connections: number;
  readonly subscribers: number;
  /** The message tells the operator that the limit on descriptors has lowered the two bounds. */
  readonly shortage: string | undefined;
}

/** Clients get the descriptors that upstreams can never take: those have their UDP sockets, and half as many connections. */
export function clientLimits(
  role: keyof typeof MAX_TCP_CLIENTS,
  descriptors = descriptorLimit(),
  upstreamSockets = socketLimit(),
): ClientLimits {
  const spare = Math.max(descriptors - 1.5 * upstreamSockets - RESERVED_DESCRIPTORS, MIN_CLIENT_DESCRIPTORS);
  const share = Math.min(spare / (MAX_TCP_CLIENTS[role] + MAX_SUBSCRIBERS[role]), 1);
  const [connections, subscribers] = [MAX_TCP_CLIENTS[role], MAX_SUBSCRIBERS[role]].map((most) =>
    Math.floor(most * share),
  );
  const room = `${connections} TCP clients${subscribers > 0 ? ` and ${subscribers} subscribers` : ''}`;
  const shortage = `the limit of ${descriptors} open files leaves room for only ${room}. Fix: raise it to 32768`;
  return { connections, subscribers, shortage: share < 1 ? shortage : undefined };
}
