// `npm test`: runs every tier that can run here. Name tiers to run only those; other arguments go to vitest.
import { memoryBudget, runEnclosed } from '../lab/enclosure.js';
import { prepareTier, TIERS } from '../tiers.js';
import { isCi } from '../tools.js';
import { planLanes } from './lanes.js';

const args = process.argv.slice(2);
const isTier = (arg: string) => Object.hasOwn(TIERS, arg);
const named = args.filter(isTier);

// The budget is read first, because on a systemd host the check for control groups moves this process to a new one.
const budget = memoryBudget();
const runnable: string[] = [];
const skipped: string[] = [];
for (const [name, tier] of Object.entries(TIERS)) {
  if (named.length > 0 && !named.includes(name)) continue;
  const reason = prepareTier(tier);
  if (reason) skipped.push(`SKIPPED the ${name} tier: ${reason}`);
  else runnable.push(name);
}
process.on('exit', () => {
  for (const line of skipped) console.log(line);
});
if ((skipped.length > 0 && isCi) || runnable.length === 0) process.exit(1);

const rest = args.filter((arg) => !isTier(arg));

// A filter goes to one vitest, which can then tell if it matches no file.
const lanes = rest.length > 0 ? [runnable] : planLanes(runnable, budget);

function runLane(tiers: string[]): Promise<number> {
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', ...tiers.map((name) => `--project=${name}`), ...rest];
  const cpuShares = Math.max(...tiers.map((name) => TIERS[name].cpuShares ?? 1));
  return runEnclosed([process.execPath, ...vitest], Math.floor(budget / lanes.length), cpuShares);
}

const statuses = await Promise.all(lanes.map(runLane));
process.exit(statuses.every((status) => status === 0) ? 0 : 1);
