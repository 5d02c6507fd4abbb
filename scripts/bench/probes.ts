// What kubelet's probes cost, and whether they answer in time on a saturated node.
import { PROBE } from '../build-addon.mjs';
import { Cgroup, cgroupObstacle } from '../lab/cgroups.js';
import { freeAddress } from '../lab/client.js';
import { type Host, type Lab, listeningOnlyOn, type Server, sleep } from '../lab/lab.js';
import { usageOf } from '../lab/load.js';
import { pathOfTool } from '../tools.js';
import { type Figures, markdownTable, progress, type Row } from './report.js';
import { SHIPPED } from './shipped.js';

export const TOOLS = ['cc', 'node24'];

const PROBES = 300;
const SATURATED_SECONDS = 6;

async function startAgent(place: Host): Promise<Server> {
  const [dns, http, upstream] = [await freeAddress(), await freeAddress(), await freeAddress()];
  const listening = [...listeningOnlyOn(dns), '--metrics-listen', http];
  return place.serve(['agent', ...listening, '--cluster-dns', upstream, '--upstream', upstream], {
    node: pathOfTool('node24'),
  });
}

async function cost(lab: Lab): Promise<Row> {
  const agent = await startAgent(lab);
  await sleep(500);
  // A process's CPU time includes that of its ended children.
  const cpuSeconds = () => usageOf(process.pid).cpuSeconds + usageOf(agent.pid).cpuSeconds;
  const before = cpuSeconds();
  await lab.run(['sh', '-ec', `for _ in $(seq ${PROBES}); do "$0"; done`, PROBE], {
    env: { NEARDNS_STATE_DIR: agent.stateDir },
  });
  const eachMs = (1000 * (cpuSeconds() - before)) / PROBES;
  return ["CPU for one probe, with the agent's answer", `${eachMs.toFixed(1)} ms`];
}

async function saturated(lab: Lab): Promise<Row> {
  const group = new Cgroup(lab);
  const [pod, others] = [group.around(lab), new Cgroup(lab).requestCpu(2000).around(lab)];
  const agent = await startAgent(pod);
  group.requestCpu(SHIPPED.millicores);
  const spin = `while (process.uptime() < ${SATURATED_SECONDS});`;
  const busy = [0, 1].map((cpu) => others.start([process.execPath, '-e', spin], { cpu }));
  const delays: number[] = [];
  let failed = 0;
  for (await sleep(500); busy.every(({ running }) => running); await sleep(250)) {
    const start = performance.now();
    const { status } = await pod.attempt([PROBE], { env: { NEARDNS_STATE_DIR: agent.stateDir } });
    delays.push(performance.now() - start);
    if (status !== 0) failed++;
  }
  const slowest = Math.max(...delays);
  return [
    `On saturated cores, with a request of ${SHIPPED.millicores}m`,
    `${failed} of ${delays.length} failed; the slowest took ${slowest.toFixed(0)} ms`,
  ];
}

export async function run(lab: Lab): Promise<Figures> {
  const obstacle = cgroupObstacle(['cpu']);
  if (obstacle) progress(`skipped the saturated node: ${obstacle}`);
  const rows = [await cost(lab), ...(obstacle ? [] : [await saturated(lab)])];
  return { text: markdownTable(['Probes', 'Measured'], rows) };
}
