import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { DIRECTIVES, sets, supportedDirectives } from '../src/config/corefile/directives.js';
import { STAGES } from '../src/stages/order.js';
import { validate } from './support/configs.js';
import { repoPath } from './support/fixtures.js';
import { testLab } from './support/servers.js';
import { World } from './support/world.js';

const read = (path) => readFileSync(repoPath(path), 'utf8');
const PAGES = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync(repoPath('docs'), { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

test('every configuration in the docs loads', async () => {
  const examples = PAGES.flatMap((page) =>
    [...read(page).matchAll(/```(?:json|corefile)\n([^`]*)```/g)].map(([, text]) => text),
  );
  expect(examples.length).toBeGreaterThan(1);
  for (const example of examples) expect((await validate(example)).errors).toEqual([]);
});

test.each(PAGES)('the links of %s lead somewhere', (page) => {
  for (const [, path, anchor] of read(page).matchAll(/\]\(([^)#:]*)(?:#([^)]+))?\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    expect(existsSync(repoPath(target)), target).toBe(true);
    if (!anchor) continue;
    const anchors = [...read(target).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
    expect(anchors, target).toContain(anchor);
  }
});

test('every directive and every metric of ours is documented', () => {
  expect(supportedDirectives().filter((name) => !read('docs/corefile.md').includes(`\`${name}\``))).toEqual([]);
  const source = readdirSync(repoPath('src'), { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => read(`src/${file}`))
    .join('');
  const metrics = [...source.matchAll(/'neardns_(\w+)'/g)].map(([, name]) => name);
  expect(metrics.filter((name) => !read('docs/metrics.md').includes(`\`${name}`))).toEqual([]);
});

test('the stage in the guide works as the guide says', async () => {
  const [entry, source, check] = [...read('docs/internals/adding-a-stage.md').matchAll(/```ts\n([^`]*)```/g)].map(
    ([, code]) => code,
  );
  const lab = testLab();
  const inPlace = source.replace(
    /from '(\.[^']+)\.js'/g,
    (_, path) => `from '${repoPath(join('src/stages', path))}.ts'`,
  );
  const { deny } = (await import(lab.file('entry.ts', `export default (sets) => ({${entry}})`))).default(sets);
  DIRECTIVES.set('deny', deny);
  onTestFinished(() => void DIRECTIVES.delete('deny'));
  STAGES.unshift((await import(lab.file('deny.ts', inPlace))).deny);
  onTestFinished(() => void STAGES.shift());
  await (await import(lab.file('check.ts', `export default async ({ World, expect }) => {${check}}`))).default({
    World,
    expect,
  });
});
