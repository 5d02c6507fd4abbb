export interface UdpListener {
  /** Replies that are still to come. */
  readonly pending: number;
  /** Sends one byte to its own address, which the kernel's rules take as the renewal of a lease. */
  sendToSelf(): boolean;
  /** Leaves new queries to another socket on this port, if there is one, while replies still go out. */
  stopReceiving(): void;
  close(): void;
}

/** The byte that renews a lease is no fault. */
export const LEASE_BYTES = 1;
