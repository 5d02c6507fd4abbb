// Builds earlier commits from git history, for the upgrade tests and the benchmark's baseline.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { BIN, ROOT } from '../setup.mjs';
import { CACHE } from '../tools.js';

/** The release that today's build must be able to replace, and to be replaced by. */
export const RELEASE = '2e7568b';
/** Today's build must open what any of these has left on a node. */
export const RELEASES = ['2468990', RELEASE];

function fullHashOf(commit: string): string | undefined {
  const args = ['rev-parse', '--verify', '--quiet', '--end-of-options', `${commit}^{commit}`];
  const { status, stdout } = spawnSync('git', args, { cwd: ROOT, encoding: 'utf8' });
  return status === 0 ? stdout.trim() : undefined;
}

/** Says why a commit cannot be built here, if it cannot. */
export function historyObstacle(commit: string): string | undefined {
  if (fullHashOf(commit)) return undefined;
  return `git finds no commit ${commit} here. Use a full clone, or run "git fetch --unshallow" in a shallow one`;
}

/** Returns the path of that commit's executable. Each commit is built once, and kept in the tools cache. */
export function buildCommit(commit: string): string {
  const hash = fullHashOf(commit);
  if (!hash) throw new Error(historyObstacle(commit));
  const directory = join(CACHE, 'builds', hash);
  if (!existsSync(directory)) {
    console.error(`Building commit ${commit} into ${directory}`);
    mkdirSync(join(CACHE, 'builds'), { recursive: true });
    const partial = mkdtempSync(`${directory}.partial-`);
    const run = (program: string, ...args: string[]) => execFileSync(program, args, { cwd: partial, stdio: 'pipe' });
    try {
      run('git', '-C', ROOT, 'archive', '--output', join(partial, 'source.tar'), hash);
      run('tar', '-xf', 'source.tar');
      // The commit's own script installs the versions in its own lockfile.
      run(process.execPath, 'scripts/build.mjs');
      // Another run may have finished the same build meanwhile.
      if (!existsSync(directory)) renameSync(partial, directory);
    } finally {
      rmSync(partial, { recursive: true, force: true });
    }
  }
  return join(directory, relative(ROOT, BIN));
}
