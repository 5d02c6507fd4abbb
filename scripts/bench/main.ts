// `npm run bench`: measures the agent at everyday rates and in floods, the resolver, scale and the fleet commands. docs/internals/benchmarks.md has the flags.
import { existsSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { makeCodeCache } from '../image/code-cache.js';
import { continueEnclosed } from '../lab/enclosure.js';
import { Lab } from '../lab/lab.js';
import { buildCommit, historyObstacle } from '../lab/releases.js';
import { BIN, ROOT } from '../setup.mjs';
import { namespaceObstacle, pathOfTool, provide } from '../tools.js';
import { INPUTS } from './inputs.js';
import { asInImage, BASELINE, serversFor } from './peers.js';
import { type Options, type Part, writeToDocs } from './report.js';
import { SHIPPED } from './shipped.js';
import { WORKLOADS } from './workloads.js';

const PARTS = [
  'everyday',
  'footprint',
  'conditions',
  'sizing',
  'cache',
  'recording',
  'filters',
  'pod',
  'resolver',
  'scale',
  'limits',
  'probes',
  'fleet',
  'compare',
];
/** These parts run on loopback, so they need no namespaces. */
const ON_LOOPBACK = ['resolver', 'scale', 'limits', 'probes', 'fleet', 'compare'];
const ON_SCALE_PAGE = ['cache', 'recording', 'filters', 'resolver', 'scale', 'limits', 'probes', 'fleet', 'compare'];
const text = { type: 'string' } as const;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: text,
    seconds: text,
    work: text,
    only: text,
    inputs: text,
    baseline: text,
    coredns: text,
    write: { type: 'boolean' },
  },
});

function refuse(reason: string): never {
  console.error(`The benchmark cannot run: ${reason}`);
  process.exit(1);
}

function checkNames(names: string[] | undefined, choices: string[]): void {
  const unknown = names?.find((name) => !choices.includes(name));
  if (unknown !== undefined) refuse(`"${unknown}" is none of: ${choices.join('; ')}`);
}

const options: Options = {
  rounds: Number(values.rounds ?? 15),
  seconds: Number(values.seconds ?? 0.5),
  work: values.work?.split(','),
  inputs: values.inputs?.split(','),
  only: values.only?.split(';'),
  coredns: values.coredns ? resolve(process.env.INIT_CWD ?? '', values.coredns) : 'coredns',
};
checkNames(positionals, PARTS);
checkNames(options.work, Object.keys(WORKLOADS));
checkNames(options.inputs, Object.keys(INPUTS));
checkNames(options.only, [...Object.keys(serversFor(options)), BASELINE]);
if (!(options.rounds >= 1 && options.seconds > 0)) refuse('--rounds and --seconds take positive numbers');
if (values.coredns && !existsSync(options.coredns)) refuse(`--coredns names ${options.coredns}, which does not exist`);
if (availableParallelism() < 2) refuse('it needs two cores');
if (values.baseline !== undefined) {
  const obstacle = historyObstacle(values.baseline);
  if (obstacle) refuse(obstacle);
  options.baseline = buildCommit(values.baseline);
  options.only?.push(BASELINE);
}

const parts = new Map<string, Part>();
for (const name of positionals.length > 0 ? positionals : PARTS) {
  const part: Part = await import(`./${name}.js`);
  const obstacle = (ON_LOOPBACK.includes(name) ? undefined : namespaceObstacle()) ?? provide(part.TOOLS).join('; ');
  if (obstacle) refuse(obstacle);
  parts.set(name, part);
}
await continueEnclosed('bench');

// Every server that a part starts inherits the image's options.
process.env.NODE_OPTIONS = `${SHIPPED.nodeOptions} ${process.env.NODE_OPTIONS ?? ''}`;
if ([...parts.keys()].some((name) => !ON_LOOPBACK.includes(name)))
  for (const bin of new Set([BIN, options.baseline ?? BIN]))
    if (asInImage(bin) !== bin) await makeCodeCache(asInImage(bin), pathOfTool('node24'));

for (const [part, { run }] of parts) {
  const lab = new Lab();
  const result = await run(lab, options).finally(() => lab.close());
  console.log(`\n${result.text}\n`);
  if (values.write)
    writeToDocs(ON_SCALE_PAGE.includes(part) ? 'internals/scale.md' : 'performance.md', part, result.text);
  if (values.write && result.chart) writeFileSync(join(ROOT, 'docs/performance.svg'), result.chart);
}
process.exit(0);
