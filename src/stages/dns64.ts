import { ipToBytes } from '../base/address.js';
import type { Dns64Config } from '../config/model.js';
import { type Answer, mapAnswer, remakeAnswer } from '../wire/answer.js';
import type { Bytes } from '../wire/bytes.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { joinStamps } from '../wire/stamps.js';
import type { StageDescriptor } from './descriptor.js';

/** RFC 6147 section 5.1.7 allows this long when no SOA record says how long the name lacks AAAA records. */
const TTL_WITHOUT_SOA = 600;

/** The IPv4 address follows the prefix, but skips the ninth byte (RFC 6052 section 2.2). */
function embed(prefix: Bytes, ipv4: Bytes): Bytes {
  const joined = prefix + ipv4;
  return (prefix.length > 8 ? joined : `${joined.slice(0, 8)}\0${joined.slice(8)}`).padEnd(16, '\0');
}

function synthesize(query: Query, prefix: Bytes, original: Answer, ipv4: Answer): Answer {
  const maxTtl = original.decode().authority.find(({ type }) => type === Type.SOA)?.ttl ?? TTL_WITHOUT_SOA;
  const message = ipv4.decode();
  const answers = message.answers.flatMap((record) => {
    if (record.type !== Type.A) return record.type === Type.RRSIG ? [] : record;
    return { ...record, type: Type.AAAA, ttl: Math.min(record.ttl, maxTtl), data: embed(prefix, record.data) };
  });
  // The name has not been denied, whatever the second lookup says.
  const flags = (message.flags & Flag.TC) | (ipv4.conclusive ? Rcode.NOERROR : ipv4.rcode);
  const answer = remakeAnswer(ipv4, query.spelledQuestion, flags, { ...message, answers }, 'dns64');
  answer.stamps = joinStamps(original.stamps, ipv4.stamps);
  return answer;
}

/** Makes AAAA records from A records, for clients that reach IPv4 through a NAT64 gateway (RFC 6147). */
export const dns64: StageDescriptor<Dns64Config> = {
  name: 'dns64',
  plan: (zone) => (zone.dns64 ? [zone.dns64] : []),
  followsAliases: () => true,
  mayAnswerIn: () => false,
  build({ prefix: { address, bits }, translateAll, allowIpv4 }, { tx, server, lookUp }) {
    const prefix = String.fromCharCode(...ipToBytes(address).slice(0, bits / 8));
    const help = 'Queries for AAAA that were answered from A records.';
    const translated = tx.metrics.counter('coredns_dns64_requests_translated_total', help, { server });
    const stands = (answer: Answer): boolean =>
      answer.rcode === Rcode.NXDOMAIN ||
      answer.source === 'silence' ||
      (!translateAll && answer.decode().answers.some(({ type }) => type === Type.AAAA));

    return (next) => (query) => {
      if (query.type !== Type.AAAA || (query.client.family === 4 && !allowIpv4)) return next(query);
      return mapAnswer(next(query), (original) => {
        if (stands(original)) return original;
        translated.value++;
        const ipv4 = lookUp(query.derive(query.spelledName, Type.A));
        return mapAnswer(ipv4, (found) => synthesize(query, prefix, original, found));
      });
    };
  },
};
