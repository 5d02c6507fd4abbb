import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { encodeQuery } from '../../scripts/lab/client.js';
import { defaultCacheBytes } from '../../src/daemon/memory.js';
import { HISTORY_MS, matches } from '../../src/history/entries.js';
import { History, TROUBLE_SHAPE } from '../../src/history/history.js';
import { Sums } from '../../src/history/sums.js';
import { holds } from '../support/properties.js';
import { a, always, cname, empty as NODATA, denying as NXDOMAIN } from '../support/replies.js';
import { World } from '../support/world.js';

const read = async ({ applier }, audit = false) =>
  (await applier.recorder.read({ filter: { since: 0 }, audit, maxSums: 10_000 })).lookups;
const summary = async (world) => (await read(world)).map(({ kind, name, count }) => `${kind} ${name} ${count}`).sort();
const records = ({ runtime }, kind) =>
  runtime.logged
    .split('\n')
    .filter((line) => line.includes(`"log":"${kind}"`))
    .map((line) => JSON.parse(line));
const total = (sums) => sums.reduce((sum, { count }) => sum + count, 0);
const serving = (options) => World.serving({ serveStale: 'Disable', cacheDurationInSeconds: 30 }, options);

describe('the history', () => {
  test('has failed and slow lookups, and no name that resolved normally or never existed', async () => {
    const world = await serving();
    await world.ask('fine.example');
    world.fallback = NXDOMAIN;
    await world.ask('fine.example.shop.svc.cluster.local');
    world.fallback = NODATA;
    await world.ask('fine.example', 'AAAA');
    await world.ask('fine.example', 'AXFR');
    world.fallback = (query) => ({ ...always('192.0.2.1')(query), delayMs: 1200 });
    await world.ask('slow.example');
    world.fallback = () => ({ rcode: 'SERVFAIL' });
    for (const type of ['A', 'AAAA']) await world.ask('Broken.example', type);
    expect(await read(world)).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ kind: 'failed', client: '10.244.0.2', types: ['A', 'AAAA'], rcodes: ['SERVFAIL'] }),
        expect.objectContaining({ kind: 'slow', slowestMs: 1200 }),
      ]),
    );
    await world.clock.advance(120_000);
    expect(await summary(world)).toEqual(['failed broken.example. 2', 'slow slow.example. 1']);
    expect(total(records(world, 'history').flatMap(({ lookups }) => lookups))).toBe(3);
    expect(world.runtime.logged).not.toContain('fine.example');
  });

  test('counts a denial for a day after the name has resolved, for that type and on that listener', async () => {
    const world = await World.serving('. {\nforward . 10.0.0.1\n}');
    const onNode = await World.serving();
    for (const name of ['gone.example', 'emptied.example']) await world.ask(name);
    await onNode.ask('gone.example');
    world.fallback = NXDOMAIN;
    onNode.fallback = NXDOMAIN;
    for (const type of ['A', 'AAAA']) await world.ask('GONE.example', type);
    await onNode.ask('gone.example', 'A', { listener: '127.0.0.10:53' });
    world.fallback = NODATA;
    for (const type of ['A', 'AAAA', 'SRV', 'HTTPS']) await world.ask('emptied.example', type);
    await world.clock.advance(HISTORY_MS + 120_000);
    await world.ask('emptied.example');
    expect(await summary(world)).toEqual(['denied emptied.example. 1', 'denied gone.example. 2']);
    expect(await summary(onNode)).toEqual([]);
  });

  test('remembers a name through a flood of new ones, and takes no new name for a known one', async () => {
    const world = await World.serving(
      '. {\ntemplate IN A example {\nanswer "{{ .Name }} 60 IN A 192.0.2.1"\n}\ntemplate ANY ANY . {\nrcode NXDOMAIN\n}\n}',
    );
    for (const _ of ['once', 'again']) world.send('known.example');
    const flood = (zone) => {
      const query = encodeQuery(`00000.${zone}`);
      for (let index = 0; index < 60_000; index++) {
        query.write(index.toString(36).padStart(5, '0'), 13);
        world.sendBytes(Buffer.from(query));
      }
    };
    flood('example');
    flood('search');
    world.send('known.example', 'TXT');
    expect(await summary(world)).toEqual(['denied known.example. 1']);
  });

  test('logs soon after the first failure, and once a minute while failures go on', async () => {
    const world = await serving();
    world.fallback = () => ({ rcode: 'REFUSED' });
    await world.ask('broken.example');
    await world.clock.advance(2000);
    expect(records(world, 'history')).toHaveLength(1);
    for (let second = 0; second < 600; second += 5) {
      await world.ask('broken.example');
      await world.clock.advance(5000);
    }
    expect(records(world, 'history').length).toBeLessThanOrEqual(15);
    expect(total(await read(world))).toBe(121);
  });
});

