// Times `neardns compare` with 10,000 Services. The API server, CoreDNS, the resolver and the agent are real, on loopback.
import { startApiServer } from '../lab/api-server.js';
import { freeAddress } from '../lab/client.js';
import { type Lab, listeningOnlyOn, sleep } from '../lab/lab.js';
import { startUpstream, usageOf } from '../lab/load.js';
import { largeCluster } from '../lab/objects.js';
import { agentPod, runHere, startSimulatedFleet } from '../lab/simulated-fleet.js';
import { BIN } from '../setup.mjs';
import { pathOfTool } from '../tools.js';
import { type Figures, markdownTable, type Options, progress, withSpread } from './report.js';
import { startCoredns, startResolver } from './resolver.js';

export { TOOLS } from './resolver.js';

const SERVICES = 10_000;
const MAX_ROUNDS = 3;

async function timeOne(lab: Lab, flags: string[], env: Record<string, string>) {
  const startedAt = performance.now();
  const command = lab.start([pathOfTool('node24'), BIN, 'compare', '--json', ...flags], { env });
  let peak = 0;
  for (; command.running; await Promise.race([sleep(200), command.exited])) peak = usageOf(command.pid).peak || peak;
  const seconds = (performance.now() - startedAt) / 1000;
  if ((await command.exited) !== 0) throw new Error(`a wrong report:\n${command.output.slice(0, 4000)}`);
  const { asked } = JSON.parse(command.stdout).comparisons[0];
  if (asked < SERVICES) throw new Error(`only ${asked} questions were asked`);
  return { seconds, peak, asked };
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const [upstream, dns, http] = [await freeAddress(), await freeAddress(), await freeAddress()];
  await startUpstream(lab, upstream);
  progress(`compare: filling a real API server with ${SERVICES} Services`);
  const objects = largeCluster(SERVICES);
  const api = await startApiServer(lab);
  await api.create(objects);
  const resolver = await startResolver(lab, ['--kubeconfig', api.kubeconfig], upstream);
  const coredns = await startCoredns(lab, api, upstream, 1);
  const listeners = [...listeningOnlyOn(dns), '--metrics-listen', http];
  const agent = await lab.serve(['agent', ...listeners, '--upstream', upstream, '--cluster-dns', resolver.dns]);
  const fleet = await startSimulatedFleet(lab, [...objects, agentPod('node')]);
  fleet.exec = (session) => runHere(lab, session, agent.stateDir);

  const ways = {
    'Beside the agent, as in `helm test`': { KUBECONFIG: api.kubeconfig, NEARDNS_STATE_DIR: agent.stateDir },
    'From another machine': { KUBECONFIG: fleet.kubeconfig, NEARDNS_STATE_DIR: lab.directory() },
  };
  const rows = [];
  for (const [way, env] of Object.entries(ways)) {
    const runs: Awaited<ReturnType<typeof timeOne>>[] = [];
    while (runs.length < Math.min(options.rounds, MAX_ROUNDS)) {
      runs.push(await timeOne(lab, ['--against', coredns.dns], env));
      progress(`${way}: ${JSON.stringify(runs.at(-1))}`);
    }
    const all = (key: 'seconds' | 'peak' | 'asked') => runs.map((each) => each[key]);
    rows.push([way, withSpread(all('asked')), withSpread(all('seconds'), 1), withSpread(all('peak'))]);
  }
  return { text: markdownTable(['10,000 Services', 'Questions', 'Seconds', "The command's peak, MiB"], rows) };
}
