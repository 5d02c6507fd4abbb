// Faults that happen to an agent while a pod asks 1,000 questions a second and never repeats one that is lost.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { joining, makeCgroups } from '../lab/cgroups.mjs';
import { Place, sleep, until } from '../lab/lab.mjs';
import { queryFile, startLoad, startUpstream, usageOf } from '../lab/load.mjs';
import { ADDRESS, buildNode } from '../lab/netns.mjs';

const RATE = 1000;
export const METRICS = '127.0.0.1:9253';

const configWith = (settings) => ({
  mode: 'Required',
  kubeDNSOverrides: {
    '.': { forwardDestination: 'VnetDNS', ...settings },
    'silent.example': { forwardTo: '192.0.2.53:54' },
  },
});

/** A node whose cluster DNS and upstream give the same answers, so that any path can be checked. */
export async function startScene(lab, flags = []) {
  const network = await buildNode(lab);
  const { node, pod, cluster, outside } = network;
  await Promise.all([startUpstream(cluster, ADDRESS.resolver), startUpstream(outside, ADDRESS.outside)]);
  await outside.nft('table inet silence { chain input { type filter hook input priority 0; th dport 54 drop; }; }');
  const stateDir = lab.directory();
  const config = lab.file(join(lab.directory(), 'localdnsconfig.json'), configWith({}));
  // One query in ten is new to the cache, so that some are always in flight.
  const file = queryFile(
    lab,
    Array.from({ length: 100 }, (_, index) =>
      index % 10 ? `service${index}.demo.svc.cluster.local 1 -` : 'uuuuuuuu.demo.svc.cluster.local 1 u',
    ),
  );
  const scene = {
    ...network,
    lab,
    reconfigure: (settings) => lab.file(config, configWith(settings)),
    startAgent: (place = node) =>
      place.serve(['agent', '--config', config, '--cluster-dns', ADDRESS.clusterDns, ...flags], { stateDir }),
    /** Returns what the load generator counted while the action ran. */
    async during(action, { place = pod, ...settings } = {}) {
      const load = startLoad(place, ADDRESS.clusterListener, file, { rate: RATE, seconds: 700, ...settings });
      await sleep(500);
      await action();
      await sleep(500);
      const result = await load.finish();
      return { ...result, failed: result.lost + result.wrong };
    },
    async divertedPackets() {
      return Number(/packets (\d+)/.exec(await node.run(['nft', 'list', 'counter', 'inet', 'neardns', 'diverted']))[1]);
    },
  };
  scene.agent = await scene.startAgent();
  return scene;
}

async function replaceAfter(scene, signal) {
  await scene.agent.stop(signal);
  await sleep(1000);
  scene.agent = await scene.startAgent();
}

/** `mostLost` is the promise. Each leaves an agent serving. */
export const FAULTS = [
  { title: 'SIGTERM, then a new agent', mostLost: 0, act: (scene) => replaceAfter(scene, 'SIGTERM') },
  {
    title: 'A new agent, then SIGTERM to the old one',
    mostLost: 0,
    async act(scene) {
      const old = scene.agent;
      scene.agent = await scene.startAgent();
      await old.stop();
    },
  },
  { title: 'SIGKILL', mostLost: 20, act: (scene) => replaceAfter(scene, 'SIGKILL') },
  {
    title: 'Frozen for 3 s',
    mostLost: RATE,
    async act({ agent }) {
      agent.signal('SIGSTOP');
      await sleep(3000);
      agent.signal('SIGCONT');
    },
  },
  {
    title: 'Configuration reload',
    mostLost: 0,
    async act(scene) {
      const reloads = () => scene.agent.output.split('reloaded the configuration').length;
      const before = reloads();
      scene.reconfigure({ cacheDurationInSeconds: 100 + (Date.now() % 1000) });
      await until('the reload', () => reloads() > before);
    },
  },
];

export const hasCgroups = () => existsSync('/sys/fs/cgroup/cpu/cpu.cfs_quota_us');

/** Restarts the agent inside a new control group, and returns the function that sets one of its limits. */
export async function confine(scene, controller) {
  const [group] = makeCgroups(scene.lab, { controller });
  await scene.agent.stop('SIGKILL');
  const limit = (file, value) => writeFileSync(join(group, file), String(value));
  const start = async () => {
    scene.agent = await scene.startAgent(new Place(scene.lab, [...joining([group]), ...scene.node.prefix]));
  };
  return { limit, start };
}

/** Counts the packets that are handed on to cluster DNS meanwhile. */
async function watchingFallback(scene, action, settings) {
  let diverted = 0;
  const result = await scene.during(async () => {
    const before = await scene.divertedPackets();
    await action();
    diverted = (await scene.divertedPackets()) - before;
  }, settings);
  return { ...result, diverted };
}

/** The neighbour sends as fast as its core allows. */
export async function flood(scene, line, seconds) {
  let sent = {};
  const result = await watchingFallback(scene, async () => {
    sent = await startLoad(scene.neighbour, ADDRESS.clusterListener, queryFile(scene.lab, [line]), {
      rate: 2_000_000,
      seconds,
    }).result();
  });
  return { ...result, floodRate: sent.sent / sent.seconds };
}

/** The first full garbage collections come about 9 s after the start, so `seconds` should cover that. */
export async function throttle(scene, { millicores, rate, seconds }) {
  const { limit, start } = await confine(scene, 'cpu');
  await start();
  await scene.during(() => sleep(2500));
  limit('cpu.cfs_quota_us', millicores * 100);
  const result = await watchingFallback(scene, () => sleep(seconds * 1000), { rate });
  limit('cpu.cfs_quota_us', -1);
  return result;
}

/** 20,000 new names a second for an upstream that never answers, while another pod asks for cached ones. */
export async function missStorm(scene, seconds) {
  const misses = queryFile(scene.lab, ['uuuuuuuu.silent.example 1 u']);
  const result = await scene.during(() =>
    startLoad(scene.neighbour, ADDRESS.clusterListener, misses, { rate: 20_000, seconds }).result(),
  );
  return { ...result, peak: usageOf(scene.agent.pid).peak };
}
