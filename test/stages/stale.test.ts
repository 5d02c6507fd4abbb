import { describe, expect, test } from 'vitest';
import { always, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const [OLD, NEW] = ['192.0.2.1', '192.0.2.2'];
const NAMES = ['a.example', 'b.example', 'c.example', 'd.example'];
const taking = (delayMs) => (query) => ({ ...always(NEW, 1)(query), delayMs });

/** Every name's entry has expired, and the upstream has so far answered at once. */
async function expired(config, options) {
  const world = await World.serving(config, options);
  world.fallback = always(OLD, 1);
  for (const name of NAMES) await world.ask(name);
  await world.clock.advance(7000);
  return world;
}

async function waits(world, names = NAMES) {
  const replies = [];
  for (const name of names) replies.push(await world.ask(name));
  return replies.map(({ data, tookMs }) => `${data} ${tookMs}`);
}

/** The upstream answers health checks, and does with other queries what `behave` says. */
const alive = (behave) => (query) => (query.questions[0].name === '.' ? { rcode: 'REFUSED' } : behave(query));

describe.each([
  ['the built-in agent', undefined, {}],
  ['the built-in resolver', undefined, { role: 'resolver', flags: { records: 'test/fixtures/empty-list.json' } }],
  ['a zone without serveStale', {}, {}],
  ['Verify', { serveStale: 'Verify' }, {}],
])('%s', (_, config, options) => {
  test.each([250, 1700])('waits for a healthy upstream that takes %i ms over one name', async (delayMs) => {
    const world = await expired(config, options);
    world.fallback = taking(delayMs);
    expect(await waits(world)).toEqual(Array(4).fill(`${NEW} ${delayMs}`));
  });

  test('waits once in an outage, and again in full once the upstream is back', async () => {
    const world = await expired(config, options);
    world.fallback = silent;
    expect(await waits(world)).toEqual([1800, 100, 100, 100].map((ms) => `${OLD} ${ms}`));
    await world.clock.advance(120_000);
    expect(await waits(world, [NAMES[0]])).toEqual([`${OLD} 100`]);
    await world.clock.advance(60_000);
    world.fallback = taking(250);
    await world.clock.advance(2000);
    expect(await waits(world)).toEqual(Array(4).fill(`${NEW} 250`));
  });
});

test.each([
  ['hangs', silent, [1800, 100]],
  ['fails', () => ({ rcode: 'SERVFAIL' }), [0, 0]],
])('one name that %s makes no other stale', async (_, fault, [firstMs, secondMs]) => {
  const world = await expired({ forwardTo: '10.0.0.1' });
  world.fallback = alive((query) => (query.questions[0].name === NAMES[0] ? fault() : taking(250)(query)));
  expect(await waits(world, NAMES.slice(0, 2))).toEqual([`${OLD} ${firstMs}`, `${NEW} 250`]);
  await world.clock.advance(10_000);
  expect(await waits(world, NAMES.slice(0, 2))).toEqual([`${OLD} ${secondMs}`, `${NEW} 250`]);
  await world.clock.advance(60_000);
  world.fallback = taking(250);
  expect(await waits(world, [NAMES[0]])).toEqual([`${NEW} 250`]);
});

test('an upstream that answers only its health checks is failing from the second name on', async () => {
  const world = await expired({ forwardTo: '10.0.0.1' });
  world.fallback = alive(silent);
  expect(await waits(world)).toEqual([1800, 1800, 100, 100].map((ms) => `${OLD} ${ms}`));
});

test('a name without an entry shows an outage too', async () => {
  const world = await expired({});
  world.fallback = silent;
  expect(await waits(world, ['new.example', NAMES[0]])).toEqual([' 3000', `${OLD} 100`]);
});

test('a wait that is set is kept', async () => {
  const world = await expired({ staleAfterMilliseconds: 200 });
  world.fallback = taking(300);
  expect(await waits(world, [NAMES[0]])).toEqual([`${OLD} 200`]);
});

test.each([
  ['NXDOMAIN without an SOA', { rcode: 'NXDOMAIN' }],
  ['NXDOMAIN with a TTL of 0', { rcode: 'NXDOMAIN', authorities: [soa(0)] }],
  ['an empty answer', { rcode: 'NOERROR' }],
])('%s stands in an outage, and only then', async (_, denial) => {
  for (const config of [undefined, { serveStale: 'Immediate' }]) {
    const world = await World.serving(config);
    world.fallback = () => denial;
    await world.ask(NAMES[0]);
    await world.clock.advance(2000);
    world.fallback = silent;
    expect(await world.ask(NAMES[0])).toMatchObject({ rcode: denial.rcode, tookMs: 1800 });
    world.fallback = taking(250);
    await world.clock.advance(10_000);
    expect((await world.ask(NAMES[0])).data).toEqual([NEW]);
  }
});
