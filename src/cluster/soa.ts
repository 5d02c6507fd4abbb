import { type Bytes, bytes32 } from '../wire/bytes.js';
import type { ResourceRecord } from '../wire/message.js';
import { type Name, nameToBytes, under } from '../wire/name.js';
import { Type } from '../wire/protocol.js';
import { record } from '../wire/records.js';

const REFRESH_RETRY_EXPIRE: Bytes = bytes32(7200) + bytes32(1800) + bytes32(86400);
const MAX_RECORD_TTL = 300;

export function nameserverOf(zone: Name): Name {
  return under(zone, 'ns.dns');
}

export function soaRecord(
  zone: Name,
  names: { server: Name; mailbox: Name },
  ttl: number,
  serial: number,
): ResourceRecord {
  const times = bytes32(serial) + REFRESH_RETRY_EXPIRE + bytes32(ttl);
  return record(
    zone,
    Type.SOA,
    Math.min(ttl, MAX_RECORD_TTL),
    nameToBytes(names.server) + nameToBytes(names.mailbox) + times,
  );
}

export function clusterSoa(zone: Name, ttl: number, serial: number): ResourceRecord {
  return soaRecord(zone, { server: nameserverOf(zone), mailbox: under(zone, 'hostmaster') }, ttl, serial);
}
