import { Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { ipFromBytes, ipToBytes, parseEndpoint } from '../../src/base/address.js';
import { Backoff } from '../../src/base/backoff.js';
import { FairShare } from '../../src/base/fair-share.js';
import { Log } from '../../src/base/log.js';
import { serial } from '../../src/base/serial.js';
import { parseDuration, parseSize } from '../../src/base/units.js';
import { FakeClock, settle } from '../support/fake-clock.js';
import { testRuntime } from '../support/runtime.js';

test.each([
  ['10.0.0.1', { address: '10.0.0.1', port: 53 }],
  ['10.0.0.1:5353', { address: '10.0.0.1', port: 5353 }],
  ['FD00:0:0::A', { address: 'fd00::a', port: 53 }],
  ['[fd00::a]:54', { address: 'fd00::a', port: 54 }],
  [':9253', { address: '', port: 9253 }],
  ...['010.0.0.1', '10.0.0.1:0', '10.0.0.1:65536', 'example.org', '10.0.0.1; flush ruleset', 'fe80::1%eth0', ''].map(
    (text) => [text, undefined],
  ),
])('the address %j', (text, endpoint) => expect(parseEndpoint(text)).toEqual(endpoint));

test.each(['192.0.2.1', '::', '::1', 'fd00::', '2001:db8::7:0:1', '::ffff:192.0.2.1'])(
  '%s survives its bytes',
  (address) => {
    expect(ipFromBytes(ipToBytes(address))).toBe(address);
  },
);

test('sizes and durations', () => {
  expect(['32Mi', '1.5Ki', '2M', '64 MiB', '12', 'Mi', '-1'].map(parseSize)).toEqual([
    33554432,
    1536,
    2e6,
    67108864,
    12,
    undefined,
    undefined,
  ]);
  expect(['1h30m', '0.5s', '250ms', '0', '60', '1d', ''].map(parseDuration)).toEqual([
    5_400_000,
    500,
    250,
    0,
    undefined,
    undefined,
    undefined,
  ]);
});

test('back-off doubles to its ceiling, and starts again after a reset', () => {
  const backoff = new Backoff(100, 500, () => 1);
  expect([1, 2, 3, 4, 5].map(() => backoff.next())).toEqual([100, 200, 400, 500, 500]);
  backoff.reset();
  expect(backoff.next()).toBe(100);
});

test('one client may hold every place, but not against others', () => {
  const share = new FairShare(6);
  const evicted = [];
  const take = (client, count) =>
    Array.from({ length: count }).filter((_, index) => {
      if (!share.makeRoom(client)) return false;
      share.take({ client, evict: () => evicted.push(`${client}${index}`) });
      return true;
    }).length;
  expect([take('noisy', 9), take('quiet', 9), take('noisy', 9), take('third', 9)]).toEqual([6, 3, 0, 2]);
  expect(evicted.slice(0, 3)).toEqual(['noisy0', 'noisy1', 'noisy2']);
  expect(share.size).toBe(6);
});

test('calls during a serial job share the one run that follows', async () => {
  let runs = 0;
  const job = serial(async () => {
    runs++;
    await settle();
  });
  const first = job();
  await Promise.resolve();
  await Promise.all([first, job(), job(), job()]);
  expect(runs).toBe(2);
});

test('a log that nobody reads holds a bounded backlog, and counts the rest', async () => {
  const output = new Writable({ write() {} });
  const log = new Log(output, new FakeClock());
  for (let line = 0; line < 5000; line++) log.info('x'.repeat(1000));
  await settle();
  expect(output.writableLength).toBeLessThan(1_100_000);
  expect(log.dropped).toBeGreaterThan(3900);
});

test('a log line cannot be forged, and a flood is summed up', async () => {
  const runtime = testRuntime();
  for (let line = 0; line < 25; line++) runtime.log.limited('ERROR', 'topic', () => 'a\n[INFO] b\x1b[2J');
  await runtime.clock.advance(5000);
  const lines = runtime.logged.trim().split('\n');
  expect(lines).toHaveLength(11);
  expect(lines[0]).toBe('[ERROR] a\\u{a}[INFO] b\\u{1b}[2J');
  expect(lines[10]).toContain('15 more lines');
});
