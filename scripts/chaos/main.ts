// `npm run chaos`: runs each fault in network namespaces, and prints what a pod lost. docs/internals/development.md lists the flags.
import { parseArgs } from 'node:util';
import { markdownTable, median, progress, type Row, writeToDocs } from '../bench/report.js';
import { cgroupObstacle } from '../lab/cgroups.js';
import { continueEnclosed } from '../lab/enclosure.js';
import { Lab } from '../lab/lab.js';
import type { LoadResult } from '../lab/load.js';
import { FAMILIES, PLANES, type PlaneName } from '../lab/planes.js';
import { namespaceObstacle, provide } from '../tools.js';
import { failures } from './faults.js';
import { OUTAGES, type Outage, startPlane } from './outages.js';
import { flood, missStorm, startScene, throttle } from './overload.js';
import { soak } from './soak.js';

function refuse(reason: string): never {
  console.error(`The chaos run cannot start: ${reason}`);
  process.exit(1);
}

function chosen<Name extends string>(flag: string, given: string | undefined, names: readonly Name[]): Name[] {
  const unknown = given?.split(',').find((word) => !names.some((name) => name === word));
  if (unknown !== undefined) refuse(`${flag} takes ${names.join(', ')}, but not "${unknown}"`);
  return names.filter((name) => given?.split(',').includes(name) ?? true);
}

function whole(flag: string, text: string, least: number, most: number): number {
  const value = Number(text);
  return Number.isInteger(value) && value >= least && value <= most
    ? value
    : refuse(`${flag} takes ${least} to ${most}`);
}

/** A figure beyond its bound fails the run, which goes on so that the tables are whole. */
function checkBound(figure: string, bound: string, isWithin: boolean): void {
  if (isWithin) return;
  console.error(`Beyond its bound (${bound}): ${figure}`);
  process.exitCode = 1;
}

/** Returns the row without its bound, because the tables hold only what was measured. */
function checkedRow(event: string, measured: string, bound: string, isWithin: boolean): Row {
  checkBound(`${event}: ${measured}`, bound, isWithin);
  return [event, measured];
}

async function inLab<Result>(run: (lab: Lab) => Promise<Result>): Promise<Result> {
  const lab = new Lab();
  return run(lab).finally(() => lab.close());
}

/** Each cell has the worst round in IPv4 and in IPv6. */
async function outageTable(outages: Outage[], planes: PlaneName[], rounds: number): Promise<string> {
  const worst = outages.map((): number[][] => []);
  for (const name of planes) {
    await inLab(async (lab) => {
      const plane = await startPlane(lab, name);
      for (const [index, { title, mostLost, measure }] of outages.entries()) {
        const lost: number[][] = [];
        while (lost.length < rounds) lost.push(await measure(plane));
        progress(`${name}: ${title}: ${lost.map((round) => round.join(' / ')).join(', ')} lost`);
        worst[index].push(FAMILIES.map((_, family) => Math.max(...lost.map((round) => round[family]))));
        const most = Math.max(...lost.flat());
        checkBound(`${name}: ${title}: ${most} lost`, `${mostLost} lost`, most <= mostLost);
      }
    });
  }
  const rows = outages.map(({ title }, index) => [title, ...worst[index].map((lost) => lost.join(' / '))]);
  return markdownTable(['Event', ...planes.map((name) => `\`${name}\``)], rows);
}

const share = ({ answered, sent }: LoadResult): number => (100 * answered) / sent;
const answeredText = (result: LoadResult): string => `${share(result).toFixed(1)}% answered`;

