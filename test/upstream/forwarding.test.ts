import { expect, test } from 'vitest';
import { always, silent } from '../support/replies.js';
import { World } from '../support/world.js';

const forwardTo = ['10.0.0.1', '10.0.0.2', '10.0.0.3'];
let serial = 0;
const newName = () => `n${serial++}.example`;
const lastOctets = (world) => world.asked.splice(0).map(({ address }) => Number(address.at(-1)));

async function askMany(world, count) {
  for (let index = 0; index < count; index++) await world.ask(newName());
  return lastOctets(world);
}

test('each listener has its own zones, matched by the longest suffix of whole labels', async () => {
  const world = await World.serving({
    mode: 'Required',
    kubeDNSOverrides: { 'corp.example': { forwardTo: '10.0.0.2' }, 'lab.corp.example': { forwardTo: '10.0.0.3' } },
  });
  for (const name of ['corp.example', 'x.LAB.corp.example', 'xcorp.example', 'a.svc.cluster.local'])
    await world.ask(name);
  await world.ask('corp.example', 'A', { listener: '127.0.0.10:53' });
  expect(world.asked.map(({ address, protocol }) => `${address} ${protocol}`)).toEqual([
    '10.0.0.2 udp',
    '10.0.0.3 udp',
    '10.96.0.10 udp',
    '10.96.0.10 tcp',
    '10.0.0.1 udp',
  ]);
});

test('the three policies', async () => {
  expect(await askMany(await World.serving({ forwardTo }), 4)).toEqual([1, 1, 1, 1]);
  expect(await askMany(await World.serving({ forwardTo, forwardPolicy: 'RoundRobin' }), 4)).toEqual([1, 2, 3, 1]);
  expect(new Set(await askMany(await World.serving({ forwardTo, forwardPolicy: 'Random' }), 80)).size).toBe(3);
});

test('silence brings in the next upstream; one that is down is skipped until it recovers', async () => {
  const world = await World.serving({ forwardTo, forwardPolicy: 'RoundRobin' });
  world.upstreams['10.0.0.1'] = silent;
  expect(await world.ask(newName())).toMatchObject({ rcode: 'NOERROR', tookMs: 400 });
  expect(lastOctets(world)).toEqual([1, 2]);
  await world.clock.advance(3500);
  await askMany(world, 33);
  expect(await askMany(world, 3)).toEqual([2, 3, 2]);
  expect(await world.runtime.metric('neardns_upstream_healthy', { to: '10.0.0.1:53' })).toBe(0);
  delete world.upstreams['10.0.0.1'];
  await world.clock.advance(1500);
  expect(await askMany(world, 3)).toEqual([2, 3, 1]);
  await world.close();
  await world.clock.advance(10_000);
  expect(world.clock.timers.size).toBe(0);
});

test('a slow upstream may still answer after the next was asked', async () => {
  const world = await World.serving({ forwardTo });
  world.fallback = silent;
  world.upstreams['10.0.0.1'] = (query) => ({ ...always('192.0.2.9')(query), delayMs: 900 });
  expect(await world.ask(newName())).toMatchObject({ data: ['192.0.2.9'], tookMs: 900 });
});

test('a lone upstream is asked again, and failure is logged at a limited rate', async () => {
  const world = await World.serving({ forwardTo: '10.0.0.1' });
  world.fallback = silent;
  expect(await world.ask('gone.example')).toMatchObject({ rcode: 'SERVFAIL', tookMs: 3000 });
  expect(world.asked.map(({ at }) => at)).toEqual([0, 1000, 2000]);
  for (let index = 0; index < 100; index++) world.send(newName());
  await world.clock.advance(3000);
  expect(world.runtime.logged).toContain('[ERROR] plugin/errors: 2 gone.example. A: 10.0.0.1:53: i/o timeout');
  expect(world.runtime.logged.match(/plugin\/errors/g)).toHaveLength(10);
});

test('maxConcurrent refuses misses only, is not cached, and a noisy client cannot keep another out', async () => {
  const world = await World.serving({ maxConcurrent: 10 });
  await world.ask('cached.example');
  world.fallback = (query) => ({ ...always('192.0.2.1')(query), delayMs: 300 });
  const noisy = Array.from({ length: 30 }, (_, index) => world.send(`noisy${index}.example`));
  expect(noisy.filter(({ reply }) => reply?.rcode === 'REFUSED')).toHaveLength(20);
  expect(world.send('cached.example').reply.rcode).toBe('NOERROR');
  expect((await world.ask('quiet.example', 'A', { client: '10.244.0.9' })).rcode).toBe('NOERROR');
  expect(noisy.filter(({ reply }) => reply.rcode === 'NOERROR')).toHaveLength(9);
  expect((await world.ask('noisy29.example')).rcode).toBe('NOERROR');
  expect(await world.runtime.metric('coredns_forward_max_concurrent_rejects_total')).toBe(21);
});

test('an upstream that loops is dropped, and taken back when it no longer does', async () => {
  const world = new World();
  world.upstreams['10.0.0.1'] = (query) => {
    const [{ name, type }] = query.questions;
    world.clock.after(1, () => world.send(name, type));
    return { rcode: 'REFUSED', delayMs: 5 };
  };
  await world.configure({ forwardTo });
  await world.clock.advance(100);
  expect(world.runtime.logged).toContain('forwarding loop in zone .: 10.0.0.1:53');
  expect(await askMany(world, 1)).toEqual([2]);
  delete world.upstreams['10.0.0.1'];
  await world.clock.advance(11_000);
  expect(await askMany(world, 1)).toEqual([1]);
});

test.each([
  ['relays a failure', 'forward . 10.0.0.1 10.0.0.2 {\n policy sequential\n }', 'SERVFAIL', [1]],
  ['fails over', 'forward . 10.0.0.1 10.0.0.2 {\n policy sequential\n failover SERVFAIL\n }', 'NOERROR', [1, 2]],
  ['passes to the next forward', 'forward . 10.0.0.1 {\n next SERVFAIL\n }\n forward . 10.0.0.3', 'NOERROR', [1, 3]],
  ['leaves out a zone', 'forward . 10.0.0.1 {\n except example\n }\n forward . 10.0.0.2', 'NOERROR', [2]],
])("a Corefile's forward %s", async (_, forward, rcode, asked) => {
  const world = await World.serving(`.:53 {\n ${forward}\n}`);
  await askMany(world, 1);
  world.upstreams['10.0.0.1'] = () => ({ rcode: 'SERVFAIL' });
  expect([(await world.ask(newName())).rcode, lastOctets(world)]).toEqual([rcode, asked]);
});
