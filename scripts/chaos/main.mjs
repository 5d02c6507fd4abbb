// `npm run chaos -- [--soak MINUTES] [--write]`: runs each fault in network namespaces, and prints what a pod lost.
import { parseArgs } from 'node:util';
import { markdownTable, median, progress, verdict, writeToDocs } from '../bench/report.mjs';
import { Lab } from '../lab/lab.mjs';
import { namespaceObstacle, provide } from '../tools.mjs';
import { FAULTS, flood, hasCgroups, missStorm, startScene, throttle } from './faults.mjs';
import { soak } from './soak.mjs';

const ROUNDS = 3;
const { values } = parseArgs({ options: { soak: { type: 'string', default: '10' }, write: { type: 'boolean' } } });
const minutes = Math.min(Number(values.soak), 60);
const obstacle = namespaceObstacle() ?? provide(['ip', 'nft', 'cc']).join('; ');
if (obstacle) {
  console.error(`The chaos run cannot start: ${obstacle}`);
  process.exit(1);
}

const rows = [];
function record(title, measured, promise, met) {
  rows.push([title, measured, promise, verdict(met)]);
  progress(`${title}: ${measured}`);
  if (!met) process.exitCode = 1;
}

let lab = new Lab();
const scene = await startScene(lab);
for (const { title, mostLost, act } of FAULTS) {
  const lost = [];
  for (let round = 0; round < ROUNDS; round++) lost.push((await scene.during(() => act(scene))).failed);
  record(title, `${lost.join(', ')} lost`, `${mostLost} lost`, Math.max(...lost) <= mostLost);
}

const share = ({ answered, sent }) => (100 * answered) / sent;
const storm = await missStorm(scene, 20);
record(
  '20,000 misses/s to a silent upstream',
  `${share(storm).toFixed(1)}% answered, peak ${storm.peak.toFixed(0)} MiB`,
  '128 MiB',
  storm.peak <= 128 && share(storm) >= 99,
);
for (const [what, line] of [
  ['hits', 'cached.example 1 -'],
  ['new names', 'uuuuuuuu.new.example 1 u'],
]) {
  const result = await flood(scene, line, 5);
  const title = `A neighbour floods with ${what}, ${(result.floodRate / 1000).toFixed(0)},000/s`;
  record(
    title,
    `${share(result).toFixed(1)}% answered, ${result.diverted} handed on`,
    '99%, 0',
    share(result) >= 99 && result.diverted === 0,
  );
}
if (hasCgroups()) {
  for (const millicores of [50, 20]) {
    const result = await throttle(scene, { millicores, rate: 50, seconds: 20 });
    const title = `A CPU limit of ${millicores}m, at 50 queries/s`;
    const measured = `${share(result).toFixed(1)}% answered, ${result.diverted} handed on`;
    // At 20m one full garbage collection outlasts the lease. The row shows where the promise ends.
    if (millicores === 20) rows.push([title, measured, 'none', '']);
    else record(title, measured, '0 handed on', result.diverted === 0);
  }
} else progress('skipped the CPU limit: it needs cgroup v1');
lab.close();

if (minutes > 0) {
  lab = new Lab();
  const { samples, steady } = await soak(lab, minutes);
  // The first fifth fills the cache. The second is compared with the last.
  const fifth = Math.ceil(samples.length / 5);
  const [early, late] = [samples.slice(fifth, 2 * fifth), samples.slice(-fifth)];
  const [memory, descriptors] = ['resident', 'descriptors'].map((key) =>
    [early, late].map((part) => median(part.map((sample) => sample[key]))),
  );
  record(
    `${minutes}-minute soak: memory`,
    `${memory[0].toFixed(0)} MiB, then ${memory[1].toFixed(0)} MiB`,
    'within 5%',
    memory[1] <= 1.05 * memory[0],
  );
  record(
    'The same: descriptors',
    `${descriptors[0]}, then ${descriptors[1]}`,
    'within 10%',
    descriptors[1] <= 1.1 * descriptors[0],
  );
  record('The same: the steady pod', `${steady.failed} lost of ${steady.sent}`, '0 lost', steady.failed === 0);
  lab.close();
}
const table = markdownTable(['Event', 'Measured', 'Promise', ''], rows);
console.log(`\n${table}`);
if (values.write) writeToDocs('reliability.md', 'chaos', table);
process.exit();
