// How soon each server answers on a clean node, and what it holds while it is idle.
import { ask } from '../lab/client.js';
import { Host, type Lab, sleep, until } from '../lab/lab.js';
import { usageOf } from '../lab/load.js';
import { BIN } from '../setup.mjs';
import { installedAgent, installedStarts, startInstalled } from './installed.js';
import { LISTENER, type Running, type Start, US } from './peers.js';
import { type Figures, LOAD_CPU, type Options } from './report.js';
import { comparisonTable, takeTurns } from './turns.js';

export const TOOLS = ['ip', 'nft', 'dig', 'cc', 'taskset', 'coredns', 'node24'];

const IDLE_SECONDS = 30;
const PATIENCE_MS = 5;

/** Runs in the pod. A fallback may answer first, but only an agent has an additional record for the health check. */
export async function timeOfFirstAnswer(isAgent: boolean): Promise<number> {
  const hasAnswered = async () => {
    const reply = await ask(LISTENER, 'health-check.localdns.local', 'A', { timeoutMs: PATIENCE_MS });
    return isAgent ? reply.additional?.length : reply.rcode !== 'NO REPLY';
  };
  await until('the first answer', hasAnswered, 20_000, 1);
  return Date.now();
}

async function restart(server: Running, start: Start): Promise<number> {
  const { node, pod, cpuGroup } = server;
  const isAgent = server.process.stateDir !== undefined;
  await server.process.stop('SIGKILL');
  if (isAgent) await node.neardns(['teardown']);
  const poller = new Host(pod.lab, [...pod.prefix, 'taskset', '-c', String(LOAD_CPU.cpu)]);
  const answered = poller.call<number>('../bench/footprint.ts', 'timeOfFirstAnswer', isAgent);
  await sleep(300);
  // Entering the node and the control group is the lab's own work, so the time counts from after that.
  const stamping = ['bash', '-c', 'echo "started at $EPOCHREALTIME"; exec "$@"', 'bash'];
  server.process = await start(new Host(node.lab, [...cpuGroup.around(node).prefix, ...stamping]), cpuGroup);
  return (await answered) - 1000 * Number(/started at (\S+)/.exec(server.process.stdout)?.[1]);
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const starts = installedStarts(options);
  const others = Object.keys(starts).slice(1);
  starts[`${US} on Node ${process.versions.node}`] = installedAgent(BIN, process.execPath);
  const servers = await startInstalled(lab, starts);
  await lab.runnerOf('../bench/footprint.ts');
  const startOf = new Map(Object.entries(servers).map(([name, server]) => [server, starts[name]]));
  const results = await takeTurns(servers, options.rounds, async (server) => ({
    'The first answer on a clean node, ms': await restart(server, startOf.get(server) as Start),
  }));
  await sleep(IDLE_SECONDS * 1000);
  const idle = await takeTurns(servers, 1, async ({ process }) => {
    const { resident, anonymous } = usageOf(process.pid);
    return { 'Resident memory when idle, MiB': resident, 'Of that, private memory, MiB': anonymous };
  });
  return { text: comparisonTable({ ...results, ...idle }, Object.keys(servers), others) };
}
