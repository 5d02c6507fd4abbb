import type { Duplex } from 'node:stream';
import type { PoolOptions } from './tcp-pool.js';

/** A server may always have this many connections, so that others can never cut it off. */
const GUARANTEED = 2;

/**
 * One bound on the connections to all upstreams. A server may open another while it holds fewer than remain free. So
 * servers that want many end up with equal shares, and one more share stays free for the rest.
 */
export class ConnectionBudget {
  private total = 0;

  constructor(private readonly limit: number) {}

  /** Returns the options that keep one server's pool within the bound. */
  share(connect: () => Duplex): Pick<PoolOptions, 'connect' | 'mayOpen'> {
    let counted = 0;
    const count = (change: number): void => {
      counted += change;
      this.total += change;
    };
    return {
      connect: () => {
        const socket = connect();
        count(1);
        return socket.once('close', () => count(-1));
      },
      // The pool's own count is used, because a connection that it has just closed reports that a turn later.
      mayOpen: (held) => held < GUARANTEED || held < this.limit - (this.total - counted + held),
    };
  }
}
