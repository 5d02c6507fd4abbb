import dnsPacket from 'dns-packet';
import { expect, test } from 'vitest';
import { EDNS_FAULTS, fitted, optOf } from '../support/faults.js';
import { addresses, always, silent } from '../support/replies.js';
import { World } from '../support/world.js';

const right = always('192.0.2.1');
const withEdns = (world) => world.asked.splice(0).map(({ query }) => optOf(query) !== undefined);

test.each(Object.entries(EDNS_FAULTS))('a server that, given EDNS, %s, is asked without', async (_, fault) => {
  for (const protocol of ['PreferUDP', 'ForceTCP']) {
    const world = await World.serving({ protocol });
    world.fallback = (query, over) => fault(query, over, right(query));
    for (const name of ['one.example', 'two.example']) expect((await world.ask(name)).data).toEqual(['192.0.2.1']);
    await world.clock.advance(30_000);
    world.asked.length = 0;
    expect(await world.ask('three.example', 'A', { edns: 1232 })).toMatchObject({ data: ['192.0.2.1'], tookMs: 0 });
    expect(withEdns(world)).toEqual([false]);
  }
});

test('a server that has been mended gets EDNS again, and no client waits for the test', async () => {
  const world = await World.serving({});
  world.fallback = (query) => (optOf(query) ? undefined : right(query));
  await world.ask('one.example');
  await world.clock.advance(61_000);
  expect((await world.ask('two.example')).tookMs).toBe(0);
  world.fallback = right;
  await world.clock.advance(61_000);
  await world.ask('three.example');
  world.asked.length = 0;
  await world.ask('four.example');
  expect(withEdns(world)).toEqual([true]);
});

test.each([
  ['a lost packet', silent],
  ['a passing failure', () => ({ rcode: 'SERVFAIL' })],
])('%s does not turn EDNS off', async (_, fault) => {
  const world = await World.serving({});
  world.fallback = (query) => (world.asked.length === 1 ? fault() : right(query));
  expect((await world.ask('one.example')).data).toEqual(['192.0.2.1']);
  world.asked.length = 0;
  world.fallback = right;
  await world.ask('two.example');
  expect(withEdns(world)).toEqual([true]);
});

test('a server that fails with and without EDNS is not asked everything twice', async () => {
  const world = await World.serving({ forwardTo: '10.0.0.1' });
  world.fallback = () => ({ rcode: 'SERVFAIL' });
  for (let index = 0; index < 50; index++) await world.ask(`n${index}.example`);
  expect(world.asked).toHaveLength(55);
});

test('one name that an otherwise sound server refuses with EDNS does not turn it off', async () => {
  const world = await World.serving({});
  await world.ask('one.example');
  world.fallback = (query) => (optOf(query) && world.asked.length === 2 ? { rcode: 'FORMERR' } : right(query));
  for (const name of ['two.example', 'three.example']) expect((await world.ask(name)).data).toEqual(['192.0.2.1']);
  expect(withEdns(world)).toEqual([true, true, false, true]);
});

test.each([false, true])('a path that loses large datagrams leads to TCP (server known: %s)', async (known) => {
  const world = await World.serving({});
  if (known) await world.ask('small.example');
  world.fallback = (query, protocol) =>
    protocol === 'udp' && optOf(query)?.udpPayloadSize > 512
      ? undefined
      : fitted(query, protocol, { answers: addresses('big.example', 40) });
  expect(await world.ask('big.example', 'A', { tcp: true })).toMatchObject({ data: { length: 40 }, tookMs: 1000 });
});

test('a client gets as large a datagram as it offers', async () => {
  const world = await World.serving({});
  world.fallback = (_, protocol) =>
    protocol === 'udp' ? { flags: dnsPacket.TRUNCATED_RESPONSE } : { answers: addresses('big.example', 1000) };
  expect(await world.ask('big.example', 'A', { edns: 65535 })).toMatchObject({ data: { length: 1000 } });
  expect(await world.ask('big.example', 'A', { edns: 8192 })).toMatchObject({ size: 8184, flags: ['tc', 'rd', 'ra'] });
});

test.each([
  ['has not answered the subscription yet', () => () => {}],
  ['has refused the subscription', (_, onMessage) => queueMicrotask(() => onMessage('\0'.repeat(12))) ?? (() => {})],
])('cluster DNS that %s is not sent our private option', async (_, dial) => {
  const world = await World.serving({ mode: 'Required' }, { dial: () => dial });
  for (const name of ['www.example', 'web.default.svc.cluster.local']) await world.ask(name, 'A', { edns: 1232 });
  expect(world.asked.map(({ query }) => optOf(query).options)).toEqual([[], []]);
});
