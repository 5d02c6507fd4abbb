import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build, hasBuildTools, install, ROOT } from './setup.mjs';

/**
 * To install from a git URL, npm runs a second install in a temporary clone. That one inherits `--global`, so it puts a
 * link to the clone where the package is about to be unpacked. The link is removed once that install is over. Because
 * package.json bundles a dependency, npm unpacks no other into that place before then.
 */
function undoLinkToClone() {
  const { npm_config_global, npm_config_global_prefix = '', npm_config_cache = '', _PACOTE_NO_PREPARE_ } = process.env;
  if (npm_config_global !== 'true' || _PACOTE_NO_PREPARE_ || !existsSync(npm_config_cache)) return;
  const target = join(npm_config_global_prefix, 'lib/node_modules/neardns');
  const isClone = ROOT.startsWith(join(realpathSync(npm_config_cache), '_cacache'));
  if (!isClone || !existsSync(target) || realpathSync(target) !== resolve(ROOT)) return;
  unlinkSync(target);
  mkdirSync(target);
}

// npm also runs this in the middle of an install of its own, which must not be started over.
if (!hasBuildTools()) install();
build();
undoLinkToClone();
