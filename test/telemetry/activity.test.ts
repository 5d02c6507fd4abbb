import { text as textOf } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { encodeQuery } from '../../scripts/lab/client.js';
import { Activity } from '../../src/telemetry/activity.js';
import { TopList } from '../../src/telemetry/top-list.js';
import { World } from '../support/world.js';

test('one flooding client of 50 stands out, a rare failure is counted, and neither becomes a label', async () => {
  const world = await World.serving({});
  await world.ask('busy.example');
  const query = encodeQuery('busy.example');
  for (let index = 0; index < 40_000; index++)
    world.sendBytes(Buffer.from(query), { client: `10.244.0.${index % 4 ? 7 : index % 50}` });
  world.fallback = () => ({ rcode: 'SERVFAIL' });
  await world.ask('broken.example');
  const top = world.applier.activity.snapshot(3);
  expect(top).toMatchObject({ queries: 40_002, failingNames: [{ key: 'broken.example. SERVFAIL', count: 1 }] });
  expect([top.clients[0].key, top.names[0].key]).toEqual(['10.244.0.7', 'busy.example.']);
  expect(top.clients[0].count).toBeGreaterThan(20_000);
  expect(top.clients[0].count).toBeLessThanOrEqual(30_000);
  expect(await textOf(world.runtime.metrics.render())).not.toMatch(/10\.244|busy\.example/);
  await world.clock.advance(300_000);
  expect(world.applier.activity.snapshot(3)).toMatchObject({ queries: 0, clients: [] });
});

test('a list is bounded, and keeps its heavy keys among endless light ones', () => {
  const list = new TopList();
  for (let index = 0; index < 50_000; index++) list.add(index % 20 ? `key${index}` : 'heavy', 1);
  expect(list.top(1)).toEqual([{ key: 'heavy', count: 2500 }]);
  expect(list.top(1e6).length).toBeLessThanOrEqual(512);
});

/** Observes `perSecond` queries a second, each as `queryAt(index)` describes it, and returns the lists. */
function observe(seconds, perSecond, queryAt) {
  let now = 0;
  const activity = new Activity({ now: () => now });
  for (let index = 0; index < seconds * perSecond; index++) {
    now = (index * 1000) / perSecond;
    const { name, client = '10.244.0.2', source = 'forward', rcode = 0 } = queryAt(index);
    const answer = { source, rcode, conclusive: rcode === 0 || rcode === 3 };
    activity.observe({ name, client: { address: client }, receivedAt: now, retain() {} }, answer, { durationMs: 1 });
  }
  return activity.snapshot(200);
}

test.each([
  ['one new label', (index) => `n${index}.flood.example.`, ['*.flood.example.']],
  ['two new labels', (index) => `a${index}.b${index}.tunnel.example.`, ['*.tunnel.example.']],
  ['reverse names', (index) => `${index % 256}.${index >> 8}.20.10.in-addr.arpa.`, undefined],
  [
    'a search list',
    (index) => `n${index}.flood.${['shop.svc.', 'svc.', ''][index % 3]}cluster.local.`,
    ['*.flood.cluster.local.', '*.flood.shop.svc.cluster.local.', '*.flood.svc.cluster.local.'],
  ],
])('a flood with %s is grouped under its suffix', (_, nameAt, suffixes) => {
  const { names, missingNames } = observe(10, 1500, (index) => ({ name: nameAt(index), rcode: 3 }));
  for (const list of [names, missingNames]) {
    if (suffixes) expect(list.map(({ key }) => key).sort()).toEqual(suffixes);
    else expect(list[0].key).toMatch(/^\*\.(\d+\.)?20\.10\.in-addr\.arpa\.$/);
    const total = list.reduce((sum, { count }) => sum + count, 0);
    expect(total).toBeLessThanOrEqual(15_000);
    expect(total).toBeGreaterThan(suffixes ? 12_000 : 5000);
  }
});

test('a refused flood is grouped with its rcode, and hides no busy name under the same suffix', () => {
  const top = observe(4, 1000, (index) =>
    index % 100 ? { name: `n${index}.example.`, rcode: 5 } : { name: 'api.example.', source: 'cache' },
  );
  expect(top.failingNames).toEqual([{ key: '*.example. REFUSED', count: 3960, group: true }]);
  expect(top.names).toEqual([
    { key: '*.example.', count: 3960, group: true },
    { key: 'api.example.', count: 40 },
  ]);
});

test.each([100, 1500, 30_000])('at %i queries a second, no count is above the truth', (perSecond) => {
  const truth = new Map();
  const top = observe(4, perSecond, (index) => {
    const name = `n${Math.floor(1 / (((index * 0.618_034) % 1) + 1e-6))}.example.`;
    const client = `10.244.0.${index % 2 ? 7 : index % 200}`;
    for (const key of [name, client]) truth.set(key, (truth.get(key) ?? 0) + 1);
    return { name, client, source: 'cache' };
  });
  expect([...top.names, ...top.clients].filter(({ key, count }) => count > truth.get(key))).toEqual([]);
  expect(top.clients[0].count).toBeGreaterThan(0.7 * truth.get('10.244.0.7'));
});

test("queries are logged in CoreDNS's format, and counted under its names", async () => {
  const world = await World.serving({ queryLogging: 'Log' });
  await world.ask('Www.example', 'A', { edns: 4096 });
  expect(world.runtime.logged).toContain(
    '[INFO] 10.244.0.2:40000 - 4660 "A IN www.example. udp 40 false 4096" NOERROR qr,rd,ra 56 0s\n',
  );
  const labels = 'server="dns://127.0.0.11:53",zone=".",view=""';
  const text = await textOf(world.runtime.metrics.render());
  expect(text).toContain(`coredns_dns_requests_total{${labels},proto="udp",family="1",type="A"} 1\n`);
  expect(text).toContain(`coredns_dns_responses_total{${labels},rcode="NOERROR",plugin="forward"} 1\n`);
  expect(text).toContain(`coredns_dns_request_duration_seconds_bucket{${labels},le="8.192"} 1\n`);
});
