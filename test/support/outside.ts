import { OUTSIDE_ZONE } from './fixtures.js';

const DATA = {
  MX: ([preference, exchange]) => ({ preference: Number(preference), exchange }),
  TXT: ([text]) => text.slice(1, -1),
  SOA: ([mname, rname, ...times]) => ({
    mname,
    rname,
    ...Object.fromEntries(
      ['serial', 'refresh', 'retry', 'expire', 'minimum'].map((key, index) => [key, Number(times[index])]),
    ),
  }),
};

const RECORDS = OUTSIDE_ZONE.trim()
  .split('\n')
  .map((line) => {
    const [name, ttl, , type, ...data] = line.split(' ');
    return {
      name: name.replace(/(.)\.$/, '$1'),
      ttl: Number(ttl),
      type,
      data: DATA[type]?.(data) ?? data[0].replace(/\.$/, ''),
    };
  });

/** Answers from the outside zone as nsd does, for tests that have no namespace to run it in. */
export function outsideZone({ questions: [{ name, type }] }) {
  const own = RECORDS.filter((record) => record.name === name);
  if (own[0]?.type === 'CNAME')
    return { answers: [own[0], ...(outsideZone({ questions: [{ name: own[0].data, type }] }).answers ?? [])] };
  const answers = own.filter((record) => record.type === type);
  if (answers.length > 0) return { answers };
  return { rcode: own.length > 0 ? 'NOERROR' : 'NXDOMAIN', authorities: [{ ...RECORDS[0], ttl: 60 }] };
}