const sum = (namespace, pod, name, count = 1, from = 0) => ({
  kind: 'failed',
  client: '10.0.0.1',
  namespace,
  pod,
  name,
  from,
  until: from,
  count,
  types: ['A'],
  rcodes: ['SERVFAIL'],
});

describe('a bound', () => {
  test('loses no count, and overstates none', () => {
    const item = fc.tuple(fc.nat(3), fc.nat(20), fc.nat(30), fc.integer({ min: 1, max: 9 }));
    holds(
      fc.property(fc.integer({ min: 4, max: 40 }), fc.array(item, { maxLength: 200, size: 'max' }), (limit, items) => {
        const table = new Sums('failed', limit);
        const all = items.map(([space, pod, name, count]) => sum(`n${space}`, `p${pod}`, `${name}.`, count));
        for (const each of all) table.add(each);
        const kept = table.take();
        expect([total(kept), kept.length <= limit]).toEqual([total(all), true]);
        const isSame = (each) => (other) => ['namespace', 'pod', 'name'].every((key) => other[key] === each[key]);
        expect(kept.filter((each) => each.name && each.count > total(all.filter(isSame(each))))).toEqual([]);
      }),
      100,
    );
  });

  test('keeps one rare failure through a day of new names and new pods', () => {
    const history = new History(TROUBLE_SHAPE);
    history.add({ lookups: [sum('bank', 'report-1', 'ledger.')] });
    for (let index = 0; index < 40_000; index++) {
      const pod = index % 2 ? ['shop', 'crawler'] : ['batch', `job-${index}`];
      history.add({ lookups: [sum(...pod, `n${index}.`, 5, Math.floor((index * HISTORY_MS) / 40_000))] });
    }
    const { lookups } = history.select();
    expect([total(lookups), lookups.length <= 5000]).toEqual([200_001, true]);
    expect(lookups).toContainEqual(expect.objectContaining({ pod: 'report-1', name: 'ledger.' }));
    expect(total(lookups.filter(({ pod }) => pod === 'crawler'))).toBe(100_000);
    expect([history.expire(3 * HISTORY_MS), history.select().lookups]).toEqual([true, []]);
  });

  test("that is too small for a day's slots gives up the oldest names, and no count", () => {
    const history = new History({ ...TROUBLE_SHAPE, maxSums: 100 });
    for (let time = 0; time < HISTORY_MS; time += TROUBLE_SHAPE.slotMs)
      history.add({ lookups: [sum('bank', 'report-1', 'ledger.', 2, time)] });
    const { lookups } = history.select();
    expect([total(lookups), lookups.length, lookups.filter(({ name }) => name).length]).toEqual([288, 100, 99]);
    expect(lookups.find(({ name }) => !name).from).toBe(0);
  });

  test('on events keeps the newest of each kind', () => {
    const history = new History(TROUBLE_SHAPE);
    const event = (kind, from) => ({ kind, detail: '', from, until: from });
    history.add({
      events: [event('started', 0), ...Array.from({ length: 500 }, (_, at) => event('upstream-down', at))],
    });
    const { events } = history.select();
    expect([events.length, events[0].kind, events[1].from]).toEqual([201, 'started', 300]);
  });
});

test.each([
  [{ name: 'example.' }, true],
  [{ name: 'ample.' }, false],
  [{ namespace: 'shop', pod: 'web-0' }, true],
  [{ namespace: 'bank' }, false],
  [{ pod: 'web' }, false],
  [{ pod: 'web-*' }, true],
  [{ since: 1001 }, false],
])('the filter %o matches: %s', (filter, isMatch) => {
  expect(matches(sum('shop', 'web-0', 'api.example.', 1, 1000), { since: 0, ...filter })).toBe(isMatch);
});

