// `npm run release -- VERSION [DIRECTORY]`: builds the package, the chart archive and an SBOM. It publishes nothing.
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { EXTERNAL } from '../bundle/packages.js';
import { ROOT, step } from '../setup.mjs';
import { provide } from '../tools.js';
import { billOfMaterials } from './sbom.js';

/** This is Semantic Versioning without build metadata, since an image's tag cannot hold a plus sign. */
const NUMBER = '(0|[1-9]\\d*)';
const LABEL = `(${NUMBER}|\\d*[A-Za-z-][\\dA-Za-z-]*)`;
const VERSION = new RegExp(`^${NUMBER}(\\.${NUMBER}){2}(-${LABEL}(\\.${LABEL})*)?$`);

function fail(message: string, status: number): never {
  console.error(message);
  process.exit(status);
}

const [given = '', directory = join(ROOT, 'release'), ...surplus] = process.argv.slice(2);
const version = given.replace(/^v/, '');
if (!VERSION.test(version) || surplus.length > 0)
  fail('usage: npm run release -- VERSION [DIRECTORY], with a version such as 1.2.0 or 1.2.0-rc.1', 2);
const missing = provide(['helm']);
if (missing.length > 0) fail(missing.join('\n'), 1);

const work = mkdtempSync(join(tmpdir(), 'neardns-release-'));
process.on('exit', () => rmSync(work, { recursive: true, force: true }));
const [project, results] = [join(work, 'project'), join(work, 'results')];
mkdirSync(results);

// The version is set in a copy, so the working tree stays as it is. The copy has no scripts that would build again.
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
for (const path of ['README.md', 'CHANGELOG.md', ...manifest.files])
  cpSync(join(ROOT, path), join(project, path), { recursive: true });
const { devDependencies: _, bundleDependencies: __, scripts, ...published } = manifest;
// npm would otherwise install the bundled libraries a second time, and client-node alone is over 50 MB.
const dependencies = Object.fromEntries(EXTERNAL.map((name) => [name, manifest.dependencies[name]]));
const json = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;
writeFileSync(
  join(project, 'package.json'),
  json({ ...published, version, dependencies, scripts: { install: scripts.install } }),
);
step('npm', ['pack', '--loglevel=error', '--pack-destination', results], {
  cwd: project,
  stdio: ['ignore', 'ignore', 2],
});

// Helm would give the chart's archive the name of the package.
const helmFlags = ['--version', version, '--app-version', version, '--destination', work];
step('helm', ['package', 'manifests/chart', ...helmFlags], { stdio: ['ignore', 'ignore', 2] });
cpSync(join(work, `neardns-${version}.tgz`), join(results, `neardns-chart-${version}.tgz`));

writeFileSync(join(results, `neardns-${version}.cdx.json`), json(billOfMaterials(version)));

const names = readdirSync(results).sort();
const digestOf = (name: string): string =>
  createHash('sha256')
    .update(readFileSync(join(results, name)))
    .digest('hex');
writeFileSync(join(results, `neardns-${version}.sha256`), names.map((name) => `${digestOf(name)}  ${name}\n`).join(''));

// npm runs a script in the project's root, and names the user's own directory in INIT_CWD.
const output = resolve(process.env.INIT_CWD ?? '.', directory);
cpSync(results, output, { recursive: true });
for (const name of readdirSync(results)) console.log(join(output, name));
