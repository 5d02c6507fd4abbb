import { expect, test } from 'vitest';
import { splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { fallbackAsker } from '../../src/host/judge/ask-fallback.js';
import { FakeClock } from '../support/fake-clock.js';
import { mockUpstream, testLab } from '../support/servers.js';

test.each([
  [0, true, 1],
  [1, true, 2],
  [2, false, 2],
])('with %i queries lost, the self-test gives %s after %i', async (lost, expected, sent) => {
  const clock = new FakeClock();
  const fallback = await mockUpstream(testLab(), () => fallback.asked.length > lost && { rcode: 'SERVFAIL' });
  const { host: address, port } = splitAddress(fallback.address);
  const result = fallbackAsker('cluster.local.', clock)({ address, port }, '1', 500);
  for (let count = 1; count <= lost; count++) {
    await until('the query', () => fallback.asked.length === count);
    await clock.advance(500);
  }
  expect(await result).toBe(expected);
  expect(fallback.asked.map(({ name }) => name)).toEqual(Array(sent).fill('neardns-selftest.1.cluster.local'));
});
