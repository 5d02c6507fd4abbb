// Builds the socket add-on where that is possible. It never fails an install: without the add-on, node:dgram serves.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const source = join(root, 'src/base/native/sockets.c');
export const ADDON = join(root, 'build/sockets.node');

/** Node ships its headers beside its binary, so nothing is downloaded. */
function findHeaders() {
  const prefixes = [dirname(dirname(process.execPath)), process.env.npm_config_nodedir, '/usr/local', '/usr'];
  return prefixes
    .filter(Boolean)
    .map((prefix) => join(prefix, 'include/node'))
    .find((directory) => existsSync(join(directory, 'node_api.h')));
}

/** Returns why it could not be built, or nothing. */
export function buildAddon(output = ADDON, extraFlags = []) {
  if (process.platform !== 'linux') return 'it is for Linux only';
  const headers = findHeaders();
  if (!headers) return "Node's headers were not found";
  mkdirSync(dirname(output), { recursive: true });
  const flags = [
    '-std=gnu11',
    '-O2',
    '-Wall',
    '-Wextra',
    '-fPIC',
    '-shared',
    '-fstack-protector-strong',
    ...extraFlags,
  ];
  // A Node that links to a shared libuv has uv.h one level up.
  const includes = [`-I${headers}`, '-idirafter', dirname(headers)];
  // A running agent has the old file mapped, so it is replaced, not overwritten.
  const temporary = `${output}.${process.pid}`;
  const compiler = spawnSync(process.env.CC || 'cc', [...flags, ...includes, '-o', temporary, source], {
    encoding: 'utf8',
  });
  if (compiler.error) return 'there is no C compiler';
  if (compiler.status !== 0) return `the compiler failed:\n${compiler.stderr}`;
  renameSync(temporary, output);
  return undefined;
}

export function buildAddonIfStale() {
  if (existsSync(ADDON) && statSync(ADDON).mtimeMs >= statSync(source).mtimeMs) return;
  let obstacle;
  try {
    obstacle = buildAddon();
  } catch (error) {
    obstacle = error.message;
  }
  if (obstacle) console.error(`neardns: the batched I/O add-on is not built, so node:dgram will serve: ${obstacle}`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) buildAddonIfStale();
