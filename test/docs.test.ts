import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FLAGS, longName, spellingsOf } from '../src/cli/flags.js';
import { DIRECTIVES, sets, supportedDirectives } from '../src/config/corefile/directives.js';
import { STAGES } from '../src/stages/order.js';
import { validate } from './support/configs.js';
import { examplesOf, PAGES, read } from './support/docs.js';
import { repoPath } from './support/fixtures.js';
import { testLab } from './support/servers.js';
import { World } from './support/world.js';

test('every configuration in the docs loads', async () => {
  const examples = examplesOf('json|corefile');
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

/** Gives the headings under an entry of a reference page, and the entry's example. */
function entryOf(page, name) {
  const [entry] = read(page)
    .split(`\n### ${name}\n`)[1]
    ?.split(/\n###? /) ?? [''];
  return { headings: entry.match(/(?<=^#### ).*/gm), example: entry.split('#### ')[2] };
}

test.each(supportedDirectives())('the directive %s has the usual headings, and an example', (name) => {
  if (['debug', 'multisocket', 'pprof', 'trace'].includes(name))
    expect(read('docs/corefile.md')).toContain(`\`${name}\``);
  else
    expect(entryOf('docs/corefile.md', name)).toEqual({
      headings: ['Syntax', 'Example', 'Differences from CoreDNS'],
      example: expect.stringContaining(`\n    ${name}`),
    });
});

test.each([...Object.keys(FLAGS), 'node-cache'])('the command %s has the usual headings, and an example', (name) => {
  expect(entryOf('docs/commands.md', name)).toEqual({
    headings: ['Syntax', 'Example', 'Details'],
    example: expect.stringContaining(`neardns ${name}`),
  });
});

test('every command in the docs has the flags that it is shown with', () => {
  const texts = PAGES.map((page) => read(page).replace(/\\\n|\n(?= {4}[[-])/g, ' '));
  const shown = texts.flatMap((text) => [...text.matchAll(/(?<=^ *|kubectl |[`|(] *)neardns ([a-z-]+)([^`\n]*)/gm)]);
  expect(shown.length).toBeGreaterThan(50);
  const unknown = shown.flatMap(([line, command, words]) => {
    if (!Object.hasOwn(FLAGS, command)) return [];
    const flags = Object.values(FLAGS[command]).flatMap(spellingsOf);
    const known = ['--help', ...flags.flatMap((flag) => [longName(flag), flag.short])];
    return (words.match(/(?<=[ [|])--?[a-zA-Z][\w-]*/g) ?? []).some((flag) => !known.includes(flag)) ? line : [];
  });
  expect(unknown).toEqual([]);
});

test("the tutorial runs the README's steps", () => {
  const commandsOf = (page) =>
    read(page)
      .replace(/ \\\n +/g, ' ')
      .match(/(helm|kubectl) .*/g);
  const steps = commandsOf('README.md');
  expect(steps).toHaveLength(4);
  expect(commandsOf('docs/tutorial.md')).toEqual(expect.arrayContaining(steps));
});

test('every page that the code names exists', () => {
  const named = ['src', 'scripts', 'manifests'].flatMap((folder) =>
    readdirSync(repoPath(folder), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .flatMap(
        ({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8').match(/docs\/[\w/-]+\.md/g) ?? [],
      ),
  );
  expect(PAGES).toEqual(expect.arrayContaining(named));
});

test('every metric of ours is documented', () => {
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
