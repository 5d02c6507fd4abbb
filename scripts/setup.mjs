// What every entry point needs first: dependencies installed and the program built. Each step is skipped when current.
// The .mjs files in this folder are plain JavaScript because they run before anything is installed.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildAddonIfStale } from './build-addon.mjs';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const BIN = join(ROOT, 'dist/bin/neardns.cjs');
/** The image starts the executable through this file. @param {string} bin */
export const cachedBeside = (bin) => join(bin, '../cached.cjs');

/** @param {string} path */
const modifiedAt = (path) => statSync(join(ROOT, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/**
 * Runs a step in the project's root, and ends this process if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} options
 */
export function step(program, args, options = {}) {
  const result = spawnSync(program, args, { cwd: ROOT, stdio: 'inherit', ...options });
  if (result.status === 0) return;
  console.error(`${[program, ...args].join(' ')} failed${result.error ? `: ${result.error.message}` : ''}`);
  process.exit(result.status ?? 1);
}

export const hasBuildTools = () => existsSync(join(ROOT, 'node_modules/esbuild'));

/** @type {(path: string) => Record<string, { version?: string, optional?: boolean }>} */
const packagesIn = (path) =>
  existsSync(join(ROOT, path)) ? JSON.parse(readFileSync(join(ROOT, path), 'utf8')).packages : {};

export function install() {
  const installed = packagesIn('node_modules/.package-lock.json');
  const isCurrent = Object.entries(packagesIn('package-lock.json')).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
  if (hasBuildTools() && isCurrent) return;
  console.error('Installing dependencies...');
  // The last two flags undo what an enclosing `npm install -g` or `npm pack --dry-run` hands down.
  step(
    'npm',
    ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--global=false', '--dry-run=false'],
    { stdio: ['ignore', 2, 2] },
  );
}

export function build() {
  const sources = ['src', 'scripts/bundle'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path)),
  );
  const builtAt = modifiedAt('dist/.built');
  if ([...sources, 'tsconfig.json', 'package.json', 'package-lock.json'].some((path) => modifiedAt(path) >= builtAt)) {
    console.error('Building...');
    rmSync(join(ROOT, 'dist'), { recursive: true, force: true });
    // Standard output stays clean for `npm pack --json`.
    step(process.execPath, ['--import', 'tsx', 'scripts/bundle/main.ts'], { stdio: ['ignore', 2, 2] });
    writeFileSync(join(ROOT, 'dist/.built'), '');
  }
  buildAddonIfStale();
}
