import type { Socket } from 'node:net';
import type { KernelBuffer } from '../base/kernel-buffer.js';
import { KIB } from '../base/units.js';
import { type Bytes, read16 } from '../wire/bytes.js';
import { frame } from '../wire/framing.js';
import type { Name } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import { decodeSubscribe, encodeVerdict } from '../wire/push.js';
import type { Client } from '../wire/query.js';
import type { DenialPolicy, Publisher } from './publisher.js';

/** This much may be on its way to a subscriber that keeps up. */
const IN_FLIGHT_BYTES = 8 * KIB;

/** One domain that a listener's agents may subscribe to. */
export interface PublishedDomain {
  readonly publisher: Publisher;
  readonly policy: DenialPolicy;
}

/** Accepts subscriptions. `findDomain` must answer for the plan that is serving at the moment of the call. */
export function subscriptionHandler(
  findDomain: (domain: Name) => PublishedDomain | undefined,
): (message: Bytes, socket: Socket, client: Client, kernel: KernelBuffer) => boolean {
  return (message, socket, client, kernel) => {
    const id = read16(message, 0);
    const domain = decodeSubscribe(message);
    const published = domain === undefined ? undefined : findDomain(domain);
    if (domain === undefined || !published?.publisher.hasRoomFor(client.address)) {
      socket.write(frame(encodeVerdict(id, domain === undefined ? Rcode.DSOTYPENI : Rcode.REFUSED)), 'latin1');
      socket.destroySoon();
      return true;
    }
    socket.write(frame(encodeVerdict(id, Rcode.NOERROR)), 'latin1');
    const channel = {
      client: client.address,
      get backlog() {
        const held = kernel.measure();
        return socket.writableLength + (held > IN_FLIGHT_BYTES ? held : 0);
      },
      write(bytes: Buffer) {
        socket.write(bytes);
        kernel.onWrite(bytes.length);
      },
      close: () => kernel.destroy(),
      onClose: (action: () => void) => socket.once('close', action),
    };
    published.publisher.add(channel, () => {
      const present = findDomain(domain);
      return present?.publisher === published.publisher ? present.policy : { deniable: false, ttl: 0 };
    });
    return true;
  };
}
