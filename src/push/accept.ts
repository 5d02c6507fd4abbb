import type { Socket } from 'node:net';
import { type Bytes, read16 } from '../wire/bytes.js';
import { frame } from '../wire/framing.js';
import type { Name } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import { decodeSubscribe, encodeVerdict } from '../wire/push.js';
import type { Client } from '../wire/query.js';
import type { DenialPolicy, Publisher } from './publisher.js';

/** One domain that a listener's agents may subscribe to. */
export interface PublishedDomain {
  readonly publisher: Publisher;
  readonly policy: DenialPolicy;
}

/** Accepts subscriptions. `findDomain` must answer for the plan that is serving at the moment of the call. */
export function subscriptionHandler(
  findDomain: (domain: Name) => PublishedDomain | undefined,
): (message: Bytes, socket: Socket, client: Client) => boolean {
  return (message, socket, client) => {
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
        return socket.writableLength;
      },
      write: (bytes: Buffer) => socket.write(bytes),
      close: () => socket.destroy(),
      onClose: (action: () => void) => socket.once('close', action),
    };
    published.publisher.add(channel, () => {
      const present = findDomain(domain);
      return present?.publisher === published.publisher ? present.policy : { deniable: false, ttl: 0 };
    });
    return true;
  };
}
