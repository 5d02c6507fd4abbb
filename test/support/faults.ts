import dnsPacket from 'dns-packet';
import { replyTo } from './replies.js';

// Ways in which real servers misbehave. A fault takes a query, its protocol and the right reply's parts, and returns
// the parts to send instead, with `raw` for exact bytes and `close` to end the connection; or nothing, for silence.

const TC = dnsPacket.TRUNCATED_RESPONSE;
export const optOf = (query) => query.additionals.find(({ type }) => type === 'OPT');
export const opt = (fields) => ({ type: 'OPT', name: '.', udpPayloadSize: 1232, ...fields });

export function edited(query, parts, edit) {
  const bytes = replyTo(query, parts);
  return { raw: edit(bytes) ?? bytes };
}

/** Cuts a reply to the size that the query offers, as a correct server does over UDP. */
export function fitted(query, protocol, parts) {
  const size = protocol === 'udp' ? (optOf(query)?.udpPayloadSize ?? 512) : 65535;
  const excess = replyTo(query, parts).length - size;
  if (excess <= 0) return parts;
  return {
    ...parts,
    flags: TC,
    answers: parts.answers.slice(0, -Math.ceil(excess / dnsPacket.answer.encodingLength(parts.answers[0]))),
  };
}

const onEdns = (reply) => (query, protocol, right) => (optOf(query) ? reply(query, protocol, right) : right);

export const EDNS_FAULTS = {
  'ignores the query': onEdns(() => undefined),
  ...Object.fromEntries(
    ['FORMERR', 'NOTIMP', 'SERVFAIL', 'REFUSED'].flatMap((rcode) => [
      [`gives ${rcode}`, onEdns(() => ({ rcode }))],
      [`gives ${rcode} and echoes OPT`, onEdns((query) => ({ rcode, additionals: query.additionals }))],
      [`gives ${rcode} in a bare header`, onEdns(() => ({ rcode, questions: [] }))],
    ]),
  ),
  'gives BADVERS': onEdns(() => ({ additionals: [opt({ extendedRcode: 1 })] })),
  'gives a bare NXDOMAIN': onEdns(() => ({ rcode: 'NXDOMAIN' })),
  'gives an empty answer': onEdns(() => ({})),
  'sends the query back': onEdns((query) => ({ raw: dnsPacket.encode(query) })),
  'puts OPT before the answer': onEdns((query, _, right) =>
    edited(query, { answers: [opt(), ...right.answers] }, (bytes) => void bytes.writeUInt16BE(right.answers.length, 6)),
  ),
  'cuts the answer off': onEdns((query, _, right) => edited(query, right, (bytes) => bytes.subarray(0, -3))),
  'always truncates': onEdns(() => ({ flags: TC })),
  'closes the connection': onEdns((_, protocol) => (protocol === 'tcp' ? { close: true } : { flags: TC })),
};

const withCount = (offset, change) => (query, _, right) =>
  edited(query, right, (bytes) => void bytes.writeUInt16BE(bytes.readUInt16BE(offset) + change, offset));

export const MANGLINGS = {
  'counts one additional record too many': withCount(10, 1),
  'counts one authority record too many': withCount(8, 1),
  'counts one answer too many': withCount(6, 1),
  'pads its reply': (query, _, right) => edited(query, right, (bytes) => Buffer.concat([bytes, Buffer.alloc(7, 1)])),
  'cuts its OPT off': (query, _, right) =>
    edited(query, { ...right, additionals: [opt()] }, (bytes) => bytes.subarray(0, -2)),
  'answers in capitals': ({ questions: [question] }, _, right) => ({
    ...right,
    questions: [{ ...question, name: question.name.toUpperCase() }],
    answers: right.answers.map((record) => ({ ...record, name: record.name.toUpperCase() })),
  }),
  'answers under another name': (_query, _, right) => ({
    ...right,
    answers: right.answers.map((record) => ({ ...record, name: 'web.default.svc.cluster.local' })),
  }),
};
