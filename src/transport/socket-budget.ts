import type { Clock } from '../base/clock.js';
import { FairShare, type Slot } from '../base/fair-share.js';
import { descriptorLimit, readOrEmpty } from '../base/limits.js';
import type { MetricValue } from '../telemetry/metrics.js';
import type { DatagramSocket, OnReceive, OpenSocket } from './datagrams.js';

/** The other programs on the node draw their source ports from the same range. */
const SHARE_OF_PORTS = 0.1;
/** The other descriptors are for clients, connections to upstreams, and files. */
const SHARE_OF_DESCRIPTORS = 0.5;
const LINUX_DEFAULT_PORTS = 28_232;
/** Most replies come sooner. A socket that has been open this long gives way to a new one for the same server. */
const OVERDUE_MS = 500;
const EVICTED = new Error('its socket was needed for other queries');

/** Returns nothing at the bound. With `mayEvict`, another socket is first closed to make room, if that is fair. */
export type OpenWithinBudget = (onReceive: OnReceive, mayEvict: boolean) => DatagramSocket | undefined;

/** How many UDP sockets all queries to upstreams may hold together. */
export function socketLimit(read = readOrEmpty): number {
  const [, low, high] = /(\d+)\s+(\d+)/.exec(read('/proc/sys/net/ipv4/ip_local_port_range')) ?? [];
  const ports = low ? Number(high) - Number(low) + 1 : LINUX_DEFAULT_PORTS;
  return Math.max(Math.floor(Math.min(ports * SHARE_OF_PORTS, descriptorLimit(read) * SHARE_OF_DESCRIPTORS)), 1);
}

interface HeldSocket extends Slot {
  readonly openedAt: number;
}

/**
 * One bound on the sockets of all zones' queries, shared fairly between servers. A silent server's queries hold theirs
 * for seconds, so at the bound it is they that give way.
 */
export class SocketBudget {
  private readonly sockets: FairShare<HeldSocket>;

  constructor(private readonly maxSockets: number) {
    this.sockets = new FairShare(maxSockets);
  }

  /** Wraps the way to one server. A socket that gives way reports that as an error. */
  limit(open: OpenSocket, server: string, clock: Clock, overflow: MetricValue): OpenWithinBudget {
    const { sockets } = this;
    return (onReceive, mayEvict) => {
      const openedAt = clock.now();
      if (sockets.size >= this.maxSockets) {
        if (!mayEvict) return undefined;
        overflow.value++;
        if (!sockets.makeRoom(server) && !this.evictOverdue(server, openedAt)) return undefined;
      }
      const socket = open(onReceive);
      let isWanted = true;
      const evict = (): void => {
        socket.close();
        queueMicrotask(() => isWanted && onReceive(EVICTED));
      };
      const held = { client: server, openedAt, evict };
      sockets.take(held);
      return {
        send: (payload) => socket.send(payload),
        close() {
          isWanted = false;
          sockets.release(held);
          socket.close();
        },
      };
    };
  }

  /** Evicting keeps one zone's unanswered queries from shutting out another zone that uses the same server. */
  private evictOverdue(server: string, now: number): boolean {
    const oldest = this.sockets.oldestOf(server);
    if (!oldest || now - oldest.openedAt < OVERDUE_MS) return false;
    this.sockets.release(oldest);
    oldest.evict();
    return true;
  }
}