async function overloadRows(lab: Lab): Promise<Row[]> {
  const scene = await startScene(lab);
  const storm = await missStorm(scene, 20);
  const rows = [
    checkedRow(
      '20,000 misses/s to a silent upstream',
      `${answeredText(storm)}, peak ${storm.peak.toFixed(0)} MiB`,
      '99% answered, peak 128 MiB',
      storm.peak <= 128 && share(storm) >= 99,
    ),
  ];
  for (const [what, line] of Object.entries({ hits: 'cached.example 1 -', 'new names': 'uuuuuuuu.new.example 1 u' })) {
    const result = await flood(scene, line, 5);
    rows.push(
      checkedRow(
        `A neighbour floods with ${what}, ${(result.floodRate / 1000).toFixed(0)},000/s`,
        `${answeredText(result)}, ${result.diverted} handed on`,
        '99.5% answered, 0 handed on',
        share(result) >= 99.5 && result.diverted === 0,
      ),
    );
  }
  const noLimit = cgroupObstacle(['cpu']);
  if (noLimit) progress(`skipped the CPU limit: ${noLimit}`);
  for (const millicores of noLimit ? [] : [50, 20]) {
    const result = await throttle(scene, millicores, { rate: 50, seconds: 20 });
    const event = `A CPU limit of ${millicores}m, at 50 queries/s`;
    const measured = `${answeredText(result)}, ${result.diverted} handed on`;
    // The limit of 20m has no bound, because there one full garbage collection outlasts the lease.
    rows.push(
      millicores === 20 ? [event, measured] : checkedRow(event, measured, '0 handed on', result.diverted === 0),
    );
  }
  return rows;
}

async function soakRows(lab: Lab, minutes: number): Promise<Row[]> {
  const { samples, steady } = await soak(lab, minutes);
  // The first fifth fills the cache. The second is compared with the last.
  const fifth = Math.ceil(samples.length / 5);
  const [memory, descriptors] = (['resident', 'descriptors'] as const).map((key) =>
    [samples.slice(fifth, 2 * fifth), samples.slice(-fifth)].map((part) => median(part.map((sample) => sample[key]))),
  );
  const sizes = memory.map((mebibytes) => `${mebibytes.toFixed(0)} MiB`);
  return [
    checkedRow(`${minutes}-minute soak: memory`, sizes.join(', then '), '5% more', memory[1] <= 1.05 * memory[0]),
    checkedRow(
      'The same: descriptors',
      descriptors.join(', then '),
      '10% more',
      descriptors[1] <= 1.1 * descriptors[0],
    ),
    checkedRow(
      'The same: the steady pod',
      `${failures(steady)} lost of ${steady.sent}`,
      '0 lost',
      failures(steady) === 0,
    ),
  ];
}

const { values } = parseArgs({
  options: {
    only: { type: 'string' },
    rows: { type: 'string' },
    planes: { type: 'string' },
    rounds: { type: 'string', default: '3' },
    soak: { type: 'string', default: '10' },
    write: { type: 'boolean' },
  },
});
const rows = chosen(
  '--rows',
  values.rows,
  OUTAGES.map(({ name }) => name),
);
const planes = chosen('--planes', values.planes, Object.keys(PLANES) as PlaneName[]);
const rounds = whole('--rounds', values.rounds, 1, 100);
const minutes = whole('--soak', values.soak, 0, 60);
const HEADER = ['Event', 'Measured'];
const TABLES = {
  outages: () =>
    outageTable(
      OUTAGES.filter(({ name }) => rows.includes(name)),
      planes,
      rounds,
    ),
  overload: async () => markdownTable(HEADER, await inLab(overloadRows)),
  soak: async () => markdownTable(HEADER, await inLab((lab) => soakRows(lab, minutes))),
};
const isPartial = (values.rows ?? values.planes) !== undefined;
const tables = chosen('--only', values.only ?? (isPartial ? 'outages' : undefined), [
  'outages',
  'overload',
  'soak',
] as const);
if (values.write && isPartial) refuse('--write needs every row and plane');
const obstacle = namespaceObstacle() ?? provide(['ip', 'nft', 'conntrack', 'cc']).join('; ');
if (obstacle) refuse(obstacle);
await continueEnclosed('chaos');

for (const name of tables.filter((table) => table !== 'soak' || minutes > 0)) {
  const table = await TABLES[name]();
  console.log(`\n${table}`);
  if (values.write) writeToDocs('internals/faults.md', name, table);
}
process.exit();
