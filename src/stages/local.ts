import { type Answer, makeAnswer } from '../wire/answer.js';
import { bytes32 } from '../wire/bytes.js';
import type { ResourceRecord } from '../wire/message.js';
import { longestZone, type Name, nameToBytes } from '../wire/name.js';
import { Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { addressRecord, nameRecord, record } from '../wire/records.js';
import type { StageDescriptor } from './descriptor.js';

const TTL = 604_800;
const LOCALHOST = 'localhost.';
const ZONES = [LOCALHOST, '0.in-addr.arpa.', '127.in-addr.arpa.', '255.in-addr.arpa.'];
const SOA_DATA = nameToBytes(LOCALHOST) + nameToBytes('root.localhost.') + [1, 0, 0, 0, TTL].map(bytes32).join('');

const soaOf = (zone: Name): ResourceRecord => record(zone, Type.SOA, TTL, SOA_DATA);
const loopbackOf = (owner: Name): ResourceRecord[] => ['127.0.0.1', '::1'].map((ip) => addressRecord(owner, TTL, ip));

function recordsOf({ name, spelledName }: Query, zone: Name): ResourceRecord[] {
  if (name === '1.0.0.127.in-addr.arpa.') return [nameRecord(spelledName, Type.PTR, TTL, LOCALHOST)];
  if (name !== zone) return [];
  const apex = [soaOf(spelledName), nameRecord(spelledName, Type.NS, TTL, LOCALHOST)];
  return name === LOCALHOST ? [...apex, ...loopbackOf(spelledName)] : apex;
}

function respond(query: Query, zone: Name, records: readonly ResourceRecord[]): Answer {
  const answers = records.filter(({ type }) => type === query.type);
  const authority = answers.length > 0 ? [] : [soaOf(zone)];
  const rcode = records.length > 0 ? Rcode.NOERROR : Rcode.NXDOMAIN;
  return makeAnswer(query.spelledQuestion, rcode, { answers, authority }, 'local');
}

/** Answers for `localhost`, for names that start with it, and for the reverse zones that no upstream should see. */
export const local: StageDescriptor<object> = {
  name: 'local',
  plan: (zone) => (zone.local ? [{}] : []),
  // `localhost.` may stand before any name, as when a client walks its search list.
  mayAnswerIn: () => true,
  build(_, { tx }) {
    const prefixed = tx.metrics.counter('coredns_local_localhost_requests_total', 'Queries for localhost.DOMAIN.');
    return (next) => (query) => {
      const { name, spelledName } = query;
      if (name !== LOCALHOST && name.startsWith(LOCALHOST)) {
        prefixed.value++;
        return respond(query, spelledName, loopbackOf(spelledName));
      }
      const zone = longestZone(name, ZONES);
      return zone ? respond(query, spelledName.slice(-zone.length), recordsOf(query, zone)) : next(query);
    };
  },
};
