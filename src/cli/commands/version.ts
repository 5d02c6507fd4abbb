import { VERSION } from '../../base/package.js';
import type { FlagsOf } from '../flags.js';
import { printJson, printLines } from '../output.js';

export async function run(flags: FlagsOf<'version'>): Promise<number> {
  if (flags.json) printJson({ version: VERSION, node: process.versions.node });
  else printLines([`neardns ${VERSION}, on Node ${process.versions.node}`]);
  return 0;
}
