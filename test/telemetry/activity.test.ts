import { expect, test } from 'vitest';
import { encodeQuery } from '../../scripts/lab/client.mjs';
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
  const top = world.assembly.activity.snapshot(3);
  expect(top).toMatchObject({ queries: 40_002, failingNames: [{ key: 'broken.example. SERVFAIL', count: 1 }] });
  expect([top.clients[0].key, top.names[0].key]).toEqual(['10.244.0.7', 'busy.example.']);
  expect(Math.abs(top.clients[0].count / 30_000 - 1)).toBeLessThan(0.3);
  expect(await world.runtime.metrics.render()).not.toMatch(/10\.244|busy\.example/);
  await world.clock.advance(300_000);
  expect(world.assembly.activity.snapshot(3)).toMatchObject({ queries: 0, clients: [] });
});

test('a list is bounded, and keeps its heavy keys among endless light ones', () => {
  const list = new TopList();
  for (let index = 0; index < 50_000; index++) list.add(index % 20 ? `key${index}` : 'heavy', 1);
  expect(list.top(1)).toEqual([{ key: 'heavy', count: 2500 }]);
  expect(list.top(1e6).length).toBeLessThanOrEqual(512);
});

test("queries are logged in CoreDNS's format, and counted under its names", async () => {
  const world = await World.serving({ queryLogging: 'Log' });
  await world.ask('Www.example', 'A', { edns: 4096 });
  expect(world.runtime.logged).toContain(
    '[INFO] 10.244.0.2:40000 - 4660 "A IN www.example. udp 40 false 4096" NOERROR qr,rd,ra 56 0s\n',
  );
  const labels = 'server="dns://127.0.0.11:53",zone=".",view=""';
  const text = await world.runtime.metrics.render();
  expect(text).toContain(`coredns_dns_requests_total{${labels},proto="udp",family="1",type="A"} 1\n`);
  expect(text).toContain(`coredns_dns_responses_total{${labels},rcode="NOERROR",plugin="forward"} 1\n`);
  expect(text).toContain(`coredns_dns_request_duration_seconds_bucket{${labels},le="8.192"} 1\n`);
});
