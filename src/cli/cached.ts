#!/usr/bin/env node
// This is the image's way to start neardns.cjs. V8 takes the start's code from a cache that the image's build has made,
// which saves a fifth of the time to the first answer. V8 ignores a cache that does not suit its version or flags.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Script } from 'node:vm';
import { require } from '../base/package.js';

const filename = require.resolve('./neardns.cjs');
export const CACHE = join(filename, '../../code-cache');

// The wrapper makes a comment of the file's first line, so that stack traces keep their line numbers.
export const script = new Script(`(function (require, __filename) { //${readFileSync(filename, 'utf8')}\n})`, {
  filename,
  ...(existsSync(CACHE) && { cachedData: readFileSync(CACHE) }),
});
// Node's own cache of these modules is lost when the program changes V8's flags. Loading them first saves about 30 ms.
for (const name of ['child_process', 'crypto', 'dgram', 'fs/promises', 'http', 'os']) require(`node:${name}`);
script.runInThisContext()(require, filename);
