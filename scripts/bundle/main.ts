// Bundles src/ into dist/bin. Every import is bundled, except for the libraries that `EXTERNAL` lists.
import { isAscii } from 'node:buffer';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { BIN, cachedBeside, ROOT } from '../setup.mjs';
import { noticesOf } from './notices.js';
import { BUNDLED_LIST, EXTERNAL, packagesOf } from './packages.js';

const OUTPUT = dirname(BIN);

/** One CommonJS file starts a third sooner than hundreds of ES modules, and holds 10 MiB less on Node 24. */
const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  format: 'cjs',
  platform: 'node',
  target: 'node20',
  external: EXTERNAL,
  // The library's default form loads its parts in a way that no bundler can follow.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  define: { 'import.meta.url': '__filename' },
  // An import() of an external file becomes a require(), so that Node need not start its loader of ES modules.
  supported: { 'dynamic-import': false },
  // Node keeps the source in memory, and this makes it a quarter smaller. Names stay, so stack traces can be read.
  minifyWhitespace: true,
  lineLimit: 200,
  sourcemap: true,
  metafile: true,
  legalComments: 'none',
} satisfies BuildOptions;

/** Most agents never talk to the API server, so they should not pay for parsing KubeConfig. */
const separateKubeConfig: Plugin = {
  name: 'separate-kube-config',
  setup({ onResolve }) {
    onResolve({ filter: /\/kube-config\.js$/ }, () => ({ path: './kube-config.cjs', external: true }));
  },
};

/** KubeConfig needs these two imports only for `makeApiClient` and `applyToFetchOptions`, which we never call. */
const omitGeneratedClient: Plugin = {
  name: 'omit-generated-client',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(node-fetch|\.\/gen\/index\.js)$/ }, ({ path }) => ({ path, namespace: 'omitted' }));
    // The names are listed so that the build fails if a new version of the library imports more.
    onLoad({ filter: /./, namespace: 'omitted' }, () => ({
      contents: 'export let Headers, ServerConfiguration, createConfiguration;',
    }));
  },
};

/** prom-client's index loads these parts, which we never call and which would cost 10 MiB on every node. */
const omitUnusedMetrics: Plugin = {
  name: 'omit-unused-metrics',
  setup({ onResolve, onLoad }) {
    const filter = /^\.\/lib\/(cluster|counter|defaultMetrics|histogram|pushgateway|summary)$/;
    onResolve({ filter }, ({ path, importer }) =>
      importer.includes('/prom-client/') ? { path, namespace: 'empty' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'empty' }, () => ({ contents: '' }));
  },
};

const results = await Promise.all([
  build({
    ...COMMON,
    entryPoints: ['src/cli/main.ts'],
    outfile: BIN,
    plugins: [separateKubeConfig, omitUnusedMetrics],
  }),
  build({ ...COMMON, entryPoints: ['src/cli/cached.ts'], outfile: cachedBeside(BIN), sourcemap: false }),
  build({
    ...COMMON,
    entryPoints: ['src/kube/kube-config.ts'],
    outfile: join(OUTPUT, 'kube-config.cjs'),
    plugins: [omitGeneratedClient],
  }),
]);
// One character beyond ASCII, which esbuild leaves in a regular expression, would double the source in memory.
if (!isAscii(readFileSync(BIN))) throw new Error(`${BIN} is not ASCII. Fix: use \\u escapes in regular expressions`);
for (const program of [BIN, cachedBeside(BIN)]) chmodSync(program, 0o755);
const bundled = packagesOf(results.flatMap(({ metafile }) => Object.keys(metafile.inputs)));
writeFileSync(BUNDLED_LIST, JSON.stringify(bundled));
writeFileSync(join(OUTPUT, 'THIRD-PARTY-NOTICES.txt'), noticesOf(bundled));
