// Debian's files in directories of their own. Nothing here is installed on this machine.
import { randomUUID } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { CACHE, pathOfTool } from '../tools.js';
import type { Lab } from './lab.js';

/** Returns a directory of the tools cache, which `fill` makes on first use. */
export async function cachedDirectory(name: string, fill: (directory: string) => Promise<unknown>): Promise<string> {
  const directory = join(CACHE, name);
  if (existsSync(directory)) return directory;
  const partial = `${directory}.partial-${randomUUID()}`;
  mkdirSync(partial, { recursive: true });
  try {
    await fill(partial);
    // Another run may have finished the same directory meanwhile.
    if (!existsSync(directory)) renameSync(partial, directory);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return directory;
}

/** apt fails at once if another update is running, so tests that run side by side take turns. */
export async function updatePackageLists(lab: Lab): Promise<void> {
  await lab.run(['flock', '/var/lib/apt/lists', 'apt-get', '-qq', 'update']);
}

/** Unpacks packages of this machine's own release, without their dependencies and without running their scripts. */
export async function unpackPackages(lab: Lab, packages: string[], directory: string): Promise<void> {
  const cwd = lab.directory();
  await lab.run(['apt-get', '-qq', '-o', 'APT::Sandbox::User=root', 'download', ...packages], { cwd });
  for (const file of readdirSync(cwd)) await lab.run(['dpkg-deb', '-x', join(cwd, file), directory]);
}

function bootstrap(lab: Lab, name: string, ...options: string[]): Promise<string> {
  const mirror = 'deb http://deb.debian.org/debian trixie main';
  // mmdebstrap runs in a mount namespace of its own, so that a failure leaves nothing mounted.
  return cachedDirectory(name, (root) =>
    lab.run([
      'unshare',
      '--mount',
      'mmdebstrap',
      '--aptopt=APT::Sandbox::User "root"',
      ...options,
      'trixie',
      root,
      mirror,
    ]),
  );
}

/** Debian 13, set up as its slim container image is. This root is the image's base, and holds a newer nft. */
export function debianRoot(lab: Lab): Promise<string> {
  const excluded = ['doc', 'info', 'locale', 'man'].map((folder) => `path-exclude=/usr/share/${folder}/*`);
  const dpkgOptions = ['force-unsafe-io', ...excluded, 'path-include=/usr/share/doc/*/copyright'];
  return bootstrap(
    lab,
    'trixie',
    '--variant=apt',
    '--include=nftables',
    ...dpkgOptions.map((option) => `--dpkgopt=${option}`),
  );
}

/** Debian 13's Node for arm64, with its libraries. */
export function arm64Root(lab: Lab): Promise<string> {
  return bootstrap(lab, 'trixie-arm64', '--variant=extract', '--architectures=arm64', '--include=nodejs,base-files');
}

/** An environment in which `nft` is this shell script. */
function withNft(lab: Lab, script: string): { PATH: string } {
  const directory = lab.directory();
  chmodSync(lab.file(join(directory, 'nft'), `#!/bin/sh\n${script}\n`), 0o755);
  return { PATH: `${directory}${delimiter}${process.env.PATH}` };
}

/** An environment in which `nft` is Debian 13's, as it is in the image. */
export async function withNewNft(lab: Lab): Promise<{ PATH: string }> {
  return withNft(lab, `exec chroot '${await debianRoot(lab)}' /usr/sbin/nft "$@"`);
}

/** Imitates a kernel without the socket match, by an `nft` that refuses it. The kernel tier hides the real module. */
export function withoutSocketMatch(lab: Lab): { PATH: string } {
  return withNft(lab, `sed 's/socket wildcard/no such match/' | exec '${pathOfTool('nft')}' "$@"`);
}
