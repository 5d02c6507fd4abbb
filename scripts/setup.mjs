// What every entry point needs first: dependencies installed and the program built. Each step is skipped when current.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildAddonIfStale } from './build-addon.mjs';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const BIN = join(ROOT, 'dist/bin/neardns.cjs');

const modifiedAt = (path) => statSync(join(ROOT, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Runs a step in the project's root, and ends this process if it fails. */
export function step(program, args, options = {}) {
  const result = spawnSync(program, args, { cwd: ROOT, stdio: 'inherit', ...options });
  if (result.status === 0) return;
  console.error(`${[program, ...args].join(' ')} failed${result.error ? `: ${result.error.message}` : ''}`);
  process.exit(result.status ?? 1);
}

export const hasCompiler = () => existsSync(join(ROOT, 'node_modules/typescript'));

const packagesIn = (path) =>
  existsSync(join(ROOT, path)) ? JSON.parse(readFileSync(join(ROOT, path), 'utf8')).packages : {};

export function install() {
  const installed = packagesIn('node_modules/.package-lock.json');
  const isInstalled = ([path, { version, optional }]) =>
    path === '' || optional || installed[path]?.version === version;
  if (hasCompiler() && Object.entries(packagesIn('package-lock.json')).every(isInstalled)) return;
  console.error('Installing dependencies...');
  // The last two undo what an enclosing `npm install -g` or `npm pack --dry-run` hands down.
  step(
    'npm',
    ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--global=false', '--dry-run=false'],
    { stdio: ['ignore', 2, 2] },
  );
}

/**
 * The executable is one CommonJS file, with execa inside. Loading hundreds of ES modules, and the built-ins' lazy
 * exports with them, costs a third of the start and 10 MiB on Node 24. A module still runs only when it is imported.
 */
function bundle() {
  createRequire(import.meta.url)('esbuild').buildSync({
    entryPoints: [join(ROOT, 'dist/cli/main.js')],
    outfile: BIN,
    bundle: true,
    format: 'cjs',
    platform: 'node',
    target: 'node20',
    external: ['@kubernetes/client-node'],
    define: { 'import.meta.url': '__filename' },
  });
}

export function build() {
  const sources = readdirSync(join(ROOT, 'src'), { recursive: true }).map((path) => join('src', path));
  if (
    [...sources, 'tsconfig.json', 'package-lock.json', 'scripts/setup.mjs'].some(
      (path) => modifiedAt(path) >= modifiedAt('dist/.built'),
    )
  ) {
    console.error('Building...');
    rmSync(join(ROOT, 'dist'), { recursive: true, force: true });
    // Standard output stays clean for `npm pack --json`.
    step(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: ['ignore', 2, 2] });
    bundle();
    chmodSync(BIN, 0o755);
    writeFileSync(join(ROOT, 'dist/.built'), '');
  }
  buildAddonIfStale();
}
