import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { service } from '../../scripts/lab/objects.mjs';
import { ApiSource } from '../../src/cluster/api/api-source.js';
import { ApiError } from '../../src/cluster/api/client.js';
import { settle } from '../support/fake-clock.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';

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
    for (let turn = 0; turn < 5; turn++) await settle();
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
