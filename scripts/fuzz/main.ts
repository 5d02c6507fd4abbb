// `npm run fuzz -- [FACTOR] [SEED]`: the property tests, many times over and with a new seed, the add-on under ASan,
// generated Corefiles against CoreDNS, and random faults against the real rules.

import { randomInt } from 'node:crypto';
import { runEnclosed } from '../lab/enclosure.js';
import { TIERS } from '../tiers.js';
import { namespaceObstacle, provide } from '../tools.js';

const [factor = '30', seed = String(randomInt(2 ** 31))] = process.argv.slice(2);
console.log(
  `Each property runs ${factor} times its usual count. To repeat this run: npm run fuzz -- ${factor} ${seed}`,
);
const obstacle = namespaceObstacle() ?? provide(TIERS.netns.tools).join('; ');
if (obstacle) console.log(`SKIPPED the generated Corefiles and faults: ${obstacle}`);
const projects = ['unit', 'peers', ...(obstacle ? [] : ['netns', 'planes'])].map((name) => `--project=${name}`);
const vitest = [
  'node_modules/vitest/vitest.mjs',
  'run',
  ...projects,
  'property',
  'sanitizer',
  'differential.netns',
  'passing-faults',
];
Object.assign(process.env, { FUZZ_FACTOR: factor, FUZZ_SEED: seed });
process.exit(await runEnclosed([process.execPath, ...vitest]));
