import { LRUCache } from 'lru-cache';
import type { Endpoint } from '../base/address.js';

export interface UdpListener {
  readonly pending: number;
  /** Sends one byte to its own address, which the kernel's rules take as the renewal of a lease. False if that fails. */
  sendToSelf(): boolean;
  /** Sends one byte there, and tells whether a firewall on this machine dropped it. */
  isRefused(destination: Endpoint): Promise<boolean>;
  /** Leaves new queries to another socket on this port, if there is one, while replies still go out. */
  stopReceiving(): void;
  close(): void;
}

/** A watcher is told what a listener's socket learns from the kernel's rules. */
export interface UdpWatcher {
  /** The byte that renews the lease has come back. The rules drop it unless they have news for the agent. */
  onCall(): void;
  /** A firewall on this machine has dropped a reply. */
  onRefused(listener: Endpoint, client: string): void;
}

/** A datagram of this size renews a lease, and is no faulty query. */
export const LEASE_BYTES = 1;

const MAX_SPARES = 256;
const SPARE_IDLE_MS = 10_000;

/**
 * A reply counts against its socket's buffer until it has left the machine, so a pod that receives slowly can fill
 * that buffer. While it is full, each client's replies leave through a spare socket with a buffer of its own.
 */
export function spareSockets<Socket extends object | number>(
  close: (socket: Socket) => void,
): LRUCache<string, Socket> {
  return new LRUCache({
    max: MAX_SPARES,
    ttl: SPARE_IDLE_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: close,
  });
}
