import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { pathOf, startApiServer } from '../../scripts/lab/api-server.js';
import { until } from '../../scripts/lab/lab.js';
import { service, slice } from '../../scripts/lab/objects.js';
import { systemClock } from '../../src/base/clock.js';
import { PATHS } from '../../src/cluster/api-source.js';
import { KINDS } from '../../src/cluster/objects.js';
import { SCHEMAS } from '../../src/cluster/schemas.js';
import { slim } from '../../src/cluster/slim.js';
import { ApiClient } from '../../src/kube/client.js';
import { readList } from '../../src/kube/list.js';
import { expectRecorded, RECORDED } from '../support/answers.js';
import { HELLO, readFixture } from '../support/fixtures.js';
import { outsideZone } from '../support/outside.js';
import { mockUpstream, sharedLab, startAgent, startResolver } from '../support/servers.js';

const lab = sharedLab();
let api = {};
let upstream = {};
beforeAll(async () => {
  [api, upstream] = [await startApiServer(lab), await mockUpstream(lab, outsideZone)];
  await api.create(JSON.parse(readFixture('cluster-records/cluster.json')).items);
});

const flags = (kubeconfig = api.kubeconfig) => ['--kubeconfig', kubeconfig, '--upstream', upstream.address];
const answers = (server, name, address) =>
  until(`${name} at ${address}`, async () => (await server.query(`${name}.svc.cluster.local`)).data[0] === address);

async function readyResolver(...args) {
  const resolver = await startResolver(lab, args);
  await until('readiness', resolver.ready);
  return resolver;
}

test.each(['insecure', 'verified', 'disabled'])(
  'the recorded answers match through a real API server, with pods %s',
  async (pods) => {
    const resolver = await readyResolver(...flags(), '--pods', pods);
    for (const line of RECORDED.filter((each) => each.pods === pods && !each.note))
      expectRecorded(line, await resolver.query(line.name, line.type, { tcp: true }));
    expect((await resolver.metric('neardns_cluster_objects', { kind: 'Pod' })) > 0).toBe(pods === 'verified');
    await resolver.stop('SIGKILL');
  },
);

test('a slice that the API server accepts with an odd port and an odd address still gives its other endpoints', async () => {
  const odd = slice('demo/odd', ['10.001.0.2', '10.244.0.3']);
  odd.ports.push({ name: 'odd', port: 70000 });
  await api.create([service('demo/odd', 'None'), odd]);
  const resolver = await readyResolver(...flags());
  expect((await resolver.query('_http._tcp.odd.demo.svc.cluster.local', 'SRV')).data).toEqual([
    '0 100 8080 10-244-0-3.odd.demo.svc.cluster.local.',
  ]);
  await resolver.stop('SIGKILL');
});

test("changes reach an agent's cache by push, and an embedded engine's too, though TTLs are an hour", async () => {
  const resolver = await readyResolver(...flags(), '--ttl', '3600');
  const config = ['--config', lab.file('immediate.json', { mode: 'Required' })];
  const pushed = await (
    await startAgent(lab, [...config, '--cluster-dns', resolver.dns, '--upstream', upstream.address])
  ).waitFor(/subscribed/);
  const embedded = await startAgent(lab, [...config, ...flags()]);
  const [created, moved] = [service('demo/pushed', '10.99.0.1'), slice('demo/web', ['web-0=172.20.9.9'], 's1')];
  const everywhere = (name, address) => Promise.all([pushed, embedded].map((agent) => answers(agent, name, address)));
  await everywhere('web-0.web.demo', '172.20.211.60');
  await everywhere('pushed.demo', undefined);
  await Promise.all([api.create([created]), api.send('PATCH', pathOf(moved), moved)]);
  await Promise.all([everywhere('web-0.web.demo', '172.20.9.9'), everywhere('pushed.demo', '10.99.0.1')]);
  await api.send('DELETE', pathOf(created));
  await everywhere('pushed.demo', undefined);
  for (const agent of [pushed, embedded]) expect(await agent.metric('neardns_cache_invalidations_total')).toBe(3);
  await Promise.all([resolver, pushed, embedded].map((server) => server.stop('SIGKILL')));
});

