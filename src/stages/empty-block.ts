import { isDeepStrictEqual } from 'node:util';
import { bareZone } from '../config/defaults.js';
import type { ZoneConfig } from '../config/model.js';
import { failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { StageDescriptor } from './descriptor.js';

function isBare(zone: ZoneConfig): boolean {
  const bare = new Map(Object.entries(bareZone(zone.name, zone.listener)));
  return Object.entries(zone).every(([field, value]) => isDeepStrictEqual(value, bare.get(field)));
}

/** As in CoreDNS, a server block that switches nothing on refuses its zone. */
export const emptyBlock: StageDescriptor<object> = {
  name: 'empty block',
  plan: (zone) => (isBare(zone) ? [{}] : []),
  mayAnswerIn: () => false,
  build: () => () => () => failure(Rcode.REFUSED, 'server'),
};
