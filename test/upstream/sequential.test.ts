import { expect, test } from 'vitest';
import { always, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

// Operators list a private resolver first and a public one second, and the two disagree.

const [FIRST, SECOND, THIRD] = ['10.0.0.1', '10.0.0.2', '10.0.0.3'];
const NAME = 'db.corp.example';
const PRIVATE = ['10.1.0.5'];
const denies = () => ({ rcode: 'NXDOMAIN', authorities: [soa(900)] });
const knows = (delayMs) => (query) => ({ ...always(PRIVATE[0], 900)(query), delayMs });
const ignoringChecks = (behaviour) => (query) => (query.questions[0].name === '.' ? undefined : behaviour(query));

async function inOrder(first, second = denies, third = undefined) {
  const servers = third ? [FIRST, SECOND, THIRD] : [FIRST, SECOND];
  const world = await World.serving({ forwardTo: servers, serveStale: 'IfSlow', negativeCacheDurationInSeconds: 30 });
  world.upstreams = { [FIRST]: first, [SECOND]: second, [THIRD]: third };
  return world;
}

async function askAtOnce(world, count) {
  const calls = Array.from({ length: count }, (_, index) => world.send(`n${index}.corp.example`));
  await world.clock.advance(3000);
  return calls.map(({ reply }) => reply.data[0]);
}

test.each([
  [900, denies],
  [650, always('203.0.113.5', 900)],
  [1950, denies],
])('the first server wins though it takes %i ms', async (delayMs, second) => {
  const world = await inOrder(knows(delayMs), second);
  expect(await world.ask(NAME)).toMatchObject({ data: PRIVATE, ttls: [900], tookMs: delayMs });
});

test('a packet lost on the way to the first server does not hand the answer to the second', async () => {
  const world = await inOrder((query) => (world.asked.length === 1 ? undefined : knows(0)(query)));
  expect(await world.ask(NAME)).toMatchObject({ data: PRIVATE, tookMs: 1000 });
});

test("after 2 s the second server's answer is given for 5 s, and the first one's late reply replaces it", async () => {
  const world = await inOrder(knows(2600));
  expect(await world.ask(NAME)).toMatchObject({
    rcode: 'NXDOMAIN',
    authority: [expect.stringContaining(' 5 IN SOA')],
    tookMs: 2000,
  });
  await world.clock.advance(600);
  expect(world.send(NAME).reply).toMatchObject({ data: PRIVATE, ttls: [900] });
});

test.each([
  ['Immediate', { forwardTo: [FIRST, SECOND] }],
  ['IfSlow', { forwardTo: [FIRST, SECOND], serveStale: 'IfSlow' }],
  ['a minimum TTL', `. {\ncache {\ndenial 100 600 60\n}\nforward . ${FIRST} ${SECOND} {\npolicy sequential\n}\n}`],
])("%s does not make the second server's answer outlast 5 s", async (_, config) => {
  const world = await World.serving(config);
  world.upstreams = { [FIRST]: silent, [SECOND]: denies };
  await world.ask(NAME);
  world.upstreams[FIRST] = knows(900);
  await world.clock.advance(5000);
  expect((await world.ask(NAME)).data).toEqual(PRIVATE);
});

test('when the second server goes silent too, only one lookup waits long for its stale answer', async () => {
  const world = await inOrder(() => ({ rcode: 'REFUSED' }), knows(0));
  for (const name of ['a.example', 'b.example']) await world.ask(name);
  world.upstreams[SECOND] = silent;
  await world.clock.advance(5000);
  expect([await world.ask('a.example'), await world.ask('b.example')]).toMatchObject([
    { data: PRIVATE, tookMs: 1800 },
    { data: PRIVATE, tookMs: 100 },
  ]);
});

test("the second server's answer to a prefetch does not replace the first one's", async () => {
  const world = await inOrder(knows(0));
  for (let hits = 0; hits < 4; hits++) await world.ask(NAME);
  world.upstreams[FIRST] = silent;
  await world.clock.advance(850_000);
  await world.ask(NAME);
  await world.clock.advance(10_000);
  expect(world.asked.some(({ address }) => address === SECOND)).toBe(true);
  expect((await world.ask(NAME)).data).toEqual(PRIVATE);
});

test.each([900, 2500, 1e9])('a server that ignores checks is not lost over one query of %i ms', async (delayMs) => {
  const world = await inOrder(ignoringChecks(knows(delayMs)));
  await world.ask(NAME);
  world.upstreams[FIRST] = ignoringChecks(knows(20));
  await world.clock.advance(60_000);
  expect(await askAtOnce(world, 10)).toEqual(Array(10).fill(PRIVATE[0]));
  expect(await world.runtime.metric('neardns_upstream_healthy', { to: `${FIRST}:53` })).toBe(1);
});

test('with the first server dead only the first few queries wait, and a real query finds it back', async () => {
  const world = await inOrder(silent, always('203.0.113.5'));
  const waits = [];
  for (let index = 0; index < 40; index++) {
    waits.push((await world.ask(`n${index}.example`)).tookMs);
    await world.clock.advance(250);
  }
  expect(waits.filter((waitMs) => waitMs > 100).length).toBeLessThanOrEqual(2);
  expect(waits.slice(12)).toEqual(Array(28).fill(0));
  expect(world.asked.filter(({ address }) => address === FIRST).length).toBeLessThan(25);
  world.upstreams[FIRST] = ignoringChecks(knows(20));
  await world.clock.advance(1000);
  await world.ask(NAME);
  await world.clock.advance(20);
  expect([(await world.ask(NAME)).data, (await world.ask('new.corp.example')).data]).toEqual([PRIVATE, PRIVATE]);
});

test('queries that wait for the first server go on once it is marked down', async () => {
  const world = await inOrder(silent, always('203.0.113.5'));
  const calls = [];
  for (let index = 0; index < 30; index++) {
    calls.push(world.send(`n${index}.example`));
    await world.clock.advance(100);
  }
  expect(calls.slice(19).every(({ tookMs }) => tookMs <= 400)).toBe(true);
});

test('the second of three servers outranks the third', async () => {
  const world = await inOrder(silent, knows(1000), denies);
  expect(await world.ask(NAME)).toMatchObject({ data: PRIVATE, ttls: [5], tookMs: 2000 });
});

test('with failfast, a server that is down and ignores checks is found back by a real query', async () => {
  const world = await World.serving({ failfastAllUnhealthyUpstreams: true });
  world.fallback = silent;
  await world.ask(NAME);
  await world.clock.advance(10_000);
  world.fallback = ignoringChecks(knows(5));
  expect(await world.ask(NAME)).toMatchObject({ rcode: 'SERVFAIL', tookMs: 0 });
  await world.clock.advance(5);
  expect((await world.ask(NAME)).data).toEqual(PRIVATE);
});

test.each([
  ['the built-in agent', 3600, undefined, ['SERVFAIL', 'NOERROR', 'NOERROR']],
  ['the built-in agent', 5500, undefined, ['SERVFAIL', 'NOERROR', 'NOERROR']],
  ['a Corefile', 3600, `. {\ncache\nforward . ${FIRST}\n}`, ['SERVFAIL', 'NOERROR', 'NOERROR']],
  ['a Corefile', 5500, `. {\ncache\nforward . ${FIRST}\n}`, ['SERVFAIL', 'SERVFAIL', 'NOERROR']],
])('%s keeps a reply that takes %i ms for the retry', async (_, delayMs, config, rcodes) => {
  const world = await World.serving(config);
  world.fallback = knows(delayMs);
  for (const rcode of rcodes) expect((await world.ask(NAME)).rcode).toBe(rcode);
  expect(world.clock.now()).toBe(delayMs);
});

test('the waits for late replies are bounded, and end', async () => {
  const world = await World.serving({});
  world.fallback = silent;
  await askAtOnce(world, 210);
  expect(await world.runtime.metric('neardns_overflow_total', { limit: 'late_replies' })).toBe(10);
  await world.clock.advance(5000);
  await askAtOnce(world, 200);
  expect(await world.runtime.metric('neardns_overflow_total', { limit: 'late_replies' })).toBe(10);
});

test.each(['REFUSED', 'SERVFAIL'])('%s goes on to the next server, whose answer is brief', async (rcode) => {
  const world = await inOrder(() => ({ rcode }), knows(0));
  expect(await world.ask(NAME)).toMatchObject({ data: PRIVATE, ttls: [5], tookMs: 0 });
  world.upstreams[SECOND] = () => ({ rcode });
  expect(await world.ask('other.example')).toMatchObject({ rcode, tookMs: 0 });
});

test.each([
  [[], 'REFUSED', 'REFUSED'],
  [['nxdomain'], 'NXDOMAIN', 'NOERROR'],
  ['SERVFAIL', 'REFUSED', 'REFUSED'],
])('with failover %j, %s gives %s', async (failover, rcode, expected) => {
  const world = await World.serving({ forwardTo: [FIRST, SECOND], failover });
  world.upstreams[FIRST] = () => ({ rcode });
  expect((await world.ask(NAME)).rcode).toBe(expected);
});

test.each(['NOERROR', 'BUSY', 'BADVERS'])('failover on %s is refused, with the fix', async (rcode) => {
  await expect(World.serving({ failover: [rcode] })).rejects.toThrow('write [] for none');
});

test("while the first server is down and is not asked, the second's answer still lasts only 5 s", async () => {
  const world = await inOrder(silent, always('203.0.113.5', 900));
  for (let index = 0; index < 20; index++) await world.ask(`n${index}.corp.example`);
  await world.ask('trial.corp.example');
  world.asked = [];
  const reply = await world.ask(NAME);
  expect(world.asked.map(({ address }) => address)).toEqual([SECOND]);
  expect(reply).toMatchObject({ data: ['203.0.113.5'], ttls: [5] });
});
