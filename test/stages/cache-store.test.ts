import { expect, test, vi } from 'vitest';
import { CacheScope, CacheStore, Entry, keyOf, variantOf } from '../../src/stages/cache/store.js';
import { makeAnswer } from '../../src/wire/answer.js';
import { makeQuery, SELF } from '../../src/wire/query.js';
import { settle } from '../support/fake-clock.js';
import { timePassesWith } from '../support/slices.js';

const QUESTION = { name: 'one.example.', type: 1, class: 1 };

function storeWithOneEntry() {
  const store = new CacheStore(2 ** 20);
  const scope = new CacheScope(store, 'zone', {});
  const query = makeQuery(QUESTION, SELF, 0);
  const entry = new Entry(scope, makeAnswer(QUESTION, 0, {}, 'forward').wire, variantOf(query), 'success', 0, 30);
  store.put(keyOf(scope, query), entry);
  return { store, scope, query, entry, key: keyOf(scope, query) };
}

test('a key that collides finds nothing for another name, type, class, DO bit or zone', () => {
  const { store, scope, query, entry, key } = storeWithOneEntry();
  const others = [{ name: 'two.example.' }, { name: 'one.example.org.' }, { type: 28 }, { class: 3 }].map((change) =>
    makeQuery({ ...QUESTION, ...change }, SELF, 0),
  );
  others.push(Object.assign(makeQuery(QUESTION, SELF, 0), { dnssecOk: true }));
  expect(others.map((other) => store.find(key, scope, other))).toEqual(others.map(() => undefined));
  expect([store.find(key, new CacheScope(store, 'other', {}), query), store.find(key, scope, query)]).toEqual([
    undefined,
    entry,
  ]);
});

test('a zone that has been removed holds no entry, not even from a late reply', async () => {
  const { store, scope, entry, key } = storeWithOneEntry();
  scope.close();
  await store.sweep();
  store.put(key, entry);
  expect(store.size).toBe(0);
});

test('closing 1,000 zones takes one pass over the cache, in slices, and spares the other zones', async () => {
  const store = new CacheStore(2 ** 24);
  const scopes = Array.from({ length: 1001 }, () => new CacheScope(store, 'zone', {}));
  for (let key = 0; key < 10_010; key++) store.put(key, new Entry(scopes[key % 1001], '', 0, 'success', 0, 30));
  const passes = vi.spyOn(store, 'all');
  timePassesWith(() => 10_010 - store.size);
  for (const scope of scopes.slice(1)) scope.close();
  const sizes = [store.size];
  for (let turn = 0; turn < 50; turn++) sizes.push(await settle().then(() => store.size));
  expect([sizes[0], sizes.at(-1), passes.mock.calls.length]).toEqual([10_010, 10, 1]);
  expect(Math.max(...sizes.slice(1).map((size, turn) => sizes[turn] - size))).toBeLessThanOrEqual(2000);
});

test('entries are listed for saving in slices, the oldest first, without those that have gone', async () => {
  const store = new CacheStore(10_000 * new Entry(undefined, '', 0, 'success', 0, 30).size);
  const scope = new CacheScope(store, 'zone', {});
  for (let key = 0; key < 12_000; key++) store.put(key, new Entry(scope, '', 0, 'success', 0, 30));
  for (let key = 11_000; key < 12_000; key++) store.remove(key);
  let keys = [];
  let turns = 0;
  let readings = 0;
  timePassesWith(() => 100 * readings++);
  store.byAge().then((groups) => {
    keys = groups.flat().map(({ key }) => key);
  });
  for (; keys.length === 0; turns++) await settle();
  expect([new Set(keys).size, Math.min(...keys), Math.max(...keys), turns >= 4]).toEqual([9000, 2000, 10_999, true]);
  expect(keys.filter((key, place) => Math.abs(key - 2000 - place) > 100)).toEqual([]);
});

test('a store shrinks to a budget that has fallen, and keeps its newest entries', () => {
  const { size } = new Entry(undefined, '', 0, 'success', 0, 30);
  let budget = 2000 * size;
  const store = new CacheStore(budget, () => budget);
  const scope = new CacheScope(store, 'zone', {});
  for (let key = 0; key < 3000; key++) {
    if (key === 2000) budget = 100 * size;
    store.put(key, new Entry(scope, '', 0, 'success', 0, 30));
  }
  expect([store.size, Math.min(...store.all().map(({ key }) => key)), scope.evictions.success]).toEqual([
    100, 2900, 2900,
  ]);
});
