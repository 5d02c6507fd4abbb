import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { restoreRecords } from '../../src/cluster/saved-records.js';
import { RecordStore } from '../../src/cluster/store.js';
import { loadConfig } from '../../src/config/load.js';
import { realSources, replayedSources } from '../../src/config/sources.js';
import { loadLastGood } from '../../src/daemon/last-good.js';
import { restoreCache, saveCache } from '../../src/stages/cache/saved-cache.js';
import { expectRecorded, RECORDED } from '../support/answers.js';
import { fixture, readFixture } from '../support/fixtures.js';
import { holds, mutationsOf } from '../support/properties.js';
import { emptyResolver } from '../support/replica.js';
import { silent } from '../support/replies.js';
import { sharedLab } from '../support/servers.js';
import { World } from '../support/world.js';

// Every release must open these files whole. When a format changes, add a fixture; never edit one.

const lab = sharedLab();
const SAVED_AT = Date.UTC(2026, 0, 1);

async function restoredWorld(path, secondsLater) {
  const world = await World.serving();
  world.clock.wallOffset = SAVED_AT + secondsLater * 1000;
  world.fallback = silent;
  const { store, serving } = world.applier;
  return { world, counts: await restoreCache(path, store, serving.savedZones(), world.clock) };
}

test.each([1, 2, 3])('a cache of format %i opens whole, with its ages, and saves again as it was', async (format) => {
  const { world, counts } = await restoredWorld(fixture(`saved/cache-v${format}.jsonl`), 10);
  expect(counts).toEqual({ kept: 4, dropped: 0 });
  // The entry was saved with a TTL of 60 s, under a higher cap than today's.
  expect(world.send('www.example').reply.answer).toEqual(['www.example. 20 IN A 192.0.2.1']);
  expect(world.send('www.example', 'A', { dnssecOk: true }).reply.data).toEqual(['192.0.2.1']);
  expect(world.send('nope.example').reply.rcode).toBe('NXDOMAIN');
  expect(world.send('hello.demo.svc.cluster.local').reply.ttls).toEqual([20]);
  await saveCache(join(lab.root, 'again'), world.applier.store, world.applier.serving.savedZones(), world.clock);
  expect((await restoredWorld(join(lab.root, 'again'), 20)).world.send('www.example').reply.ttls).toEqual([10]);
});

test('an answer that was fetched without AD is still known for one after a restart', async () => {
  const { world } = await restoredWorld(fixture('saved/cache-v3.jsonl'), 10);
  expect([{}, { flags: 32 }].map((client) => world.send('www.example', 'A', client).reply?.rcode)).toEqual([
    'NOERROR',
    undefined,
  ]);
});

test.each([600, -600])('%i seconds later by the clock, its entries serve only as stale answers', async (seconds) => {
  const { world } = await restoredWorld(fixture('saved/cache-v1.jsonl'), seconds);
  expect(await world.ask('www.example')).toMatchObject({ data: ['192.0.2.1'], ttls: [5], tookMs: 1800 });
});

test('records of format 1 open whole, for up to a day', async () => {
  const world = await emptyResolver();
  expect(await restoreRecords(fixture('saved/records-v1.jsonl'), world.store, SAVED_AT + 5000)).toBe(5000);
  const lines = RECORDED.filter(
    ({ note, pods, answer }) => !note && (pods === 'verified' || /\.svc\.cluster\.local\.$/.test(answer[0] ?? '')),
  );
  for (const line of lines.filter(({ type }) => type !== 'NS'))
    expectRecorded(line, await world.ask(line.name, line.type, { tcp: true }));
  await expect(
    restoreRecords(fixture('saved/records-v1.jsonl'), new RecordStore(), SAVED_AT + 25 * 3_600_000),
  ).rejects.toThrow(/24 hours/);
});

test('a configuration of format 1 opens whole, with its imports', async () => {
  const { items } = await loadLastGood(fixture('saved/configuration-v1.jsonl'));
  const { config } = await loadConfig('/etc/coredns/Corefile', {
    clusterDomain: 'cluster.local.',
    sources: replayedSources(items, realSources),
  });
  expect(config.zones.map(({ name }) => name)).toEqual(['.', 'corp.example.']);
});

test('a file of a later format is refused with both versions', async () => {
  const later = lab.file('later', readFixture('saved/configuration-v1.jsonl').replace('"version":1', '"version":2'));
  await expect(loadLastGood(later)).rejects.toThrow('its format version is 2, and this release reads up to 1');
});

test('a damaged file is refused whole', async () => {
  const original = readFixture('saved/cache-v1.jsonl');
  const { applier, clock } = await World.serving();
  await holds(
    fc.asyncProperty(mutationsOf([original]), async (bytes) => {
      fc.pre(!String(bytes).startsWith(original));
      await expect(
        restoreCache(lab.file('damaged', bytes), applier.store, applier.serving.savedZones(), clock),
      ).rejects.toThrow();
      expect(applier.store.size).toBe(0);
    }),
    200,
  );
});
