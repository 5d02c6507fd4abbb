import { text as textOf } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Metrics, TIME_BUCKETS } from '../../src/telemetry/metrics.js';
import { settle } from '../support/fake-clock.js';

test('a large scrape takes many turns, names each metric once, and keeps each histogram consistent', async () => {
  const metrics = new Metrics();
  const histograms = Array.from({ length: 500 }, (_, zone) =>
    metrics.histogram('wait_seconds', 'Waits.', TIME_BUCKETS, { zone: String(zone) }),
  );
  metrics.gauge('last', 'The last.').value = 7;
  let text = '';
  let turns = 0;
  textOf(metrics.render()).then((rendered) => {
    text = rendered;
  });
  for (; text === ''; turns++) {
    for (const histogram of histograms) histogram.observe(0);
    await settle();
  }
  const samples = text.match(/^wait_seconds_.*/gm);
  expect(samples).toHaveLength(500 * 19);
  expect(turns).toBeGreaterThan(samples.length / 600);
  expect(text.match(/^# \w+ wait_seconds.*/gm)).toEqual([
    '# HELP wait_seconds Waits.',
    '# TYPE wait_seconds histogram',
  ]);
  expect(text).toMatch(/\d\n# HELP last The last.\n# TYPE last gauge\nlast 7\n$/);
  const valuesOf = (pattern) => samples.filter((line) => pattern.test(line)).map((line) => line.split(' ')[1]);
  expect(valuesOf(/le="0.00025"/)).toEqual(valuesOf(/_count/));
});
