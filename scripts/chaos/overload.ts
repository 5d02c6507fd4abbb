// One node under more load than it should get, or with less CPU or memory than it needs.
import { Cgroup } from '../lab/cgroups.js';
import { type Command, type Host, type Lab, type LaunchOptions, sleep } from '../lab/lab.js';
import { type LoadSettings, queryFile, runLoad, startLoad, startUpstream, usageOf } from '../lab/load.js';
import { ADDRESS, buildNode } from '../lab/netns.js';
import { configure, RATE } from './faults.js';

export const METRICS = '127.0.0.1:9253';

/** A node whose cluster DNS and upstream give the same answers, so that any path can be checked. */
export async function startScene(lab: Lab, flags: Command = []) {
  const network = await buildNode(lab);
  const { node, pod, cluster, outside } = network;
  await Promise.all([startUpstream(cluster, ADDRESS.resolver), startUpstream(outside, ADDRESS.outside)]);
  await outside.nft('table inet silence { chain input { type filter hook input priority 0; th dport 54 drop; }; }');
  const stateDir = lab.directory();
  const { path, reconfigure } = configure(lab, { 'silent.example': { forwardTo: `${ADDRESS.outside}:54` } });
  // One query in ten is new to the cache, so that some are always in flight.
  const file = queryFile(
    lab,
    Array.from({ length: 100 }, (_, index) =>
      index % 10 ? `service${index}.demo.svc.cluster.local 1 -` : 'uuuuuuuu.demo.svc.cluster.local 1 u',
    ),
  );
  const startAgent = (options?: LaunchOptions, host: Host = node) =>
    host.serve(['agent', '--config', path, '--cluster-dns', ADDRESS.clusterDns, ...flags], { stateDir, ...options });

  /** Returns what the pod's load generator counted while the action ran. */
  async function during(action: () => Promise<unknown>, settings?: LoadSettings) {
    const load = startLoad(pod, ADDRESS.clusterListener, file, { rate: RATE, seconds: 700, ...settings });
    await sleep(500);
    await action();
    await sleep(500);
    return load.finish();
  }
  return { ...network, lab, reconfigure, startAgent, during, agent: await startAgent() };
}

type Scene = Awaited<ReturnType<typeof startScene>>;

/** Replaces the agent by one that runs in this control group. */
export async function confine(scene: Scene, group: Cgroup): Promise<void> {
  await scene.agent.stop('SIGKILL');
  scene.agent = await scene.startAgent({}, group.around(scene.node));
}

/** Also counts the packets that are handed on to cluster DNS meanwhile. */
async function watchingFallback(scene: Scene, action: () => Promise<unknown>, settings?: LoadSettings) {
  const count = async () =>
    Number(/packets (\d+)/.exec(await scene.node.run(['nft', 'list', 'counter', 'inet', 'neardns', 'diverted']))?.[1]);
  let diverted = 0;
  const result = await scene.during(async () => {
    const before = await count();
    await action();
    diverted = (await count()) - before;
  }, settings);
  return { ...result, diverted };
}

/** The neighbour sends as fast as its core allows. */
export async function flood(scene: Scene, line: string, seconds: number) {
  let floodRate = 0;
  const result = await watchingFallback(scene, async () => {
    const file = queryFile(scene.lab, [line]);
    const load = await runLoad(scene.neighbour, ADDRESS.clusterListener, file, { rate: 2_000_000, seconds });
    floodRate = load.sent / load.seconds;
  });
  return { ...result, floodRate };
}

/** The first full garbage collections come about 9 s after the start, so `seconds` should cover that. */
export async function throttle(scene: Scene, millicores: number, { rate, seconds }: { rate: number; seconds: number }) {
  const group = new Cgroup(scene.lab);
  await confine(scene, group);
  await scene.during(() => sleep(2500));
  group.limitCpu(millicores);
  const result = await watchingFallback(scene, () => sleep(seconds * 1000), { rate });
  group.limitCpu();
  return result;
}

/** 20,000 new names a second for an upstream that never answers, while another pod asks for cached ones. */
export async function missStorm(scene: Scene, seconds: number) {
  const misses = queryFile(scene.lab, ['uuuuuuuu.silent.example 1 u']);
  const result = await scene.during(() =>
    runLoad(scene.neighbour, ADDRESS.clusterListener, misses, { rate: 20_000, seconds }),
  );
  return { ...result, peak: usageOf(scene.agent.pid).peak };
}
