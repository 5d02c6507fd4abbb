// Which libraries ship, and how. A package is named by its directory, relative to the project.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from '../setup.mjs';

/** These libraries are installed beside the executable, since a start seldom needs them. Every other dependency is bundled into it. */
export const EXTERNAL = ['dns-packet', 'js-yaml', 're2js'];
/** The build lists the bundled packages here. */
export const BUNDLED_LIST = join(ROOT, 'dist/bundled.json');
const PACKAGE_DIRECTORY = /^.*node_modules\/(@[^/]+\/)?[^/]+/;

/** The external libraries, and all that they depend on. */
export function installedPackages(): string[] {
  const selector = EXTERNAL.map((name) => `:root > #${name}, :root > #${name} *`).join(', ');
  const found = execFileSync('npm', ['query', '--package-lock-only', selector], { cwd: ROOT, encoding: 'utf8' });
  return JSON.parse(found).map(({ location }: { location: string }) => location);
}

/** The packages that these files belong to. */
export function packagesOf(files: string[]): string[] {
  return [...new Set(files.flatMap((file) => PACKAGE_DIRECTORY.exec(file)?.[0] ?? []))].sort();
}
