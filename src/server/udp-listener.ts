export interface UdpListener {
  readonly pending: number;
  /** Sends one byte to its own address, which the kernel's rules take as the renewal of a lease. */
  sendToSelf(): boolean;
  /** Leaves new queries to another socket on this port, if there is one, while replies still go out. */
  stopReceiving(): void;
  close(): void;
}

/** A datagram of this size renews a lease, and is no faulty query. */
export const LEASE_BYTES = 1;
