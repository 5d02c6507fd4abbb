import { statSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { service } from '../../scripts/lab/objects.js';
import { ApiSource } from '../../src/cluster/api-source.js';
import { restoreRecords } from '../../src/cluster/saved-records.js';
import { RecordStore } from '../../src/cluster/store.js';
import { ApiError } from '../../src/kube/client.js';
import { settle } from '../support/fake-clock.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';
import { timePassesWith } from '../support/slices.js';

const page = (names, metadata) =>
  JSON.stringify({
    metadata: { resourceVersion: '10', ...metadata },
    items: names.map((name) => service(`a/${name}`, '10.0.0.1')),
  });
const event = (type, object, resourceVersion) =>
  `${JSON.stringify({ type, object: { ...object, metadata: { ...object.metadata, resourceVersion } } })}\n`;

/** A source whose every request waits for the test to answer or fail it. */
async function watching() {
  const runtime = testRuntime();
  const requests = [];
  const open = (path) =>
    new Promise((resolve, reject) =>
      requests.push({ query: new URL(path, 'http://api').searchParams, at: runtime.clock.now(), resolve, reject }),
    );
  const options = {
    kinds: ['Service'],
    labels: [],
    namespaceLabels: [],
    savePath: join(testLab().root, 'records'),
    connect: async () => ({ open }),
  };
  const source = new ApiSource(options, runtime);
  onTestFinished(() => source.close());
  await source.start();
  const pass = async (ms = 0) => {
    for (let turn = 0; turn < 20; turn++) await settle();
    await runtime.clock.advance(ms);
  };
  const reply = async (text) => {
    const body = new PassThrough({ encoding: 'utf8' });
    requests.at(-1).resolve(body);
    if (text !== undefined) body.end(text);
    await pass();
    return body;
  };
  return {
    runtime,
    savePath: options.savePath,
    source,
    requests,
    reply,
    pass,
    names: () => [...source.store.ofKind('Service').keys()],
    last: () => Object.fromEntries(requests.at(-1).query),
  };
}

test('a paged list is followed by watches that resume from the last bookmark', async () => {
  const { source, reply, pass, names, last, runtime } = await watching();
  await reply(page(['one'], { continue: 'a&b' }));
  expect([source.state, last()]).toEqual(['empty', { limit: '250', continue: 'a&b' }]);
  await reply(page(['two']));
  expect([source.state, last()]).toMatchObject([
    'synced',
    { watch: 'true', allowWatchBookmarks: 'true', resourceVersion: '10', timeoutSeconds: expect.any(String) },
  ]);
  const stream = await reply();
  const events =
    event('DELETED', service('a/one', '10.0.0.1'), '11') +
    event('MODIFIED', service('a/two', 'nonsense'), '12') +
    event('ADDED', service('a/three', 'None'), '13') +
    event('BOOKMARK', {}, '20');
  for (const piece of events.match(/[\s\S]{1,50}/g)) stream.write(piece);
  await pass(2000);
  stream.end();
  await pass();
  expect([names(), last().resourceVersion, source.live]).toEqual([['a/three'], '20', true]);
  expect(await runtime.metric('neardns_cluster_malformed_objects_total')).toBe(1);
});

test('a 410 leads to a relist, which takes effect whole or not at all', async () => {
  const { source, requests, reply, pass, names, last } = await watching();
  await reply(page(['old', 'kept']));
  await reply(event('ERROR', { code: 410, message: 'too old' }));
  await pass(1000);
  await reply(page(['half'], { continue: 'x' }));
  requests.at(-1).reject(new ApiError(410, 'the list has expired'));
  await pass(1000);
  await reply('{"kind": "Status", "metadata": {}}');
  await pass(1000);
  expect([names(), source.live, source.ageSeconds, last()]).toEqual([['a/old', 'a/kept'], false, 3, { limit: '250' }]);
  await reply(page(['kept', 'new']));
  expect(names()).toEqual(['a/kept', 'a/new']);
});

test('failures back off to at most 10 s, and Retry-After is obeyed', async () => {
  const { requests, reply, pass } = await watching();
  await reply(page([]));
  const gapAfter = async (fail) => {
    const { length } = requests;
    await fail();
    while (requests.length === length) await pass(100);
    return requests.at(-1).at - requests.at(-2).at;
  };
  const gaps = [];
  for (let round = 0; round < 10; round++)
    gaps.push(await gapAfter(() => (round % 2 ? reply('') : requests.at(-1).reject(new ApiError(500, 'no')))));
  expect([Math.min(...gaps) >= 100, Math.max(...gaps) <= 10_100, gaps.at(-1) >= 5000]).toEqual([true, true, true]);
  expect(await gapAfter(() => requests.at(-1).reject(new ApiError(429, 'later', 30_000)))).toBeGreaterThanOrEqual(
    30_000,
  );
});

test("only the first list may come from the server's cache, and a 429 does not use that up", async () => {
  const { requests, reply, pass, last } = await watching();
  requests.at(-1).reject(new ApiError(429, 'later'));
  await pass(1000);
  expect(last()).toEqual({ limit: '250', resourceVersion: '0' });
  await reply(page(['cut', 'short']).slice(0, -9));
  await pass(1000);
  expect(last()).toEqual({ limit: '250' });
});

test('a list goes on from the page that was refused, after Retry-After', async () => {
  const { requests, reply, pass, names, last } = await watching();
  await reply(page(['one'], { continue: 'second' }));
  await reply(page(['two'], { continue: 'third' }));
  requests.at(-1).reject(new ApiError(429, 'later', 5000));
  await pass(4900);
  expect(requests).toHaveLength(3);
  await pass(100);
  expect([requests.length, last().continue]).toEqual([4, 'third']);
  await reply(page(['three']));
  expect(names()).toEqual(['a/one', 'a/two', 'a/three']);
});

const numbered = (first, count) => Array.from({ length: count }, (_, index) => `s${first + index}`);

/** Counts the changes to the store, each of which seems to take 10 µs. */
async function changesDuring(source, action) {
  const set = vi.spyOn(source.store, 'set');
  timePassesWith(() => set.mock.calls.length);
  let mostInTurn = 0;
  const acting = action();
  for (let turn = 0, before = 0; turn < 300; turn++, before = set.mock.calls.length) {
    await settle();
    mostInTurn = Math.max(mostInTurn, set.mock.calls.length - before);
  }
  await acting;
  return { total: set.mock.calls.length, mostInTurn };
}

test('a burst of events pauses for queries', async () => {
  const { source, reply } = await watching();
  await reply(page([]));
  const events = numbered(0, 3000).map((name) => event('ADDED', service(`a/${name}`, '10.0.0.1'), '11'));
  const { total, mostInTurn } = await changesDuring(source, () => reply(events.join('')));
  expect([total, mostInTurn < 700]).toEqual([3000, true]);
});

test('a relist touches only what differs, and pauses for queries', async () => {
  const { source, reply, pass, names } = await watching();
  await reply(page(numbered(0, 3000)));
  await until('the list', () => source.state === 'synced');
  await reply(event('ERROR', { code: 410, message: 'too old' }));
  await pass(1000);
  const { total, mostInTurn } = await changesDuring(source, () => reply(page(numbered(1500, 3000))));
  expect([total, mostInTurn < 700]).toEqual([3000, true]);
  expect(names()).toEqual(numbered(1500, 3000).map((name) => `a/${name}`));
});

test('at one change a second, large records are saved at a rate of under 1 GiB a day', async () => {
  const { source, reply, pass, savePath } = await watching();
  await reply(page(numbered(0, 2000)));
  await until('the list', () => source.state === 'synced');
  const stream = await reply();
  const save = vi.spyOn(source.saver, 'flush');
  const seconds = 300;
  for (let second = 0; second < seconds; second++) {
    stream.write(event('MODIFIED', service('a/s0', `10.0.1.${second % 2}`), '11'));
    await pass(1000);
    await save.mock.results.at(-1)?.value;
  }
  expect(save.mock.calls.length).toBeGreaterThan(2);
  expect((save.mock.calls.length * statSync(savePath).size * 86_400) / seconds).toBeLessThan(2 ** 30);
});

test('records that near the memory limit are reported once, with what to set', async () => {
  const limit = vi.spyOn(process, 'constrainedMemory').mockReturnValue(16 * 2 ** 20);
  const rss = vi.spyOn(process.memoryUsage, 'rss').mockReturnValue(14 * 2 ** 20);
  onTestFinished(() => [limit, rss].forEach((spy) => void spy.mockRestore()));
  const { runtime, reply, names } = await watching();
  await reply(page(['one']));
  expect(runtime.logged).not.toMatch(/memory/);
  rss.mockReturnValue(15 * 2 ** 20);
  await reply(
    numbered(0, 3000)
      .map((name) => event('ADDED', service(`a/${name}`, '10.0.1.1'), '11'))
      .join(''),
  );
  await until('the events', () => names().length > 3000);
  expect(runtime.logged.match(/memory limit of 16 MiB. Fix: raise resources.limits.memory to 32Mi/g)).toHaveLength(1);
});

test('restoring saved records pauses for queries', async () => {
  const { source, reply, savePath } = await watching();
  await reply(page(numbered(0, 1000)));
  await until('the list', () => source.state === 'synced');
  await source.save();
  const store = new RecordStore();
  timePassesWith(() => store.ofKind('Service').size);
  const restored = restoreRecords(savePath, store, 0);
  const sizes = new Set();
  while (!sizes.has(1000)) sizes.add(await settle().then(() => store.ofKind('Service').size));
  await restored;
  expect([...sizes].filter((size) => size > 0 && size < 1000).length).toBeGreaterThan(0);
});
