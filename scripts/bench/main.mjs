// `npm run bench -- [cache] [footprint] [resolver] [--rounds N] [--seconds N] [--work A,B] [--only SERVER;SERVER] [--write]`
import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Lab } from '../lab/lab.mjs';
import { ROOT } from '../setup.mjs';
import { namespaceObstacle, provide } from '../tools.mjs';
import { writeToDocs } from './report.mjs';

const PARTS = ['cache', 'footprint', 'resolver'];
const text = { type: 'string' };
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: text, seconds: text, work: text, only: text, write: { type: 'boolean' } },
});
const options = {
  rounds: Number(values.rounds ?? 5),
  seconds: Number(values.seconds ?? 2),
  work: values.work?.split(','),
  only: values.only?.split(';'),
};

function refuse(reason) {
  console.error(`The benchmark cannot run: ${reason}`);
  process.exit(1);
}

const unknown = positionals.find((part) => !PARTS.includes(part));
if (unknown) refuse(`${unknown} is none of ${PARTS.join(', ')}`);
if (availableParallelism() < 2) refuse('it needs two cores');

for (const part of positionals.length > 0 ? positionals : PARTS) {
  const { TOOLS, run } = await import(`./${part}.mjs`);
  const obstacle = (part === 'resolver' ? undefined : namespaceObstacle()) ?? provide(TOOLS).join('; ');
  if (obstacle) refuse(obstacle);
  const lab = new Lab();
  const result = await run(lab, options).finally(() => lab.close());
  console.log(`\n${result.text}\n`);
  if (values.write) writeToDocs('performance.md', part, result.text);
  if (values.write && result.chart) writeFileSync(join(ROOT, 'docs/performance.svg'), result.chart);
}
process.exit(0);
