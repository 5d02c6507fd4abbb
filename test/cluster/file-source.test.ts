import yaml from 'js-yaml';
import { expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { largeCluster, list, service } from '../../scripts/lab/objects.js';
import { FileSource } from '../../src/cluster/file-source.js';
import { readManifestFile } from '../../src/kube/manifest-file.js';
import { NeedsWholeFile, streamManifestFile } from '../../src/kube/manifest-stream.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';

const MIB = 2 ** 20;
const TRICKY = { annotations: { note: 'items:\n- a\n\n# b\n---\n"}],{"kind":"PodList"\\' } };
const OBJECTS = [service('a/tricky', '10.0.0.1', TRICKY), ...largeCluster(400)];
const unnamed = OBJECTS.filter(({ kind }) => kind === 'Service').map(({ kind, ...rest }) => rest);
const dump = (value, options) => yaml.dump(value, { noRefs: true, noArrayIndent: true, sortKeys: true, ...options });
const kubectlYaml = dump(list(OBJECTS));
const kubectlJson = JSON.stringify({ apiVersion: 'v1', items: OBJECTS, kind: 'List' }, undefined, 4);

async function streamed(path) {
  const batches = [];
  for await (const batch of streamManifestFile(path)) batches.push(batch);
  return batches;
}

async function serving(text, limitMib = 0) {
  const limit = vi.spyOn(process, 'constrainedMemory').mockReturnValue(limitMib * MIB);
  const lab = testLab();
  const runtime = testRuntime();
  const source = new FileSource(lab.file('records', text), { labels: [], namespaceLabels: [] }, runtime);
  limit.mockRestore();
  onTestFinished(() => source.close());
  await source.start();
  const change = async (next, logged) => {
    lab.file('records', next);
    await runtime.clock.advance(1000);
    await until(logged, () => logged.test(runtime.logged));
  };
  return { store: source.store, change };
}

test.each(
  Object.entries({
    "kubectl's YAML": kubectlYaml,
    'indented YAML with comments': `# top\n${dump(list(OBJECTS), { noArrayIndent: false }).replace('items:\n', 'items: # all\n\n# first\n')}`,
    'YAML documents': OBJECTS.map((object) => `--- # next\n${dump(object)}`).join(''),
    'two YAML lists from Windows': `\uFEFF${kubectlYaml}---\n${kubectlYaml}...\n`.replaceAll('\n', '\r\n'),
    'a YAML ServiceList': dump({ kind: 'ServiceList', items: unnamed }),
    "kubectl's JSON": kubectlJson,
    'JSON in UTF-16': Buffer.from(`\uFEFF${kubectlJson}`, 'utf16le'),
    'JSON with trailing commas': kubectlJson.replaceAll('"port": 80\n', '"port": 80,\n'),
    'a JSON array': JSON.stringify(OBJECTS),
    'JSON lines': OBJECTS.map((object) => JSON.stringify(object)).join('\n'),
    "the API server's ServiceList": JSON.stringify({ kind: 'ServiceList', items: [...unnamed, ...unnamed] }),
  }),
)('%s is parsed a part at a time, and gives what it gives whole', async (name, text) => {
  const path = testLab().file('records', text);
  const [batches, whole] = [await streamed(path), readManifestFile(path)];
  expect(JSON.stringify(batches.flat())).toBe(JSON.stringify(whole));
  // These items wait for the kind that comes after them.
  if (name !== 'a YAML ServiceList')
    expect(Math.max(...batches.map(({ length }) => length))).toBeLessThan(0.75 * whole.length);
});

test.each([
  ['YAML', kubectlYaml.replace('name: svc300\n', 'name: svc300: x\n')],
  ['YAML after the items', `${kubectlYaml}a: b: c\n`],
  ['JSON', kubectlJson.replace('"svc300",', '"svc300",,').replace('"svc300"\n', '"svc300",,\n')],
  ['JSON after the items', kubectlJson.replace('"kind": "List"', '"kind": "List",,')],
  ['JSON that is cut short', kubectlJson.slice(0, kubectlJson.indexOf('svc300'))],
])('a fault in %s is reported on its line', async (name, text) => {
  const path = testLab().file('records', text);
  const line = text.slice(0, text.search(/: [xb]\b|,,|$/)).split('\n').length;
  await expect(streamed(path), name).rejects.toThrow(`${path}:${line}: error: not valid YAML or JSON`);
});

test.each([
  [
    'YAML anchors',
    kubectlYaml
      .replace('- apiVersion: v1', '- apiVersion: &v v1')
      .replace(/: v1\n(?=.*Service)/g, ': *v\n')
      .replace('- apiVersion: *v', '- apiVersion: &v v1'),
  ],
  ['comments in JSON', kubectlJson.replace('"items": [', '"items": [\n# not "this ]')],
])('a file with %s is still read, in one step', async (_, text) => {
  await expect(streamed(testLab().file('records', text))).rejects.toThrow(NeedsWholeFile);
  expect((await serving(text)).store.ofKind('Service').size).toBe(401);
  await expect(serving(text + '\n'.repeat(2 * MIB), 80)).rejects.toThrow(/cannot fit.*80 MiB.*no anchors/);
});

test.each([
  ['at the top of YAML', `// Exported\n${kubectlYaml}`],
  ['before the items of YAML', kubectlYaml.replace('items:\n', 'items:\n// Exported\n')],
  ['between the items of YAML', kubectlYaml.replace(/(?<=- apiVersion.*)\n- apiVersion/s, '\n// Exported$&')],
  ['at the top of JSON', `// Exported\n${kubectlJson}`],
  ['before the items of JSON', kubectlJson.replace('"items": [', '"items": [\n// Exported')],
])('a // comment %s is refused at its line', async (_, text) => {
  const line = text.split('\n').indexOf('// Exported') + 1;
  const outcome = await serving(text).then(
    () => 'it is served',
    ({ message }) => message,
  );
  expect(outcome).toMatch(new RegExp(`:${line}: .*a comment starts with "#"`));
});

test('records that cannot fit are refused with what to set, and the previous ones keep serving', async () => {
  const { store, change } = await serving(kubectlJson.padEnd(4 * MIB), 76);
  await change(
    JSON.stringify(largeCluster(3000)),
    /cannot fit in the memory limit of 76 MiB. Fix: raise .* to 128Mi.*keep/,
  );
  expect(store.ofKind('Service').size).toBe(401);
});

test('a changed file touches only what differs, and the last of two objects counts', async () => {
  const { store, change } = await serving(kubectlYaml);
  const set = vi.spyOn(store, 'set');
  await change(dump(list([service('a/tricky', '10.0.0.2'), ...OBJECTS.slice(0, -2)])), /twice.*: 400 Services/s);
  expect([set.mock.calls.length, store.service('a', 'tricky').addresses]).toEqual([2, ['10.0.0.1']]);
});
