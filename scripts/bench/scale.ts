// The largest clusters: a replica's death, 5,000 subscribers, and a large rollout.
import { ask, freeAddress, metric } from '../lab/client.js';
import { type Lab, sleep, until } from '../lab/lab.js';
import { startUpstream, usageOf } from '../lab/load.js';
import { addressOf, largeCluster, service, slice } from '../lab/objects.js';
import { type MockApi, startMockApi } from './mock-api.js';
import { type ClusterDns, startAgent, timeToAnswer } from './push.js';
import { type Figures, markdownTable, percentile, progress, type Row } from './report.js';
import { startResolver } from './resolver.js';
import type { Move, Totals } from './subscribers.js';

export const TOOLS = ['cc', 'node24'];

const SERVICES = 10_000;
const NODES = 200;
const ROLLING = 'rolling.ns0.svc.cluster.local';

interface Cluster {
  lab: Lab;
  api: MockApi;
  resolver: ClusterDns;
  upstream: string;
  /** The address of a real agent in front of the resolver. */
  agent: string;
}

/** Starts the action at a steady rate until `end` settles, and returns all its results. */
async function repeat<T>(perSecond: number, end: Promise<unknown>, action: (index: number) => T) {
  let isOver = false;
  const stop = () => {
    isOver = true;
  };
  end.then(stop, stop);
  const results: T[] = [];
  for (const start = performance.now(); !isOver; await sleep(5))
    while (results.length < ((performance.now() - start) * perSecond) / 1000) results.push(action(results.length));
  return Promise.all(results);
}

/** Returns how many subscribers there are when all have arrived, or when the wait is over. */
async function awaitSubscribers({ http }: ClusterDns, wanted: number): Promise<number> {
  let count = 0;
  const haveArrived = async () => {
    count = await metric(http, 'neardns_push_subscribers');
    return count >= wanted;
  };
  await until('the subscribers', haveArrived, 15_000, 200).catch(() =>
    progress(`scale: going on with only ${count} of ${wanted} subscribers`),
  );
  return count;
}

let changes = 0;
function churn({ api }: Cluster, end: Promise<unknown>) {
  return repeat(100, end, () => {
    const index = 100 + (changes++ % (SERVICES - 100));
    api.change(slice(`ns${Math.floor(index / 100)}/svc${index}`, [addressOf(210, changes)]));
  });
}

let misses = 0;
/** A bystander asks the agent for Services that it has not cached. */
async function bystander({ agent }: Cluster, end: Promise<unknown>): Promise<Row> {
  const outcomes = await repeat(20, end, () => {
    const index = misses++ % SERVICES;
    return ask(agent, `svc${index}.ns${Math.floor(index / 100)}.svc.cluster.local`).then(
      ({ data }) => data.length > 0,
      () => false,
    );
  });
  const failed = outcomes.filter((succeeded) => !succeeded).length;
  return ["The same: a bystander's failed cluster misses", `${failed} of ${outcomes.length}`];
}

async function replicaDeath(cluster: Cluster): Promise<Row[]> {
  const { lab, api, resolver, upstream } = cluster;
  const doomed = await startResolver(lab, ['--kubeconfig', api.kubeconfig], upstream);
  const moved = lab.call<Move>('../bench/subscribers.ts', 'move', doomed.dns, resolver.dns, 1000);
  const churning = churn(cluster, moved);
  await Promise.race([moved, awaitSubscribers(doomed, 1000)]);
  await sleep(2000);
  const killedAt = Date.now();
  const cpuBefore = usageOf(resolver.process.pid).cpuSeconds;
  doomed.process.signal('SIGKILL');
  const [{ endedAt, losses }, failures] = await Promise.all([moved, bystander(cluster, moved), churning]);
  const seconds = (endedAt - killedAt) / 1000;
  const what = 'A replica is killed: its 1,000 subscribers are current again after';
  return [
    [what, `${seconds.toFixed(1)} s`],
    [
      "The same: the other replica's CPU time",
      `${(usageOf(resolver.process.pid).cpuSeconds - cpuBefore).toFixed(1)} s`,
    ],
    failures,
    ['The same: subscriptions lost before the kill', losses.filter((time) => time < killedAt).length],
  ];
}

