// Copies the built program into the tree that its argument names, as the image holds it.
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { ADDON, LAUNCHER, PROBE } from '../build-addon.mjs';
import { installedPackages } from '../bundle/packages.js';
import { BIN, cachedBeside, ROOT } from '../setup.mjs';
import { makeCodeCache } from './code-cache.js';

/** The libraries' tests, types and source maps are more than half of their size. */
const NEVER_LOADED = /^node_modules\/.*(\/test|\.map|\.d\.[cm]?ts)$/;

const [layer] = process.argv.slice(2);
const inProject = (path: string): string => relative(ROOT, path);

await makeCodeCache(cachedBeside(BIN));
// An install may do without the compiled parts. The image may not, so copying them fails if they were not built.
for (const path of [
  'package.json',
  'dist/bin',
  'dist/code-cache',
  ...[ADDON, PROBE, LAUNCHER].map(inProject),
  ...installedPackages(),
]) {
  cpSync(join(ROOT, path), join(layer, 'app', path), {
    recursive: true,
    filter: (source) => !NEVER_LOADED.test(inProject(source)),
  });
}
mkdirSync(join(layer, 'usr/local/bin'), { recursive: true });
symlinkSync(join('/app', inProject(LAUNCHER)), join(layer, 'usr/local/bin/neardns'));
