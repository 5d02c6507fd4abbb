// The resolver beside CoreDNS, on a real API server with 10,000 Services and 50,000 endpoints. All is on loopback.
import { slim } from '../../src/cluster/slim.js';
import { RecordStore } from '../../src/cluster/store.js';
import { type ApiServer, startApiServer } from '../lab/api-server.js';
import { ask, freeAddress, get, splitAddress } from '../lab/client.js';
import { type Lab, type Process, sleep, until } from '../lab/lab.js';
import { queryFile, runLoad, startUpstream, usageOf } from '../lab/load.js';
import { type KubernetesObject, largeCluster, service, slice } from '../lab/objects.js';
import { pathOfTool } from '../tools.js';
import { type ClusterDns, measurePush, timeToAnswer } from './push.js';
import {
  type Figures,
  LOAD_CPU,
  markdownTable,
  type Options,
  percentile,
  progress,
  SERVER_CPU,
  withSpread,
} from './report.js';

export const TOOLS = ['kube-apiserver', 'etcd', 'openssl', 'coredns', 'cc', 'taskset', 'node24'];

const SERVICES = 10_000;
const STARTS = 5;

async function startTimed(
  launch: (addresses: { dns: string; http: string }) => Process | Promise<Process>,
): Promise<ClusterDns> {
  const addresses = { dns: await freeAddress(), http: await freeAddress() };
  const start = performance.now();
  const process = await launch(addresses);
  await until('readiness', async () => (await get(`http://${addresses.http}/ready`)).status === 200, 120_000, 25);
  return { ...addresses, process, readySeconds: (performance.now() - start) / 1000 };
}

export function startResolver(lab: Lab, source: string[], upstream: string): Promise<ClusterDns> {
  return startTimed(({ dns, http }) =>
    lab.launch(['resolver', ...source, '--listen', dns, '--metrics-listen', http, '--upstream', upstream], {
      node: pathOfTool('node24'),
    }),
  );
}

export function startCoredns(lab: Lab, api: ApiServer, upstream: string, cores: number): Promise<ClusterDns> {
  return startTimed(async ({ dns, http }) => {
    const { host, port } = splitAddress(dns);
    const corefile = `.:${port} {
  errors
  bind ${host}
  ready ${http}
  prometheus ${await freeAddress()}
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig ${api.kubeconfig} lab
    pods insecure
    ttl 30
  }
  loadbalance
  forward . ${upstream}
}\n`;
    return lab.start(['coredns', '-conf', lab.file('Corefile', corefile)], { env: { GOMAXPROCS: String(cores) } });
  });
}

async function queryRates(lab: Lab, servers: ClusterDns[], { rounds, seconds }: Options): Promise<number[][]> {
  const file = queryFile(
    lab,
    Array.from({ length: SERVICES }, (_, index) => `svc${index}.ns${Math.floor(index / 100)}.svc.cluster.local 1 -`),
  );
  const rates = servers.map((): number[] => []);
  for (const { process } of servers) await lab.run(['taskset', '-apc', SERVER_CPU.cpu, process.pid]);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, { dns }] of servers.entries()) {
      const load = await runLoad(lab, dns, file, { seconds, exact: 0, window: 64, ...LOAD_CPU });
      if (load.wrong > 0) throw new Error(`${load.wrong} wrong answers from ${dns}`);
      if (round > 0) rates[index].push(load.answered / load.seconds / 1000);
    }
  }
  for (const { process } of servers) await lab.run(['taskset', '-apc', '0,1', process.pid]);
  return rates;
}

async function creationDelay(api: ApiServer, { dns }: ClusterDns, batch: number): Promise<number> {
  const times: number[] = [];
  for (let index = 1; index <= 100; index++) {
    const name = `new${batch}-${index}`;
    const create = () => api.create([service(`ns0/${name}`, `10.105.${batch}.${index}`)]);
    times.push(await timeToAnswer(create, dns, `${name}.ns0.svc.cluster.local`, ({ rcode }) => rcode === 'NOERROR'));
  }
  return percentile(times, 0.95);
}

