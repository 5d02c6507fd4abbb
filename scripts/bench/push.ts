// How fresh an agent's cache is, and what subscriptions cost. It uses the cluster that resolver.ts has filled.
import { type ApiServer, pathOf } from '../lab/api-server.js';
import { ask, freeAddress, metric, type Reply } from '../lab/client.js';
import { type Lab, listeningOnlyOn, type Process, sleep, until } from '../lab/lab.js';
import { usageOf } from '../lab/load.js';
import { service, slice } from '../lab/objects.js';
import { markdownTable, percentile, progress, type Row } from './report.js';
import type { Totals } from './subscribers.js';

/** A running resolver or CoreDNS. */
export interface ClusterDns {
  dns: string;
  http: string;
  process: Process;
  readySeconds: number;
}

interface Cluster {
  api: ApiServer;
  resolver: ClusterDns;
  coredns: ClusterDns;
  upstream: string;
}

const SAMPLES = 200;
const SUBSCRIBERS = 1000;
const CHANGES_PER_SECOND = 100;
const CHURN_SECONDS = 10;

/** From the return of the API call to the first answer that passes the test. */
export async function timeToAnswer(
  change: () => Promise<unknown>,
  server: string,
  name: string,
  test: (reply: Reply) => boolean,
): Promise<number> {
  await change();
  const start = performance.now();
  await until(`the new answer for ${name}`, async () => test(await ask(server, name)), 60_000, 0);
  return performance.now() - start;
}

export async function startAgent(
  lab: Lab,
  clusterDns: string,
  upstream: string,
  flags: string[] = [],
  ready = /subscribed to|does not push/,
) {
  const [dns, http] = [await freeAddress(), await freeAddress()];
  const agent = await lab.serve([
    'agent',
    ...listeningOnlyOn(dns),
    '--metrics-listen',
    http,
    '--cluster-dns',
    clusterDns,
    '--upstream',
    upstream,
    ...flags,
  ]);
  await agent.waitFor(ready);
  return { dns, agent };
}

async function movePod(api: ApiServer, dns: string, index: number): Promise<number> {
  const address = `10.200.${index >> 8}.${index & 255}`;
  const moved = slice(`ns0/svc${index % 100}`, [`web-0=${address}`]);
  const name = `web-0.svc${index % 100}.ns0.svc.cluster.local`;
  await ask(dns, name);
  return timeToAnswer(
    () => api.send('PATCH', pathOf(moved), moved),
    dns,
    name,
    ({ data }) => data[0] === address,
  );
}

async function freshness(api: ApiServer, dns: string): Promise<Row[]> {
  const times: Record<string, number[]> = { 'A moved pod': [], 'A new Service': [], 'A deleted Service': [] };
  for (let index = 0; index < SAMPLES; index++) {
    const created = service(`ns0/pushed${index}`, `10.104.0.${index + 1}`);
    const name = `pushed${index}.ns0.svc.cluster.local`;
    times['A moved pod'].push(await movePod(api, dns, index));
    await ask(dns, name);
    times['A new Service'].push(
      await timeToAnswer(
        () => api.create([created]),
        dns,
        name,
        ({ rcode }) => rcode === 'NOERROR',
      ),
    );
    times['A deleted Service'].push(
      await timeToAnswer(
        () => api.send('DELETE', pathOf(created)),
        dns,
        name,
        ({ rcode }) => rcode === 'NXDOMAIN',
      ),
    );
  }
  return Object.entries(times).map(([what, values]) => [
    `${what}: to the new answer at the agent, p99`,
    `${percentile(values, 0.99).toFixed(1)} ms`,
  ]);
}

async function searchListQueries(dns: string, resolver: ClusterDns): Promise<number> {
  const count = () => metric(resolver.http, 'coredns_dns_requests_total');
  const before = await count();
  for (let index = 0; index < 100; index++) {
    for (const suffix of ['ns1.svc.cluster.local', 'svc.cluster.local', 'cluster.local']) {
      for (const type of ['A', 'AAAA'] as const) await ask(dns, `www.site${index}.example.${suffix}`, type);
    }
  }
  return (await count()) - before;
}

async function underChurn(lab: Lab, api: ApiServer, dns: string, resolver: ClusterDns): Promise<Row[]> {
  const subscribers = lab.call<Totals>(
    '../bench/subscribers.ts',
    'subscribe',
    resolver.dns,
    SUBSCRIBERS,
    CHURN_SECONDS + 4,
  );
  await until('the subscribers', async () => (await metric(resolver.http, 'neardns_push_subscribers')) > SUBSCRIBERS);
  await sleep(1000);
  const before = usageOf(resolver.process.pid);
  const start = performance.now();
  const changes: Promise<unknown>[] = [];
  for (let index = 0; index < CHURN_SECONDS * CHANGES_PER_SECOND; index++) {
    await sleep(Math.max(start + (1000 * index) / CHANGES_PER_SECOND - performance.now(), 0));
    const changed = slice(`ns${1 + Math.floor(index / 100)}/svc${100 + index}`, [
      `10.210.${index >> 8}.${index & 255}`,
    ]);
    changes.push(index % 10 === 0 ? movePod(api, dns, 1000 + index / 10) : api.send('PATCH', pathOf(changed), changed));
  }
  const seconds = (performance.now() - start) / 1000;
  const after = usageOf(resolver.process.pid);
  const delays = (await Promise.all(changes)).filter((result) => typeof result === 'number');
  const { bytes, dropped, snapshotBytes } = await subscribers;
  const rate = (changes.length / seconds).toFixed(0);
  return [
    [
      `${SUBSCRIBERS} subscribers, ${rate} changes/s: resolver CPU`,
      `${((100 * (after.cpuSeconds - before.cpuSeconds)) / seconds).toFixed(0)}% of a core`,
    ],
    ['The same: resolver memory', `${after.resident.toFixed(0)} MiB`],
    ['The same: a moved pod to the new answer, p99', `${percentile(delays, 0.99).toFixed(0)} ms`],
    [
      'The same: sent to each subscriber',
      `${(snapshotBytes / 1024).toFixed(0)} KiB at first, then ${((bytes / SUBSCRIBERS - snapshotBytes) / seconds / 1024).toFixed(1)} KiB/s`,
    ],
    ['The same: subscribers dropped', dropped],
  ];
}

export async function measurePush(lab: Lab, { api, resolver, coredns, upstream }: Cluster): Promise<string> {
  progress('push: memory and search lists');
  const [subscribed, plain] = [
    await startAgent(lab, resolver.dns, upstream),
    await startAgent(lab, coredns.dns, upstream),
  ];
  await sleep(10_000);
  const extra = usageOf(subscribed.agent.pid).resident - usageOf(plain.agent.pid).resident;
  const leaked = await searchListQueries(subscribed.dns, resolver);
  await coredns.process.stop('SIGKILL');
  progress('push: freshness');
  const fresh = await freshness(api, subscribed.dns);
  progress(`push: ${SUBSCRIBERS} subscribers`);
  return markdownTable(
    ['At 10,000 Services', 'Measured'],
    [
      ...fresh,
      ['Search-list queries to the resolver for 100 new outside names', leaked],
      ["The agent's memory for its subscription", `${extra.toFixed(1)} MiB`],
      ...(await underChurn(lab, api, subscribed.dns, resolver)),
    ],
  );
}
