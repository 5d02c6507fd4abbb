// What the agent costs a node, with host set-up on.
import { ask } from '../lab/client.mjs';
import { sleep, until } from '../lab/lab.mjs';
import { queryFile, runLoad, startUpstream, usageOf } from '../lab/load.mjs';
import { ADDRESS, buildNode } from '../lab/netns.mjs';
import { locate } from '../tools.mjs';
import { markdownTable, median, progress, verdict, withSpread } from './report.mjs';
import { hits } from './workloads.mjs';

export const TOOLS = ['ip', 'nft', 'cc', 'node24'];

const IDLE_SECONDS = 60;

/** Runs in the pod. Only the agent itself answers this name with a record in the additional section. */
export async function timeOfFirstAnswer() {
  const isAgent = async () =>
    (await ask(ADDRESS.clusterListener, 'health-check.localdns.local', 'A', { timeoutMs: 10 })).additional?.length > 0;
  await until('the first answer', isAgent, 20_000, 10);
  return Date.now();
}

async function prepare(lab, node) {
  const network = await buildNode(lab);
  await startUpstream(network.outside, ADDRESS.outside);
  const launch = () =>
    network.node.launch(['agent', '--cluster-dns', ADDRESS.outside, '--client-rate-limit', 5_000_000], { node });
  const starts = [];
  for (let round = 0; round < 5; round++) {
    const answered = network.pod.call('../bench/footprint.mjs', 'timeOfFirstAnswer');
    await sleep(500);
    const startedAt = Date.now();
    const agent = launch();
    starts.push((await answered) - startedAt);
    await agent.stop('SIGKILL');
    await network.node.neardns(['teardown']);
  }
  return { ...network, launch, starts, version: await lab.run([node, '--version']) };
}

export async function run(lab) {
  const runs = [];
  for (const node of new Set([process.execPath, locate('node24')])) runs.push(await prepare(lab, node));
  progress(`footprint: idle for ${IDLE_SECONDS}s`);
  for (const each of runs) {
    each.agent = await each.launch().waitFor(/serving DNS/);
    await each.node.metric('127.0.0.1:9253', 'process_open_fds');
  }
  await sleep(15_000);
  const before = runs.map(({ agent }) => usageOf(agent.pid));
  await sleep(IDLE_SECONDS * 1000);
  for (const [index, each] of runs.entries()) {
    const idle = usageOf(each.agent.pid);
    each.idleMemory = idle.resident;
    each.idleCpu = (100 * (idle.cpuSeconds - before[index].cpuSeconds)) / IDLE_SECONDS;
  }
  const file = queryFile(lab, hits(10_000));
  for (const each of runs) {
    await runLoad(each.pod, ADDRESS.clusterListener, file, { seconds: 10 });
    each.loadedMemory = usageOf(each.agent.pid).resident;
  }
  const row = (title, limit, read, digits) => [
    title,
    limit,
    ...runs.map((each) => `${withSpread(read(each), digits)}, ${verdict(median(read(each)) <= limit)}`),
  ];
  return {
    text: markdownTable(
      ['With host set-up', 'Target', ...runs.map(({ version }) => `Node ${version}`)],
      [
        row('Memory when idle, MiB', 65, (each) => [each.idleMemory], 1),
        row('Memory under hit load, MiB', 80, (each) => [each.loadedMemory], 1),
        row('CPU when idle, with `nft`, % of a core', 0.5, (each) => [each.idleCpu], 2),
        row('First answer on a clean node, ms', 500, (each) => each.starts, 0),
      ],
    ),
  };
}
