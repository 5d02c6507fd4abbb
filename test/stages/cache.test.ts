import dnsPacket from 'dns-packet';
import { describe, expect, test } from 'vitest';
import { a, addresses, always, cname, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const NAME = 'www.example';
const delayed = (delayMs, behaviour) => (query) => ({ ...behaviour(query), delayMs });

/** A world whose entry for NAME, 192.0.2.1, has just expired. */
async function expired(zone) {
  const world = await World.serving(zone);
  await world.ask(NAME);
  await world.clock.advance(60_000);
  world.asked.length = 0;
  return world;
}

test("a hit is synchronous, with the client's ID and spelling and an aged TTL", async () => {
  const world = await World.serving({});
  await world.ask(NAME);
  await world.clock.advance(25_500);
  expect(world.send('WwW.eXample', 'A', { id: 7 }).reply).toMatchObject({
    id: 7,
    question: 'WwW.eXample',
    answer: ['WwW.eXample. 35 IN A 192.0.2.1'],
    flags: ['rd', 'ra'],
  });
  expect(world.asked).toHaveLength(1);
  expect(await world.runtime.metric('coredns_cache_hits_total', { type: 'success', zones: '.' })).toBe(1);
  expect(await world.runtime.metric('coredns_cache_misses_total')).toBe(1);
});

test('TTLs are capped from the first reply on and never raised, and TTL 0 is not stored', async () => {
  const world = await World.serving({ cacheDurationInSeconds: 30 });
  world.fallback = () => ({ answers: [cname(NAME, 'edge.example', 300), a('edge.example', '192.0.2.1', 2)] });
  expect((await world.ask(NAME)).ttls).toEqual([30, 2]);
  world.fallback = always('192.0.2.2', 0);
  await world.ask('zero.example');
  expect([(await world.ask('zero.example')).ttls, world.asked.length]).toEqual([[0], 3]);
});

test('listener, type, DO and CD each have their own entry, and AD goes only to those who ask', async () => {
  const world = await World.serving({});
  world.fallback = (query) => ({
    ...always(query.flag_cd ? '192.0.2.66' : '192.0.2.1')(query),
    flags: query.flag_cd ? 0 : dnsPacket.AUTHENTIC_DATA,
  });
  expect(await world.ask(NAME, 'A', { flags: dnsPacket.CHECKING_DISABLED })).toMatchObject({
    data: ['192.0.2.66'],
    flags: ['rd', 'ra', 'cd'],
  });
  expect(await world.ask(NAME)).toMatchObject({ data: ['192.0.2.1'], flags: ['rd', 'ra'] });
  expect((await world.ask(NAME, 'A', { flags: dnsPacket.AUTHENTIC_DATA })).flags).toContain('ad');
  expect(world.asked).toHaveLength(2);
  expect(await world.ask(NAME, 'A', { dnssecOk: true })).toMatchObject({
    flags: ['rd', 'ra', 'ad'],
    opt: { flag_do: true },
  });
  await world.ask(NAME, 'TXT');
  await world.ask(NAME, 'A', { listener: '127.0.0.10:53' });
  expect(world.asked).toHaveLength(5);
});

test.each([
  ["the SOA's minimum", {}, { rcode: 'NXDOMAIN', authorities: [soa(300, 20)] }, 20],
  ["the SOA's TTL", {}, { authorities: [soa(10, 300)] }, 10],
  ['the cap for denials', { negativeCacheDurationInSeconds: 5 }, { rcode: 'NXDOMAIN', authorities: [soa(300)] }, 5],
  ['a cap of zero', { negativeCacheDurationInSeconds: 0 }, { rcode: 'NXDOMAIN', authorities: [soa(300)] }, 0],
  ['a cap of zero, without an SOA', { negativeCacheDurationInSeconds: 0 }, { rcode: 'NXDOMAIN' }, 0],
  ['an alias that must not be kept', {}, { answers: [cname(NAME, 'gone.example', 0)] }, 0],
  ['being a failure', { forwardTo: '10.0.0.1' }, { rcode: 'SERVFAIL' }, 0],
])("a denial's life is set by %s", async (_, zone, reply, seconds) => {
  const world = await World.serving({ serveStale: 'Disable', ...zone });
  await world.ask('first.example');
  world.asked.length = 0;
  world.fallback = () => reply;
  await world.ask(NAME);
  if (seconds > 0) {
    await world.clock.advance(seconds * 1000 - 1);
    expect(world.send(NAME).reply.authority[0]).toContain(' 1 IN SOA');
    await world.clock.advance(1);
  }
  await world.ask(NAME);
  expect(world.asked.filter(({ name }) => name === NAME)).toHaveLength(2);
});

describe('an expired entry', () => {
  test.each([
    ['Immediate', 0],
    ['IfSlow', 1800],
    [undefined, 1800],
    ['Verify', 1800],
  ])('under %s is served to 50 clients after %i ms of silence, with a short TTL', async (serveStale, waitMs) => {
    const world = await expired({ serveStale });
    world.fallback = silent;
    const calls = Array.from({ length: 50 }, () => world.send(NAME, 'A', { edns: 1232 }));
    expect(world.asked).toHaveLength(1);
    await world.clock.advance(2000);
    for (const { reply, tookMs } of calls)
      expect([reply.data, reply.ttls, tookMs, reply.opt.options[0].code]).toEqual([['192.0.2.1'], [5], waitMs, 15]);
    expect(await world.runtime.metric('coredns_cache_served_stale_total')).toBe(50);
  });

  test.each(['IfSlow', 'Verify'])(
    'under %s gives way to a healthy upstream, for all 50 clients',
    async (serveStale) => {
      const world = await expired({ serveStale });
      world.fallback = delayed(20, always('192.0.2.2'));
      const calls = Array.from({ length: 50 }, () => world.send(NAME));
      await world.clock.advance(20);
      expect([new Set(calls.map(({ reply }) => reply.data[0])), world.asked.length]).toEqual([
        new Set(['192.0.2.2']),
        1,
      ]);
    },
  );

  test('is refreshed by a reply that comes too late for its clients', async () => {
    const world = await expired({ serveStale: 'IfSlow', staleAfterMilliseconds: 30 });
    world.fallback = delayed(200, always('192.0.2.2'));
    expect(await world.ask(NAME)).toMatchObject({ data: ['192.0.2.1'], tookMs: 30 });
    await world.clock.advance(200);
    expect(world.send(NAME).reply.data).toEqual(['192.0.2.2']);
  });

  test.each(['SERVFAIL', 'REFUSED'])('is never replaced by %s', async (rcode) => {
    for (const config of [
      { serveStale: 'Verify' },
      '.:53 {\n cache {\n serve_stale 1h verify\n }\n forward . 10.0.0.1\n}',
    ]) {
      const world = await expired(config);
      world.fallback = () => ({ rcode });
      for (const _ of [1, 2]) expect(await world.ask(NAME)).toMatchObject({ data: ['192.0.2.1'], tookMs: 0 });
    }
  });

  test('is gone for good once the name is, even if the denial has no TTL', async () => {
    const world = await expired({ serveStale: 'IfSlow' });
    world.fallback = () => ({ rcode: 'NXDOMAIN' });
    expect((await world.ask(NAME)).rcode).toBe('NXDOMAIN');
    world.fallback = silent;
    expect((await world.ask(NAME)).rcode).toBe('NXDOMAIN');
  });

  test.each([{ serveStale: 'Disable' }, { serveStaleDurationInSeconds: 10 }])('is not served with %j', async (zone) => {
    const world = await expired(zone);
    await world.clock.advance(10_000);
    world.fallback = silent;
    expect(await world.ask(NAME)).toMatchObject({ rcode: 'SERVFAIL', tookMs: 3000 });
  });

  test('is not waited for at length again, once its refresh has failed', async () => {
    const world = await expired({ serveStale: 'Verify' });
    world.fallback = silent;
    await world.ask(NAME);
    await world.clock.advance(3000);
    expect((await world.ask(NAME)).tookMs).toBe(100);
  });
});

test('1,000 identical misses share one query, each with its own reply, and waiters are bounded', async () => {
  const world = await World.serving({ maxConcurrent: 2 });
  world.fallback = delayed(50, always('192.0.2.1'));
  const calls = Array.from({ length: 2005 }, (_, id) => world.send(NAME, 'A', { id }));
  const quiet = world.send('quiet.example', 'A', { client: '10.244.0.9' });
  await world.clock.advance(50);
  expect(calls.every(({ reply }, id) => reply.id === id)).toBe(true);
  expect(calls.filter(({ reply }) => reply.rcode === 'REFUSED')).toHaveLength(5);
  expect([quiet.reply.rcode, world.asked.length]).toEqual(['NOERROR', 2]);
  expect(await world.runtime.metric('neardns_overflow_total', { limit: 'waiting_clients' })).toBe(5);
});

test('a popular name is refreshed once before it expires, and a rare one is not', async () => {
  const world = await World.serving({ serveStale: 'Disable' });
  for (const name of [NAME, NAME, NAME, NAME, 'rare.example']) await world.ask(name);
  await world.clock.advance(55_000);
  world.fallback = delayed(10, always('192.0.2.2'));
  for (const name of [NAME, NAME, 'rare.example']) expect(world.send(name).reply.data).toEqual(['192.0.2.1']);
  await world.clock.advance(6000);
  expect(world.send(NAME).reply.data).toEqual(['192.0.2.2']);
  expect(world.asked.map(({ name }) => name)).toEqual([NAME, 'rare.example', NAME]);
});

test('addresses rotate, in step with no other question, behind a chain that is put in order', async () => {
  const world = await World.serving({});
  world.fallback = ({ questions: [{ name }] }) => ({
    answers: [...addresses('c.example', 2), cname('b.example', 'c.example'), cname(name, 'b.example')],
  });
  const firsts = [];
  for (const _ of [1, 2, 3, 4]) {
    const { data } = await world.ask(NAME);
    await world.ask('other.example');
    expect(data.slice(0, 2)).toEqual(['b.example.', 'c.example.']);
    firsts.push(data[2]);
  }
  expect(new Set(firsts).size).toBe(2);
});

test('a record unrelated to the question answers nothing', async () => {
  const world = await World.serving({});
  const planted = a('bank.example', '192.0.2.66');
  world.fallback = () => ({ answers: [planted, a(NAME, '192.0.2.1')], additionals: [planted] });
  expect((await world.ask(NAME)).data).toEqual(['192.0.2.1']);
  world.fallback = always('192.0.2.7');
  expect((await world.ask('bank.example')).data).toEqual(['192.0.2.7']);
});

test('all zones share one byte budget, and the least recently used entry goes first', async () => {
  const world = await World.serving(undefined, { flags: { cacheSize: 128 * 1024 } });
  world.fallback = ({ questions: [{ name }] }) => ({ answers: addresses(name, 100) });
  for (let index = 0; index < 200; index++) {
    await world.ask(`n${index}.${index % 2 ? 'example' : 'cluster.local'}`);
    await world.ask('kept.example');
  }
  expect(world.applier.store.bytes).toBeLessThanOrEqual(128 * 1024);
  expect(world.asked.filter(({ name }) => name === 'kept.example')).toHaveLength(1);
  const [held, evicted] = [
    await world.runtime.metric('coredns_cache_entries'),
    await world.runtime.metric('coredns_cache_evictions_total'),
  ];
  expect([held, held + evicted]).toEqual([world.applier.store.size, 201]);
});

test('a reload keeps the entries of zones that have not changed', async () => {
  const config = (b) => ({
    mode: 'Required',
    kubeDNSOverrides: { 'a.example': { queryLogging: b.queryLogging }, 'b.example': b },
  });
  const world = await World.serving(config({}));
  for (const name of ['x.a.example', 'x.b.example']) await world.ask(name);
  await world.configure(config({ forwardTo: ['10.0.0.2'], queryLogging: 'Log' }));
  for (const name of ['x.a.example', 'x.b.example']) await world.ask(name);
  expect(world.asked.map(({ name, address }) => `${name} ${address}`)).toEqual([
    'x.a.example 10.96.0.10',
    'x.b.example 10.96.0.10',
    'x.b.example 10.0.0.2',
  ]);
  expect(world.applier.store.size).toBe(2);
});
