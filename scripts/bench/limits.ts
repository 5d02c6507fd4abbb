// Each input at its documented limit and at a tenth of it: how the cost grows, and the longest pause.
import { fileURLToPath } from 'node:url';
import { Cgroup, cgroupObstacle } from '../lab/cgroups.js';
import { ask, freeAddress } from '../lab/client.js';
import { type Host, Lab, listeningOnlyOn, type Server, until } from '../lab/lab.js';
import { startUpstream, usageOf } from '../lab/load.js';
import { pathOfTool } from '../tools.js';
import { INPUTS, type Input, type Trial } from './inputs.js';
import { type Figures, markdownTable, type Options, progress, type Row } from './report.js';

export const TOOLS = ['cc', 'node24'];

const METER = fileURLToPath(new URL('pause-meter.cjs', import.meta.url));

/** Returns the longest pause since the last call. */
async function longestPause(server: Server): Promise<number> {
  if (!server.running) throw new Error(`the server has ended:\n${server.output.slice(-2000)}`);
  const from = server.stderr.length;
  server.signal('SIGURG');
  return Number(await until('the pause meter', () => /longest pause: (\S+) ms/.exec(server.stderr.slice(from))?.[1]));
}

function confined(lab: Lab, mebibytes: number | undefined): Host {
  if (mebibytes === undefined || cgroupObstacle(['memory'])) return lab;
  return new Cgroup(lab).limitMemory(mebibytes * 2 ** 20).around(lab);
}

async function measure({ run }: Input, size: number, upstream: string) {
  const lab = new Lab();
  const [dns, http] = [await freeAddress(), await freeAddress()];
  const listening = {
    agent: [...listeningOnlyOn(dns), '--cluster-dns', upstream],
    resolver: ['--listen', dns],
  };
  const started: Server[] = [];
  const start: Trial['start'] = async (role, flags = [], memoryMib) => {
    const server = confined(lab, memoryMib).launch(
      [role, ...listening[role], '--metrics-listen', http, '--upstream', upstream, ...flags],
      {
        node: pathOfTool('node24'),
        env: { NODE_OPTIONS: `${process.env.NODE_OPTIONS} --require ${JSON.stringify(METER)}` },
      },
    );
    started.push(await server.waitFor(role === 'agent' ? /serving DNS/ : /records from/, 180_000));
    await until('an answer', async () => (await ask(dns, 'example')).rcode !== 'NO REPLY');
    await longestPause(server);
    return server;
  };
  try {
    await run({ lab, size, upstream, dns, http, start });
    const [server] = started;
    const cost = { pauseMs: await longestPause(server), ...usageOf(server.pid) };
    await server.stop('SIGKILL');
    return cost;
  } finally {
    lab.close();
  }
}

async function rowOf(input: Input, upstream: string): Promise<Row> {
  const [small, large] = [await measure(input, input.size / 10, upstream), await measure(input, input.size, upstream)];
  return [
    `${input.size.toLocaleString('en')} ${input.unit}`,
    input.work,
    `${small.cpuSeconds.toFixed(1)}, ${large.cpuSeconds.toFixed(1)}`,
    `${small.peak.toFixed(0)}, ${large.peak.toFixed(0)}`,
    large.pauseMs.toFixed(0),
  ];
}

export async function run(lab: Lab, { inputs = Object.keys(INPUTS) }: Options): Promise<Figures> {
  const upstream = await freeAddress();
  await startUpstream(lab, upstream);
  const rows: Row[] = [];
  for (const name of inputs) {
    rows.push(await rowOf(INPUTS[name], upstream));
    progress(`limits: ${rows.at(-1)?.join(' | ')}`);
  }
  const header = ['Input', 'Work', 'CPU, s', 'Peak memory, MiB', 'Longest pause, ms'];
  return { text: markdownTable(header, rows) };
}
