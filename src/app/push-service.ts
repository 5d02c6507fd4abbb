import type { Publisher, Terms } from '../cluster/push/publisher.js';
import type { ZoneConfig } from '../config/model.js';
import type { StatefulHandler } from '../server/tcp-client.js';
import { mayRewriteWithin } from '../stages/rewrite.js';
import { read16 } from '../wire/bytes.js';
import { frame } from '../wire/framing.js';
import { isWithin, isWithinAny, type Name, overlaps } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import { decodeSubscribe, encodeVerdict } from '../wire/push.js';

/** One domain that a listener's subscribers may follow. */
export interface Offer {
  readonly publisher: Publisher;
  terms(): Terms;
}

/**
 * Whether only the cluster's records can answer a name in the domain, so that an agent may deny the rest itself. The
 * entries of a hosts file, which change without a reload, must be checked as well.
 */
export function isDeniable(domain: Name, zone: ZoneConfig, siblings: readonly ZoneConfig[]): boolean {
  const touches = (zones: readonly Name[] = []): boolean => zones.some((other) => overlaps(other, domain));
  const isBelow = (name: Name): boolean => name !== domain && isWithin(name, domain);
  const hostsInterfere = touches(zone.hosts?.zones) && !isWithinAny(domain, zone.hosts?.fallthrough ?? []);
  return !(
    siblings.some(({ name }) => isBelow(name)) ||
    zone.kubernetes?.zones.some(isBelow) ||
    touches(zone.kubernetes?.fallthrough) ||
    touches(zone.autopath?.zones) ||
    zone.templates.some(({ zones }) => touches(zones)) ||
    zone.rewrites.some((rule) => mayRewriteWithin(rule, domain)) ||
    hostsInterfere
  );
}

/** Accepts subscriptions. `offerFor` answers for the configuration that is serving at that moment. */
export function subscriptionHandler(offerFor: (domain: Name) => Offer | undefined): StatefulHandler {
  return (message, socket, client) => {
    const id = read16(message, 0);
    const domain = decodeSubscribe(message);
    const offer = domain === undefined ? undefined : offerFor(domain);
    if (domain === undefined || !offer?.publisher.hasRoomFor(client.address)) {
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
    offer.publisher.add(channel, () => {
      const present = offerFor(domain);
      return present?.publisher === offer.publisher ? present.terms() : { deniable: false, ttl: 0 };
    });
    return true;
  };
}
