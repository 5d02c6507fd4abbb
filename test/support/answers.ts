import { expect } from 'vitest';
import { readFixture } from './fixtures.js';

export const RECORDED = readFixture('cluster-records/answers.jsonl')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

/** Checks a reply against a line that CoreDNS gave. An outside name's TTL may have aged in our cache. */
export function expectRecorded(line, reply) {
  const comparable = (records) =>
    records
      .map((record) => (/cluster\.local\. \d|^in-addr/i.test(record) ? record : record.replace(/ \d+ IN /, ' IN ')))
      .sort();
  const shape = ({ rcode, answer, authority, additional }) => ({
    rcode,
    answer: comparable(answer),
    authority: comparable(authority),
    additional: comparable(additional),
  });
  expect(shape(reply), `${line.pods} ${line.name} ${line.type}`).toEqual(shape(line));
}
