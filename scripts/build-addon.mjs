// Builds the add-on and the image's two C programs where possible. It never fails an install: without the add-on, node:dgram serves.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const sources = join(root, 'src/base/native');
export const PROBE = join(root, 'build/neardns-probe');
export const LAUNCHER = join(root, 'build/neardns-launcher');
export const ADDON = join(root, 'build/sockets.node');

/** Node ships its headers beside its binary, so nothing is downloaded. */
function findHeaders() {
  const prefixes = [dirname(dirname(process.execPath)), process.env.npm_config_nodedir, '/usr/local', '/usr'];
  return prefixes
    .flatMap((prefix) => (prefix ? join(prefix, 'include/node') : []))
    .find((directory) => existsSync(join(directory, 'node_api.h')));
}

/**
 * Returns why the add-on could not be built, or nothing.
 * @param {string[]} extraFlags
 */
export function buildAddon(output = ADDON, extraFlags = []) {
  if (process.platform !== 'linux') return 'it is for Linux only';
  const headers = findHeaders();
  if (!headers) return "Node's headers were not found";
  // A Node that links to a shared libuv has uv.h one level up.
  const includes = [`-I${headers}`, '-idirafter', dirname(headers)];
  return compile('sockets.c', output, ['-fPIC', '-shared', ...extraFlags, ...includes]);
}

/**
 * Returns why the file could not be compiled, or nothing.
 * @param {string} input
 * @param {string} output
 * @param {string[]} extraFlags
 */
function compile(input, output, extraFlags) {
  mkdirSync(dirname(output), { recursive: true });
  const flags = ['-std=gnu11', '-O2', '-Wall', '-Wextra', '-fstack-protector-strong', ...extraFlags];
  // A running agent has the old file mapped, so it is replaced, not overwritten.
  const temporary = `${output}.${process.pid}`;
  const compiler = spawnSync(process.env.CC || 'cc', [...flags, '-o', temporary, join(sources, input)], {
    encoding: 'utf8',
  });
  if (compiler.error) return 'there is no C compiler';
  if (compiler.status !== 0) return `the compiler failed:\n${compiler.stderr}`;
  renameSync(temporary, output);
  return undefined;
}

/**
 * @param {string} output
 * @param {() => string | undefined} build
 * @param {string} warning
 */
function buildIfStale(output, build, warning) {
  const changedAt = Math.max(...readdirSync(sources).map((name) => statSync(join(sources, name)).mtimeMs));
  if (existsSync(output) && statSync(output).mtimeMs >= changedAt) return;
  let obstacle;
  try {
    obstacle = build();
  } catch (error) {
    obstacle = error instanceof Error ? error.message : String(error);
  }
  if (obstacle) console.error(`neardns: ${warning}: ${obstacle}`);
}

export function buildAddonIfStale() {
  buildIfStale(ADDON, buildAddon, 'the batched I/O add-on is not built, so node:dgram will serve');
  // These programs are for the image, which needs the add-on too.
  if (!existsSync(ADDON)) return;
  buildIfStale(PROBE, () => compile('probe.c', PROBE, []), 'neardns-probe is not built');
  buildIfStale(LAUNCHER, () => compile('launcher.c', LAUNCHER, []), 'neardns-launcher is not built');
}

if (process.argv[1] === fileURLToPath(import.meta.url)) buildAddonIfStale();