/** A restart of the API server makes every client list again. */
async function forceRelist(api: ApiServer, servers: ClusterDns[]): Promise<void> {
  await api.process.stop('SIGKILL');
  await sleep(1500);
  await api.start();
  await api.create([service('ns0/after', 'None'), slice('ns0/after', ['10.220.0.1'])]);
  for (const { dns } of servers)
    await until('the relist', async () => (await ask(dns, 'after.ns0.svc.cluster.local')).data.length > 0, 120_000);
  await sleep(4000);
}

function microsPerUpdate(objects: KubernetesObject[]): number {
  const options = { labels: [], namespaceLabels: [], endpointPodNames: false };
  const store = new RecordStore();
  const apply = (value: KubernetesObject) => {
    const kind = value.kind as Parameters<typeof slim>[0];
    const { key, object } = slim(kind, value, options);
    if (key !== undefined) store.set(kind, key, object);
  };
  objects.forEach(apply);
  const updates = Array.from({ length: 20_000 }, (_, index) =>
    slice(
      `ns${Math.floor((index % SERVICES) / 100)}/svc${index % SERVICES}`,
      [1, 2, 3, 4, 5].map((last) => `11.${index >> 8}.${index & 255}.${last}`),
    ),
  );
  const start = performance.now();
  updates.forEach(apply);
  return (1000 * (performance.now() - start)) / updates.length;
}

function updateCosts(): string {
  const rows = [SERVICES, 10 * SERVICES].map((count) => [
    count.toLocaleString('en'),
    microsPerUpdate(largeCluster(count)).toFixed(0),
  ]);
  return markdownTable(['Services', 'One EndpointSlice update, µs'], rows);
}

/** Starts each server in turn, with no saved records, and returns its seconds until Ready in each round. */
async function readyTimes(starters: (() => Promise<ClusterDns>)[]): Promise<number[][]> {
  const times = starters.map((): number[] => []);
  for (let round = 0; round < STARTS; round++) {
    for (const [index, start] of starters.entries()) {
      const { process, readySeconds } = await start();
      times[index].push(readySeconds);
      await process.stop('SIGKILL');
    }
  }
  return times;
}

export async function run(lab: Lab, options: Options): Promise<Figures> {
  const upstream = await freeAddress();
  await startUpstream(lab, upstream);
  const updates = updateCosts();
  progress(`resolver: filling a real API server with ${SERVICES} Services`);
  const api = await startApiServer(lab);
  await api.create(largeCluster(SERVICES));
  const startOurs = () => startResolver(lab, ['--kubeconfig', api.kubeconfig], upstream);
  progress('resolver: starts');
  const starts = await readyTimes([startOurs, () => startCoredns(lab, api, upstream, 2)]);
  progress(`resolver: Ready after ${starts.map((times) => withSpread(times, 2)).join(' s, against ')} s`);
  const [resolver, coredns] = [await startOurs(), await startCoredns(lab, api, upstream, 1)];
  const both = [resolver, coredns];
  progress('resolver: query rate');
  const rates = await queryRates(lab, both, options);
  progress('resolver: new Services, then a relist');
  const delays = [await creationDelay(api, resolver, 1), await creationDelay(api, coredns, 2)];
  await forceRelist(api, both);
  const peaks = both.map(({ process }) => usageOf(process.pid).peak);
  const table = markdownTable(
    ['10,000 Services, 50,000 endpoints', 'neardns', 'CoreDNS'],
    [
      ['Ready after, s', ...starts.map((times) => withSpread(times, 2))],
      ['Peak memory, with load and a relist, MiB', ...peaks.map((peak) => peak.toFixed(0))],
      ['A new Service answers after, p95, ms', ...delays.map((delay) => delay.toFixed(1))],
      ['Thousand answers/s', ...rates.map((values) => withSpread(values))],
    ],
  );
  progress(`\n${table}`);
  return { text: [table, updates, await measurePush(lab, { api, resolver, coredns, upstream })].join('\n\n') };
}
