// What each fault costs a pod, on one data plane and in both address families.
import { readFileSync } from 'node:fs';
import type { Family } from '../../src/base/address.js';
import { CLUSTER_LISTENER, KUBE_DNS, startTwoNodes, vanish, WITNESS } from '../lab/cluster-dns.js';
import { withoutSocketMatch } from '../lab/debian.js';
import { type Lab, type LaunchOptions, sleep } from '../lab/lab.js';
import { queryFile, startLoad } from '../lab/load.js';
import { type DualStack, FAMILIES, type Machine, type PlaneName } from '../lab/planes.js';
import { configure, FAULTS, type Fault, failures, ONE_LEASE, RATE, replaceAfter } from './faults.js';

/** Long enough for a new agent to find the resolver's pods and to test each fallback. */
const SETTLE_MS = 400;
/** Over TCP each query has a connection of its own, so the rate is lower. */
const TCP_RATE = 100;
/** The TCP client is a Node program, which takes this much longer to begin. */
const TCP_START_MS = 600;

interface Asking {
  listener?: DualStack;
  tcp?: boolean;
}

export async function startPlane(lab: Lab, plane: PlaneName) {
  const cluster = await startTwoNodes(lab, plane);
  const { path, reconfigure } = configure(lab, { 'cluster.local': { forwardDestination: 'ClusterCoreDNS' } });
  const stateDir = lab.directory();
  const flags = ['--config', path];
  async function startAgent(options?: LaunchOptions) {
    const agent = await cluster.startAgent(flags, { stateDir, ...options });
    // An agent that only fails open would lose nothing, and prove nothing.
    if (!agent.output.includes('serving DNS on')) throw new Error(`the agent does not serve:\n${agent.output}`);
    return agent;
  }
  // One query in ten is new to the cache, so that some are always in flight.
  const file = queryFile(lab, [...Array(9).fill(`${WITNESS.name} 1 -`), 'uuuuuuuu.example 1 u']);

  /** Returns the function that ends the asking, and gives the number of queries that went unanswered. */
  function startAsking(server: string, tcp: boolean): () => Promise<number> {
    if (!tcp) {
      const load = startLoad(cluster.pod, server, file, { rate: RATE, seconds: 60, exact: 0 });
      return async () => failures(await load.finish());
    }
    const stopFile = `${lab.directory()}/stop`;
    const args = [server, WITNESS.name, TCP_RATE, 60, stopFile];
    const result = cluster.pod.call<{ asked: number; answered: number }>(
      'connection.ts',
      'askOnNewConnections',
      ...args,
    );
    return async () => {
      lab.file(stopFile, '');
      const { asked, answered } = await result;
      if (asked === 0) throw new Error('the TCP client never began');
      return asked - answered;
    };
  }

  /** Returns how many queries went unanswered in each of these families while the action ran. */
  async function lostDuring(families: readonly Family[], action: () => Promise<unknown>, asking: Asking = {}) {
    const { listener = CLUSTER_LISTENER, tcp = false } = asking;
    await lab.runnerOf('connection.ts');
    const finishes = families.map((family) => startAsking(listener[family], tcp));
    await sleep(SETTLE_MS + (tcp ? TCP_START_MS : 0));
    await action();
    await sleep(200);
    return Promise.all(finishes.map((finish) => finish()));
  }
  return { lab, cluster, flags, reconfigure, startAgent, lostDuring, agent: await startAgent() };
}

type Plane = Awaited<ReturnType<typeof startPlane>>;

export interface Outage extends Omit<Fault, 'act'> {
  /** Runs the fault once, and returns the queries lost in IPv4 and in IPv6. */
  measure(plane: Plane): Promise<number[]>;
}

/** The DNS pod that the pod's queries are going to. */
async function busiestPod({ dnsPods, servers }: Plane['cluster']): Promise<Machine> {
  const received = () =>
    servers.map(({ pid }) => Number(/eth0:\s*\d+\s+(\d+)/.exec(readFileSync(`/proc/${pid}/net/dev`, 'utf8'))?.[1]));
  const before = received();
  await sleep(100);
  const packets = received().map((count, index) => count - before[index]);
  return dnsPods[packets.indexOf(Math.max(...packets))];
}

async function killWithoutSocketMatch(plane: Plane): Promise<number[]> {
  const options = { env: withoutSocketMatch(plane.lab) };
  await plane.agent.stop('SIGKILL');
  plane.agent = await plane.startAgent(options);
  return plane.lostDuring(FAMILIES, () => replaceAfter(plane, 'SIGKILL'));
}

/** The Service still lists the pod, as it does until Kubernetes notices that a node is gone. */
async function vanishWhileDead(plane: Plane): Promise<number[]> {
  const lost: number[] = [];
  for (const family of FAMILIES) {
    await sleep(SETTLE_MS);
    await plane.agent.stop('SIGKILL');
    let bringBack: (() => Promise<unknown>) | undefined;
    const action = async () => {
      bringBack = await vanish(await busiestPod(plane.cluster));
      await sleep(800);
    };
    lost.push(...(await plane.lostDuring([family], action)));
    await bringBack?.();
    plane.agent = await plane.startAgent();
  }
  return lost;
}

/** From here on the agent holds the kube-dns address too. */
async function holdKubeDns(plane: Plane): Promise<void> {
  if (plane.flags.includes('--cluster-listen')) return;
  plane.flags.push('--cluster-listen', [CLUSTER_LISTENER, KUBE_DNS].flatMap((each) => Object.values(each)).join());
  await replaceAfter(plane, 'SIGTERM');
}

/** A stop and a kill again, for other ways of asking. */
const variants = (prefix: string, title: string, asking: Asking): Outage[] =>
  FAULTS.filter(({ name }) => name === 'stop' || name === 'kill').map(({ act, ...fault }) => ({
    ...fault,
    name: `${prefix}-${fault.name}`,
    title: `${title}: ${fault.title}`,
    async measure(plane) {
      if (asking.listener) await holdKubeDns(plane);
      return plane.lostDuring(FAMILIES, () => act(plane), asking);
    },
  }));

export const OUTAGES: Outage[] = [
  ...FAULTS.map(({ act, ...fault }) => ({
    ...fault,
    measure: (plane: Plane) => plane.lostDuring(FAMILIES, () => act(plane)),
  })),
  {
    name: 'no-socket',
    title: 'SIGKILL, without the socket match',
    mostLost: ONE_LEASE,
    measure: killWithoutSocketMatch,
  },
  {
    name: 'vanish',
    title: 'A resolver pod vanishes while the agent is dead',
    mostLost: RATE / 2,
    measure: vanishWhileDead,
  },
  ...variants('tcp', 'TCP', { tcp: true }),
  ...variants('held', 'The held kube-dns address', { listener: KUBE_DNS }),
  ...variants('held-tcp', 'The same over TCP', { listener: KUBE_DNS, tcp: true }),
];
