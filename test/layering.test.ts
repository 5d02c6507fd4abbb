import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';
import { repoPath } from './support/fixtures.js';

const LAYERS = [
  'base',
  'wire',
  'config',
  'telemetry',
  'pods',
  'history',
  'resources',
  'transport',
  'destinations',
  'upstream',
  'kube',
  'cluster',
  'push',
  'stages',
  'server',
  'host',
  'plan',
  'admin',
  'daemon',
  'fleet',
  'diagnose',
  'cli',
];
const files = readdirSync(repoPath('src'), { recursive: true }).filter((file) => file.endsWith('.ts'));
const IMPORT = /(?:from |import\()'(\.[^']+)'/g;
const layerOf = (file) => LAYERS.indexOf(file.split('/')[0]);

function importsOf(file) {
  const text = readFileSync(repoPath(`src/${file}`), 'utf8');
  return [...text.matchAll(IMPORT)].map(([, path]) => normalize(join(dirname(file), path)).replace(/\.js$/, '.ts'));
}

test('a folder imports only from those before it', () => {
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  const upward = files.flatMap((file) =>
    importsOf(file)
      .filter((target) => layerOf(target) > layerOf(file))
      .map((target) => `${file} -> ${target}`),
  );
  expect(upward).toEqual([]);
});

test('no modules import each other, not even for types or on demand', () => {
  const done = new Set();
  const visit = (file, path) => {
    expect(path).not.toContain(file);
    if (done.has(file)) return;
    for (const target of importsOf(file)) visit(target, [...path, file]);
    done.add(file);
  };
  for (const file of files) visit(file, []);
});
