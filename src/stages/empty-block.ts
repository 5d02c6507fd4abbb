import { dataDigest } from '../base/digest.js';
import { bareZone } from '../config/defaults.js';
import { failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { StageDescriptor } from './descriptor.js';

/** As in CoreDNS, a server block that switches nothing on refuses its zone. */
export const emptyBlock: StageDescriptor<object> = {
  name: 'empty block',
  plan: (zone) =>
    zone.forwards.length === 0 && dataDigest(zone) === dataDigest(bareZone(zone.name, zone.listener)) ? [{}] : [],
  mayAnswerIn: () => false,
  build: () => () => () => failure(Rcode.REFUSED, 'server'),
};
