import { readdirSync, readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { parse } from 'jsonc-parser';
import { expect, test } from 'vitest';
import { validate } from '../support/configs.js';
import { fixture, repoPath } from '../support/fixtures.js';

const schema = JSON.parse(readFileSync(repoPath('localdnsconfig.schema.json'), 'utf8'));
const editor = new Ajv({ strictTypes: false, keywords: ['allowComments', 'allowTrailingCommas', 'doNotSuggest'] });
const editorAccepts = editor.compile(schema);
const read = (file) => validate(JSON.stringify(file));

const { settings, zone, filter } = schema.definitions;
const inZone = (keys) => ({ mode: 'Required', kubeDNSOverrides: [{ zone: 'corp.example', ...keys }] });
/** Each kind of object, with a valid file that has these keys in one. */
const OBJECTS = [
  ['the top level', settings, (keys) => ({ mode: 'Required', ...keys })],
  ['a zone', zone, inZone],
  ['a health check', zone.properties.healthCheck, (keys) => inZone({ healthCheck: keys })],
  ['a filter', filter, (keys) => ({ mode: 'Required', filters: [{ name: 'a', deny: ['a.example'], ...keys }] })],
];
const KEYS = OBJECTS.flatMap(([, { properties }, fileWith]) =>
  Object.entries(properties).map(([key, property]) => [key, property, (value) => fileWith({ [key]: value })]),
);

/** The reader lists all that it takes when it refuses something. */
async function choicesFor(file) {
  expect(editorAccepts(file)).toBe(false);
  const { errors } = await read(file);
  return /one of: (.*)/.exec(errors[0])[1].split(', ').sort();
}

test.each(OBJECTS)('the schema has the keys that %s may have, and no other', async (_, { properties }, fileWith) => {
  const keys = Object.keys(properties).filter((key) => key !== '$schema');
  expect(keys.sort()).toEqual(await choicesFor(fileWith({ unheardOf: 1 })));
});

test.each(KEYS)('the schema describes %s as the agent reads it', async (_, property, fileWith) => {
  const { description, enum: choices, examples = [], maximum, default: byDefault } = property;
  expect(description).toMatch(/^[A-Z].{15,}\.$/);
  if (choices) expect(choices.toSorted()).toEqual(await choicesFor(fileWith('unheard-of')));
  if (byDefault !== undefined)
    expect((await read(fileWith(byDefault))).config).toEqual((await read(fileWith(undefined))).config);

  const verdicts = async (value) => [editorAccepts(fileWith(value)), (await read(fileWith(value))).errors.length === 0];
  for (const value of [...examples, ...(choices ?? []), ...(maximum ? [0, maximum] : [])])
    expect(await verdicts(value), JSON.stringify(value)).toEqual([true, true]);
  for (const value of maximum ? [-1, 0.5, maximum + 1] : []) expect(await verdicts(value)).toEqual([false, false]);
  if (property.type === 'boolean')
    expect([await verdicts(true), await verdicts(7)].flat()).toEqual([true, true, false, false]);
});

// The other sample has the loose spellings, which the agent forgives and an editor should correct.
const SAMPLES = readdirSync(fixture('samples')).filter((name) => name.endsWith('.json') && !name.includes('spellings'));

test.each([
  'manifests/base/agent/localdnsconfig.json',
  'manifests/systemd/localdnsconfig.json',
  ...SAMPLES.map((name) => `test/fixtures/samples/${name}`),
])('an editor finds no fault in %s', (path) => {
  editorAccepts({ ...parse(readFileSync(repoPath(path), 'utf8')), $schema: 'localdnsconfig.schema.json' });
  expect(editorAccepts.errors).toBeNull();
});
