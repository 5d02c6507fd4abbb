import dnsPacket from 'dns-packet';

const RCODES = { NOERROR: 0, FORMERR: 1, SERVFAIL: 2, NXDOMAIN: 3, NOTIMP: 4, REFUSED: 5 };

export const a = (name, data, ttl = 60) => ({ type: data.includes(':') ? 'AAAA' : 'A', name, ttl, data });
export const cname = (name, data, ttl = 60) => ({ type: 'CNAME', name, ttl, data });
export const soa = (ttl = 60, minimum = ttl) => ({
  type: 'SOA',
  name: 'example',
  ttl,
  data: { mname: 'ns.example', rname: 'admin.example', minimum },
});
export const addresses = (name, count) =>
  Array.from({ length: count }, (_, index) => a(name, `10.1.${index >> 8}.${index & 255}`));

/** An upstream's reply to a decoded query. dns-packet compresses nothing. */
export function replyTo(query, { rcode = 'NOERROR', flags = 0, ...rest } = {}) {
  return dnsPacket.encode({
    type: 'response',
    id: query.id,
    flags: flags | RCODES[rcode],
    questions: query.questions,
    ...rest,
  });
}

/** Answers every name with one address. */
export const always = (address, ttl) => (query) => ({ answers: [a(query.questions[0].name, address, ttl)] });
export const silent = () => undefined;
export const denying = () => ({ rcode: 'NXDOMAIN', authorities: [soa()] });
export const empty = () => ({ authorities: [soa()] });
export const failing = (rcode) => () => ({ rcode });

/** Health checks and probes for loops are no client's queries. */
export const isProbe = ({ name, type }) =>
  name === '.' || type === 'HINFO' || (name === 'cluster.local' && type === 'NS');
