// `npm run fuzz -- [FACTOR] [SEED]`: the property tests, many times over and with a new seed, then the add-on under ASan.
import { randomInt } from 'node:crypto';
import { runEnclosed } from '../lab/enclosure.js';

const [factor = '30', seed = String(randomInt(2 ** 31))] = process.argv.slice(2);
console.log(
  `Each property runs ${factor} times its usual count. To repeat this run: npm run fuzz -- ${factor} ${seed}`,
);
const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--project=unit', '--project=peers', 'property', 'sanitizer'];
Object.assign(process.env, { FUZZ_FACTOR: factor, FUZZ_SEED: seed });
process.exit(await runEnclosed([process.execPath, ...vitest]));