test('with no records the resolver is not ready and answers SERVFAIL, until its token file is replaced', async () => {
  const tokenFile = lab.file('token', 'expired');
  const resolver = await (await startResolver(lab, flags(api.kubeconfigFor({ tokenFile })))).waitFor(/HTTP 401/);
  expect([
    await resolver.ready(),
    (await resolver.query('nope.demo.svc.cluster.local')).rcode,
    (await resolver.query('ghcr.io')).rcode,
  ]).toEqual([false, 'SERVFAIL', 'NOERROR']);
  lab.file(tokenFile, `${JSON.parse(readFileSync(api.kubeconfig, 'utf8')).users[0].user.token}\n`);
  await answers(resolver, 'hello.demo', HELLO.address);
  await resolver.stop('SIGKILL');
});

test('records outlive a frozen, killed and restarted API server, and a restart of the resolver meanwhile', async () => {
  const first = await readyResolver(...flags());
  api.process.signal('SIGSTOP');
  await first.waitFor(/the API server was silent/);
  expect([await first.metric('neardns_cluster_records_age_seconds'), await first.ready()]).toEqual([
    expect.toSatisfy((age) => age > 5),
    true,
  ]);
  api.process.signal('SIGCONT');
  await api.create([service('demo/thawed', '10.99.0.2')]);
  await answers(first, 'thawed.demo', '10.99.0.2');
  const isSaved = (name) =>
    /^records.*\.jsonl$/.test(name) && readFileSync(join(first.stateDir, name), 'utf8').includes('thawed');
  await until('the save', () => readdirSync(first.stateDir).some(isSaved));

  await Promise.all([api.process.stop('SIGKILL'), first.stop('SIGKILL')]);
  const second = await startResolver(lab, flags(), { stateDir: first.stateDir });
  expect([await second.ready(), (await second.query('thawed.demo.svc.cluster.local')).data]).toEqual([
    true,
    ['10.99.0.2'],
  ]);
  expect(await second.query('later.demo.svc.cluster.local')).toMatchObject({
    rcode: 'NXDOMAIN',
    authority: [expect.stringMatching(/^cluster.local. 5 .* 5$/)],
  });
  await api.start();
  await api.send('DELETE', '/api/v1/namespaces/demo/services/thawed');
  await api.create([service('demo/later', '10.99.0.3')]);
  await answers(second, 'later.demo', '10.99.0.3');
  await answers(second, 'thawed.demo', undefined);
});

async function listed(path, schema) {
  const client = await ApiClient.connect({ kubeconfig: api.kubeconfig }, systemClock);
  const all = [];
  for await (const { items } of readList(client, path, { schema })) all.push(...items);
  return all;
}

test('a list in protobuf gives the same records as one in JSON, over several pages', async () => {
  const metadata = { annotations: { 'neardns/ttl': '7', note: 'é' }, labels: { empty: '' } };
  const ingress = [{ ip: '192.0.2.8' }, { hostname: 'lb.example.com' }];
  const balanced = service('demo/balanced', { type: 'LoadBalancer', externalIPs: ['192.0.2.7'] }, metadata);
  const endpoints = [
    { addresses: ['172.20.8.1'], targetRef: { kind: 'Pod', name: 'named' } },
    { addresses: ['172.20.8.2'], conditions: { ready: false } },
  ];
  await api.create([
    { ...balanced, status: { loadBalancer: { ingress } } },
    { ...slice('demo/balanced', []), endpoints, ports: [{ name: 'all' }, { port: 53, protocol: 'UDP' }] },
    ...Array.from({ length: 250 }, (_, index) => slice('demo/paged', ['172.20.8.3'], String(index))),
  ]);
  const namespaceLabels = [{ key: 'kubernetes.io/metadata.name' }];
  const options = { labels: [], namespaceLabels, endpointPodNames: true, externalAddresses: true };
  for (const kind of KINDS) {
    const [json, protobuf] = [await listed(PATHS[kind]), await listed(PATHS[kind], SCHEMAS[kind])];
    expect([json[0].metadata.uid, protobuf[0].metadata.uid]).toEqual([expect.any(String), undefined]);
    const recordsOf = (items) =>
      JSON.stringify(
        items.map((item) => slim(kind, item, options)),
        undefined,
        1,
      );
    expect(recordsOf(protobuf)).toBe(recordsOf(json));
  }
  await expect(listed(`${PATHS.Service}?labelSelector=!!`, SCHEMAS.Service)).rejects.toThrow(
    /^HTTP 400: unable to parse/,
  );
});
