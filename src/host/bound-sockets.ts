import { readFileSync } from 'node:fs';
import { type Endpoint, ipFromBytes, unmapped } from '../base/address.js';
import type { Protocol } from '../wire/query.js';

export interface BoundSocket extends Endpoint {
  readonly inode: string;
}

/** /proc/net shows these states for a listening TCP socket and an unconnected UDP socket. */
const BOUND_STATE = { tcp: '0A', udp: '07' };

export function orNothing<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    // A file in /proc may be missing, because its process has ended or the kernel lacks IPv6.
    return [];
  }
}

export function boundSockets(protocol: Protocol): BoundSocket[] {
  const linesOf = (suffix: string): string[] =>
    readFileSync(`/proc/self/net/${protocol}${suffix}`, 'latin1').split('\n').slice(1);
  return [...linesOf(''), ...orNothing(() => linesOf('6'))].flatMap((line) => {
    const fields = line.trim().split(/\s+/);
    if (fields[3] !== BOUND_STATE[protocol]) return [];
    const [hex, port] = fields[1].split(':');
    const address = unmapped(ipFromBytes(Buffer.from(hex, 'hex').swap32()));
    return [{ address, port: Number.parseInt(port, 16), inode: fields[9] }];
  });
}

/** Some program takes datagrams on exactly this address and port. */
export function isServed({ address, port }: Endpoint): boolean {
  return boundSockets('udp').some((socket) => socket.address === address && socket.port === port);
}
