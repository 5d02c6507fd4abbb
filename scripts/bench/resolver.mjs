// The resolver beside CoreDNS, on a real API server with 10,000 Services and 50,000 endpoints. All is on loopback.
import { slim } from '../../dist/cluster/slim.js';
import { RecordStore } from '../../dist/cluster/store.js';
import { startApiServer } from '../lab/api-server.mjs';
import { ask, freeAddress, get, splitAddress } from '../lab/client.mjs';
import { sleep, until } from '../lab/lab.mjs';
import { queryFile, runLoad, startUpstream, usageOf } from '../lab/load.mjs';
import { largeCluster, list, service, slice } from '../lab/objects.mjs';
import { locate } from '../tools.mjs';
import { measurePush, timeToAnswer } from './push.mjs';
import { LOAD_CPU, markdownTable, median, percentile, progress, SERVER_CPU, verdict, withSpread } from './report.mjs';

export const TOOLS = ['kube-apiserver', 'etcd', 'openssl', 'coredns', 'cc', 'taskset', 'node24'];

const SERVICES = 10_000;

async function startTimed(launch) {
  const addresses = { dns: await freeAddress(), http: await freeAddress() };
  const start = performance.now();
  const process = await launch(addresses);
  await until('readiness', async () => (await get(`http://${addresses.http}/ready`)).status === 200, 120_000, 25);
  return { ...addresses, process, readySeconds: (performance.now() - start) / 1000 };
}

function startResolver(lab, source, upstream) {
  return startTimed(({ dns, http }) =>
    lab.launch(['resolver', ...source, '--listen', dns, '--metrics-listen', http, '--upstream', upstream], {
      node: locate('node24'),
    }),
  );
}

function startCoredns(lab, api, upstream) {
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
    return lab.start(['coredns', '-conf', lab.file('Corefile', corefile)], { env: { GOMAXPROCS: '1' } });
  });
}

async function queryRates(lab, servers, { rounds, seconds }) {
  const file = queryFile(
    lab,
    Array.from({ length: SERVICES }, (_, index) => `svc${index}.ns${Math.floor(index / 100)}.svc.cluster.local 1 -`),
  );
  const rates = servers.map(() => []);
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

async function creationDelay(api, { dns }, batch) {
  const times = [];
  for (let index = 1; index <= 100; index++) {
    const name = `new${batch}-${index}`;
    const create = () => api.create([service(`ns0/${name}`, `10.105.${batch}.${index}`)]);
    times.push(await timeToAnswer(create, dns, `${name}.ns0.svc.cluster.local`, ({ rcode }) => rcode === 'NOERROR'));
  }
  return percentile(times, 0.95);
}

/** A restart of the API server makes every client list again. */
async function forceRelist(api, servers) {
  await api.process.stop('SIGKILL');
  await sleep(1500);
  await api.start();
  await api.create([service('ns0/after', 'None'), slice('ns0/after', ['10.220.0.1'])]);
  for (const { dns } of servers)
    await until('the relist', async () => (await ask(dns, 'after.ns0.svc.cluster.local')).data.length > 0, 120_000);
  await sleep(4000);
}

function microsPerUpdate(objects) {
  const options = { labels: [], namespaceLabels: [], endpointPodNames: false };
  const store = new RecordStore();
  const apply = (value) => {
    const { key, object } = slim(value.kind, value, options);
    store.set(value.kind, key, object);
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

async function scaling(lab, upstream) {
  const rows = [];
  for (const count of [SERVICES, 10 * SERVICES]) {
    progress(`resolver: ${count} Services from a file`);
    const objects = largeCluster(count);
    const { process, readySeconds } = await startResolver(
      lab,
      ['--records', lab.file('records.json', JSON.stringify(list(objects)))],
      upstream,
    );
    rows.push([
      count.toLocaleString('en'),
      readySeconds.toFixed(1),
      usageOf(process.pid).peak.toFixed(0),
      microsPerUpdate(objects).toFixed(0),
    ]);
    await process.stop('SIGKILL');
  }
  return markdownTable(['Services, from a file', 'Ready, s', 'Peak memory, MiB', 'One EndpointSlice update, µs'], rows);
}

export async function run(lab, options) {
  const upstream = await freeAddress();
  await startUpstream(lab, upstream);
  const fromFile = await scaling(lab, upstream);
  progress(`resolver: filling a real API server with ${SERVICES} Services`);
  const api = await startApiServer(lab);
  await api.create(largeCluster(SERVICES));
  const resolver = await startResolver(lab, ['--kubeconfig', api.kubeconfig], upstream);
  const coredns = await startCoredns(lab, api, upstream);
  const both = [resolver, coredns];
  progress('resolver: query rate');
  const rates = await queryRates(lab, both, options);
  progress('resolver: new Services, then a relist');
  const delays = [await creationDelay(api, resolver, 1), await creationDelay(api, coredns, 2)];
  await forceRelist(api, both);
  const peaks = both.map(({ process }) => usageOf(process.pid).peak);
  const ratio = median(rates[0]) / median(rates[1]);
  const table = markdownTable(
    ['10,000 Services, 50,000 endpoints', 'neardns', 'CoreDNS', 'Target', ''],
    [
      [
        'Ready after, s',
        ...both.map(({ readySeconds }) => readySeconds.toFixed(1)),
        5,
        verdict(resolver.readySeconds <= 5),
      ],
      [
        'Peak memory, with load and a relist, MiB',
        ...peaks.map((peak) => peak.toFixed(0)),
        170,
        verdict(peaks[0] <= 170),
      ],
      [
        'A new Service answers after, p95, ms',
        ...delays.map((delay) => delay.toFixed(1)),
        20,
        verdict(delays[0] <= 20),
      ],
      [
        'Thousand answers/s',
        ...rates.map((values) => withSpread(values)),
        '2 times',
        `${ratio.toFixed(1)} times, ${verdict(ratio >= 2)}`,
      ],
    ],
  );
  progress(`\n${table}`);
  return { text: [table, fromFile, await measurePush(lab, { api, resolver, coredns, upstream })].join('\n\n') };
}