describe('the audit log', () => {
  const auditing = (auditLimit) => serving({ flags: { auditLog: true, auditInterval: 10_000, auditLimit } });
  /** The timer must have taken the sums. Their lines are written in slices, which only a flush waits for. */
  async function endInterval({ clock, applier: { recorder } }, ms) {
    await clock.advance(ms);
    expect(recorder.audit.peek()).toEqual([]);
    await recorder.flush();
  }

  test('has one line for each asker, outside name and interval, with the addresses given', async () => {
    const world = await auditing();
    const target = (type) => a('cdn.example', type === 'A' ? '192.0.2.7' : '2001:db8::7');
    world.fallback = ({ questions: [{ name, type }] }) => ({ answers: [cname(name, 'cdn.example'), target(type)] });
    const start = world.clock.wallNow();
    for (const type of ['A', 'AAAA', 'A', 'A']) await world.ask('Api.example', type);
    await world.ask('api.example', 'A', { client: '10.244.0.3' });
    await world.ask('api.example.shop.svc.cluster.local');
    await world.clock.advance(3000);
    await world.ask('api.example');
    await endInterval(world, 7000);
    await world.ask('api.example');
    await endInterval(world, 10_000);
    const first = { name: 'api.example.', client: '10.244.0.2', from: start, until: start + 3000, count: 5 };
    expect(records(world, 'audit')).toMatchObject([
      { ...first, types: ['A', 'AAAA'], rcodes: ['NOERROR'], addresses: ['192.0.2.7', '2001:db8::7'] },
      { client: '10.244.0.3', count: 1, addresses: ['192.0.2.7'] },
      { client: '10.244.0.2', count: 1, from: start + 10_000 },
    ]);
    expect(await read(world, true)).toMatchObject([{ count: 6 }, { count: 1 }]);
  });

  test('counts what its cap leaves out, and a flood hides no other asker', async () => {
    const world = await auditing(20);
    for (let round = 0; round < 3; round++)
      for (let index = 0; index < 100; index++) await world.ask(`n${index}.example`);
    for (const name of ['n99.example', 'quiet.example']) await world.ask(name, 'A', { client: '10.244.0.3' });
    await endInterval(world, 10_000);
    const lines = records(world, 'audit');
    const leftOut = lines.filter(({ name }) => !name);
    expect([lines.length <= 20, total(lines), leftOut.map(({ client }) => client)]).toEqual([
      true,
      302,
      ['10.244.0.2'],
    ]);
    expect(lines.filter(({ client }) => client === '10.244.0.3').map(({ name }) => name)).toEqual([
      'n99.example.',
      'quiet.example.',
    ]);
    expect(await world.runtime.metric('neardns_overflow_total', { limit: 'audit_log' })).toBe(total(leftOut));
  });

  test('agrees with a plain count, whatever is cached or read meanwhile', async () => {
    const step = fc.tuple(fc.nat(3), fc.nat(1), fc.constantFrom('A', 'TXT'), fc.nat(9));
    await holds(
      fc.asyncProperty(fc.array(step, { maxLength: 60, size: 'max' }), async (steps) => {
        const world = await auditing(10);
        const counts = {};
        for (const [name, client, type, chance] of steps) {
          await world.ask(`n${name}.example`, type, { client: `10.0.${client}.100` });
          const key = `10.0.${client}.100 n${name}.example.`;
          counts[key] = (counts[key] ?? 0) + 1;
          if (chance === 0) await read(world, true);
          if (chance === 1) await world.clock.advance(8000);
        }
        const sums = await read(world, true);
        expect(Object.fromEntries(sums.map(({ client, name, count }) => [`${client} ${name}`, count]))).toEqual(counts);
      }),
      15,
    );
  });

  test("takes its memory from the cache's share", () => {
    const limit = 192 * 2 ** 20;
    expect(defaultCacheBytes(limit) - defaultCacheBytes(limit, 0, { limit: 4096 })).toBe(16 * 2 ** 20);
  });

  test('keeps an odd name as text', async () => {
    const world = await auditing();
    await world.ask('a"\n\u001b[2J.example');
    await endInterval(world, 10_000);
    expect(records(world, 'audit')).toMatchObject([{ name: 'a\\034\\010\\027[2j.example.' }]);
  });
});