async function fullReplica(cluster: Cluster): Promise<Row[]> {
  const { lab, api, resolver, agent } = cluster;
  const totals = lab.call<Totals>('../bench/subscribers.ts', 'subscribe', resolver.dns, 4999, 22);
  const churning = churn(cluster, totals);
  const count = await awaitSubscribers(resolver, 5000);
  await sleep(2000);
  const [before, start] = [usageOf(resolver.process.pid), performance.now()];
  const delays = await repeat(12, sleep(8000), async (index) => {
    const [name, address] = [`web-0.svc${index}.ns0.svc.cluster.local`, addressOf(200, index)];
    await ask(agent, name);
    const move = async () => api.change(slice(`ns0/svc${index}`, [`web-0=${address}`]));
    return timeToAnswer(move, agent, name, ({ data }) => data[0] === address);
  });
  const share = (usageOf(resolver.process.pid).cpuSeconds - before.cpuSeconds) / ((performance.now() - start) / 1000);
  const [{ dropped }] = await Promise.all([totals, churning]);
  const p99 = percentile(delays, 0.99);
  return [
    ['Subscribers that one replica admits within 15 s', count],
    ['The same: a moved pod to the new answer, p99', `${p99.toFixed(0)} ms`],
    ['The same: resolver CPU', `${(100 * share).toFixed(0)}% of a core`],
    ['The same: subscribers dropped', dropped],
  ];
}

/** One real agent shows what a node costs the resolver. The other nodes are imitated by queries at that rate. */
async function rollout(cluster: Cluster): Promise<Row[]> {
  const { api, resolver, agent } = cluster;
  let step = 0;
  const rollSlice = () => {
    const [part, generation] = [step % 10, Math.floor(step++ / 10) % 2];
    const addresses = Array.from({ length: 100 }, (_, index) => addressOf(220 + generation, 100 * part + index));
    api.change(slice('ns0/rolling', addresses, String(part)));
  };
  api.change(service('ns0/rolling', 'None'));
  while (step < 10) rollSlice();
  const askAt = (server: string, perSecond: number, end: Promise<unknown>) =>
    repeat(perSecond, end, () => ask(server, ROLLING, 'A', { tcp: true }).then(Boolean, () => false));
  const served = () => metric(resolver.http, 'coredns_dns_requests_total');

  await repeat(10, sleep(1000), rollSlice);
  const [before, first] = [await served(), sleep(5000)];
  const [asked] = await Promise.all([askAt(agent, 20, first), repeat(10, first, rollSlice)]);
  const fetches = (await served()) - before;
  const others = cluster.lab.call(
    '../bench/subscribers.ts',
    'refetch',
    resolver.dns,
    ROLLING,
    (NODES * fetches) / 5,
    5,
  );
  const [failures] = await Promise.all([bystander(cluster, others), repeat(10, others, rollSlice)]);
  const what = `1,000 endpoints roll, and ${NODES} nodes ask: one agent's fetches`;
  return [[what, `${fetches} for ${asked.length} queries`], failures];
}

export async function run(lab: Lab): Promise<Figures> {
  const upstream = await freeAddress();
  await startUpstream(lab, upstream);
  const api = await startMockApi(lab, largeCluster(SERVICES));
  const resolver = await startResolver(lab, ['--kubeconfig', api.kubeconfig], upstream);
  const { dns: agent } = await startAgent(lab, resolver.dns, upstream);
  const rows: Row[] = [];
  const add = (added: Row[]) => {
    for (const row of added) progress(`scale: ${row.join(': ')}`);
    rows.push(...added);
  };
  for (const scenario of [replicaDeath, rollout, fullReplica]) {
    // Only the real agent is left from the scenario before.
    await until('a quiet resolver', async () => (await metric(resolver.http, 'neardns_push_subscribers')) === 1);
    add(await scenario({ lab, api, resolver, upstream, agent }));
  }
  await resolver.process.stop('SIGKILL');
  api.close();
  return { text: markdownTable(['At 10,000 Services', 'Measured'], rows) };
}
