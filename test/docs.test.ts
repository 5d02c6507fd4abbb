import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { DIRECTIVE_NAMES } from '../src/config/corefile/directives.js';
import { validate } from './support/configs.js';
import { repoPath } from './support/fixtures.js';

const read = (path) => readFileSync(repoPath(path), 'utf8');
const PAGES = [
  'README.md',
  ...readdirSync(repoPath('docs'))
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
  expect(DIRECTIVE_NAMES.filter((name) => !read('docs/corefile.md').includes(`\`${name}\``))).toEqual([]);
  const source = readdirSync(repoPath('src'), { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => read(`src/${file}`))
    .join('');
  const metrics = [...source.matchAll(/'neardns_(\w+)'/g)].map(([, name]) => name);
  expect(metrics.filter((name) => !read('docs/metrics.md').includes(`\`${name}`))).toEqual([]);
});
