import { expect, test } from 'vitest';
import { traceMount } from '../../src/kube/mounts.js';

const CONFIG_MAPS = {
  one: { data: { file: 'from one', empty: '', marked: '\ufeffno mark' }, binaryData: { bytes: btoa('from bytes') } },
  two: { data: { file: 'from two', extra: 'only in two' } },
};
const named = (name, items) => ({ configMap: { name, items } });
const projected = (...sources) => ({ projected: { sources } });
const SECRET = { secret: { secretName: 'keys' } };
const NESTED = [{ key: 'file', path: 'sub/renamed' }];

/** Each mount is its path, its volume, and any further fields. */
function trace(path, mounts, container) {
  const volumeMounts = mounts.map(([mountPath, , fields], index) => ({ name: `v${index}`, mountPath, ...fields }));
  const volumes = mounts.map(([, volume], index) => ({ name: `v${index}`, ...volume }));
  return traceMount(path, { volumeMounts, ...container }, volumes, async (name) => CONFIG_MAPS[name]);
}

// biome-ignore format: Each case keeps a line of its own.
test.each([
  ['a key', '/etc/a/file', [['/etc/a', named('one')]], 'one', 'from one'],
  ['a mount with a final slash', '/etc/a/file', [['/etc/a/', named('one')]], 'one', 'from one'],
  ['an empty file', '/etc/a/empty', [['/etc/a', named('one')]], 'one', ''],
  ['a byte order mark', '/etc/a/marked', [['/etc/a', named('one')]], 'one', 'no mark'],
  ['binaryData', '/etc/a/bytes', [['/etc/a', named('one')]], 'one', 'from bytes'],
  ['an item at a nested path', '/etc/a/sub/renamed', [['/etc/a', named('one', NESTED)]], 'one', 'from one'],
  ['the deeper of two mounts', '/etc/a/b/file', [['/etc/a', named('one')], ['/etc/a/b', named('two')]], 'two', 'from two'],
  ['the last projected source', '/etc/a/file', [['/etc/a', projected(named('one'), named('two'))]], 'two', 'from two'],
  ['the only source with the key', '/etc/a/extra', [['/etc/a', projected(named('two'), named('gone'), SECRET)]], 'two', 'only in two'],
  ['a missing key', '/etc/a/extra', [['/etc/a', named('one')]], 'one', undefined],
  ['a missing ConfigMap', '/etc/a/file', [['/etc/a', projected(named('gone'), named('lost'))]], 'gone', undefined],
])('traces %s', async (_, path, mounts, configMap, text) => {
  expect(await trace(path, mounts)).toEqual({ configMap, text, hasSubPath: false });
});

test.each([
  ['file', '/etc/Corefile', [['/etc/Corefile', named('one'), { subPath: 'file' }]]],
  ['directory', '/etc/a/renamed', [['/etc/a', named('one', NESTED), { subPath: 'sub' }]]],
])('traces a subPath that names a %s', async (_, path, mounts) => {
  expect(await trace(path, mounts)).toEqual({ configMap: 'one', text: 'from one', hasSubPath: true });
});

test("a relative path starts at the container's working directory", async () => {
  expect(await trace('file', [['/etc/a', named('one')]], { workingDir: '/etc/a' })).toMatchObject({ text: 'from one' });
  expect(await trace('file', [[process.cwd(), named('one')]])).toBeUndefined();
});

// biome-ignore format: Each case keeps a line of its own.
test.each([
  ['a path beside the mount', '/etc/ab/file', [['/etc/a', named('one')]]],
  ['the directory above the mount', '/etc', [['/etc/a', named('one')]]],
  ['a key that the items leave out', '/etc/a/file', [['/etc/a', named('one', NESTED)]]],
  ['a file under a deeper mount of a Secret', '/etc/a/b/file', [['/etc/a', named('one')], ['/etc/a/b', SECRET]]],
  ['a file that a projected Secret may hold', '/etc/a/key', [['/etc/a', projected(named('one'), SECRET)]]],
  ['a subPathExpr', '/etc/a/file', [['/etc/a', named('one'), { subPathExpr: '$(POD)' }]]],
])('names no ConfigMap for %s', async (_, path, mounts) => {
  expect(await trace(path, mounts)).toBeUndefined();
});
