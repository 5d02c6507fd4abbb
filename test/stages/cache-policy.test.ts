import { expect, test } from 'vitest';
import { encodeMessage } from '../../src/wire/encode.js';
import { Flag } from '../../src/wire/protocol.js';
import { addressRecord } from '../../src/wire/records.js';
import { a, always, cname, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const NAME = 'api.shop.example';
const COREFILE = '. {\ncache\nforward . 10.0.0.1\n}';
const distant = (delayMs, address) => (query) => ({ ...always(address, 1)(query), delayMs });

test.each([
  ['NXDOMAIN', { rcode: 'NXDOMAIN' }],
  ['an empty answer', { rcode: 'NOERROR' }],
  ['an alias that leads nowhere', { answers: [cname(NAME, 'gone.example')] }],
])('%s without an SOA is kept for two seconds, and only for its own spelling', async (_, denial) => {
  for (const config of [undefined, { serveStale: 'Immediate' }, { serveStale: 'Disable' }, COREFILE]) {
    const world = await World.serving(config);
    await world.ask('first.example');
    world.fallback = () => denial;
    for (let count = 0; count < 40; count++) await world.ask(NAME, 'AAAA').then(() => world.clock.advance(30));
    expect(world.asked.filter(({ name }) => name === NAME)).toHaveLength(1);
    await world.ask(NAME);
    world.fallback = distant(250, '192.0.2.1');
    expect((await world.ask(NAME.toUpperCase())).data).toEqual(['192.0.2.1']);
    world.fallback = distant(250, '2001:db8::1');
    await world.clock.advance(600);
    expect((await world.ask(NAME, 'AAAA')).data).toEqual(['2001:db8::1']);
  }
});

test('a timeout is remembered for a second, in which no packet is sent', async () => {
  const world = await World.serving(COREFILE);
  world.fallback = silent;
  await world.ask(NAME);
  world.asked.length = 0;
  expect([await world.ask(NAME), world.asked]).toMatchObject([{ rcode: 'SERVFAIL', tookMs: 1000 }, []]);
  world.fallback = always('192.0.2.1');
  expect((await world.ask(NAME)).rcode).toBe('NOERROR');
});

test.each([
  ['a closed port', { close: true }, 'SERVFAIL', 1],
  ['SERVFAIL', { rcode: 'SERVFAIL' }, 'SERVFAIL', 5],
  ['NOTIMP', { rcode: 'NOTIMP' }, 'NOTIMP', 5],
])('%s is remembered', async (_, reply, rcode, seconds) => {
  const world = await World.serving(COREFILE);
  world.fallback = () => reply;
  await world.ask(NAME);
  world.fallback = always('192.0.2.1');
  await world.clock.advance(seconds * 1000 - 1);
  expect(world.send(NAME).reply.rcode).toBe(rcode);
  await world.clock.advance(1);
  expect((await world.ask(NAME)).rcode).toBe('NOERROR');
});

test.each([
  [-10, 0],
  [20, 20],
  [1000, 60],
])('an answer whose signature has %i s left is kept for %i s', async (leftSeconds, keptSeconds) => {
  const world = await World.serving(COREFILE);
  const expiration = world.clock.wallNow() / 1000 + leftSeconds;
  const data = { typeCovered: 'A', algorithm: 13, labels: 3, originalTTL: 60, expiration, inception: 0, keyTag: 1 };
  const signature = {
    type: 'RRSIG',
    name: NAME,
    ttl: 60,
    data: { ...data, signersName: 'example', signature: Buffer.alloc(8) },
  };
  world.fallback = () => ({ answers: [a(NAME, '192.0.2.1'), signature] });
  const askedAt = async (seconds) => {
    await world.clock.advance(seconds * 1000 - world.clock.now());
    await world.ask(NAME, 'A', { dnssecOk: true });
    return world.asked.length;
  };
  await askedAt(0);
  if (keptSeconds > 0) expect(await askedAt(keptSeconds - 1)).toBe(1);
  expect(await askedAt(keptSeconds)).toBe(2);
});

test.each(['agent', 'resolver'])('the built-in %s holds an outside denial for 30 s', async (role) => {
  const world = await World.serving(undefined, { role, flags: { records: 'test/fixtures/empty-list.json' } });
  world.fallback = () => ({ rcode: 'NXDOMAIN', authorities: [soa(1800)] });
  expect((await world.ask(NAME)).authority).toEqual([expect.stringContaining(' 30 IN SOA')]);
  world.fallback = always('192.0.2.1');
  await world.clock.advance(30_000);
  expect((await world.ask(NAME)).data).toEqual(['192.0.2.1']);
});

test.each([
  [4093, 1],
  [10, 2],
])('a reply of %i addresses that is truncated over TCP is fetched %i times for two queries', async (count, fetches) => {
  const world = await World.serving('. {\ncache\nforward . 10.0.0.1 {\nforce_tcp\n}\n}');
  const answers = Array.from({ length: count }, (_, index) =>
    addressRecord('big.', 30, `10.0.${index >> 8}.${index & 255}`),
  );
  world.fallback = ({ id }) => {
    const question = { name: 'big.', type: 1, class: 1 };
    const message = { id, flags: Flag.QR | Flag.TC, question, answers, authority: [], additional: [] };
    return { raw: Buffer.from(encodeMessage(message), 'latin1') };
  };
  for (const _ of [1, 2]) expect((await world.ask('big', 'A', { tcp: true })).data).toHaveLength(count);
  expect(world.asked).toHaveLength(fetches);
});

test('a remembered SERVFAIL is never served stale', async () => {
  const world = await World.serving(COREFILE.replace('cache', 'cache {\nserve_stale\n}'));
  world.fallback = () => ({ rcode: 'SERVFAIL' });
  expect((await world.ask(NAME)).rcode).toBe('SERVFAIL');
  expect(world.applier.store.size).toBe(1);
  world.fallback = distant(50, '192.0.2.1');
  await world.clock.advance(60_000);
  expect(await world.ask(NAME)).toMatchObject({ rcode: 'NOERROR', data: ['192.0.2.1'] });
});

test('an answer that cannot be stored still removes the one that it replaces', async () => {
  const world = await World.serving({ serveStale: 'IfSlow' });
  world.fallback = always('192.0.2.1', 1);
  await world.ask(NAME);
  await world.clock.advance(7000);
  world.fallback = always('192.0.2.2', 0);
  expect((await world.ask(NAME)).data).toEqual(['192.0.2.2']);
  world.fallback = silent;
  expect(await world.ask(NAME)).toMatchObject({ rcode: 'SERVFAIL', data: [] });
});

test('a refusal for overload is no hit, though it is reported under the cache', async () => {
  const world = await World.serving({});
  world.fallback = silent;
  const calls = Array.from({ length: 2001 }, () => world.send(NAME));
  expect(calls.at(-1).reply.rcode).toBe('REFUSED');
  expect(world.applier.activity.snapshot(1)).toMatchObject({ queries: 1, hitRatio: 0 });
  expect(await world.runtime.metric('coredns_dns_responses_total', { plugin: 'cache', rcode: 'REFUSED' })).toBe(1);
});
