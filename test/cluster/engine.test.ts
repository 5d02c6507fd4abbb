import { afterAll, describe, expect, test } from 'vitest';
import { Lab } from '../../scripts/lab/lab.js';
import { externalName, list, service, slice } from '../../scripts/lab/objects.js';
import { expectRecorded, RECORDED } from '../support/answers.js';
import { CLUSTER_FILE, readFixture } from '../support/fixtures.js';
import { outsideZone } from '../support/outside.js';
import { World } from '../support/world.js';

const lab = new Lab();
afterAll(() => lab.close());

async function resolver(flags) {
  const world = await World.serving(undefined, { role: 'resolver', flags: { records: CLUSTER_FILE, ...flags } });
  world.fallback = outsideZone;
  return world;
}

test.each(['insecure', 'verified', 'disabled'])(
  'every recorded answer without a note matches, with pods %s',
  async (pods) => {
    const world = await resolver({ pods });
    const lines = RECORDED.filter(
      (line) => line.pods === pods && (!line.note || /^(headless-srv-port|unnamed-srv)/.test(line.note)),
    );
    expect(lines.length).toBeGreaterThan(10);
    for (const line of lines) expectRecorded(line, await world.ask(line.name, line.type, { tcp: true }));
  },
);

describe('where CoreDNS departs from the specification or an RFC', () => {
  const RIGHT = {
    'empty-non-terminal': { rcode: 'NOERROR', answer: [] },
    'nxdomain-on-existing': { rcode: 'NOERROR', answer: [] },
    'soa-on-missing': { rcode: 'NXDOMAIN' },
    'externalname-loop': { rcode: 'SERVFAIL' },
    any: { rcode: 'NOERROR', answer: { length: 1 } },
    case: { answer: [expect.stringContaining(' NS ')] },
  };
  const alias = { answer: expect.arrayContaining([expect.stringContaining(' CNAME ')]) };
  const lines = RECORDED.filter(
    ({ note }) => note && !/^(headless-srv-port|unnamed-srv|reverse-fallthrough)/.test(note),
  );

  test.each(lines)('$name $type', async ({ name, type, note }) => {
    const reply = await (await resolver()).ask(name, type);
    expect(reply).toMatchObject(RIGHT[note.split(':')[0]] ?? alias);
    if (/Right: NXDOMAIN/.test(note))
      expect(reply).toMatchObject({ rcode: 'NXDOMAIN', authority: [expect.stringContaining(' SOA ')] });
  });
});

test('over UDP, as many records fit as with CoreDNS', async () => {
  const world = await resolver();
  for (const line of readFixture('cluster-records/udp-truncation.jsonl')
    .trim()
    .split('\n')
    .map((text) => JSON.parse(text))) {
    const { flags, data } = await world.ask(line.name, line.type, {
      edns: line.transport === 'udp1232' ? 1232 : undefined,
    });
    expect([flags.includes('tc'), data.length]).toEqual([true, line.answers]);
  }
});

test.each(['A', 'SRV'])('%s answers rotate, and cluster names are not cached', async (type) => {
  const world = await resolver();
  const firsts = new Set();
  for (const _ of [1, 2, 3]) firsts.add((await world.ask('hello-headless.demo.svc.cluster.local', type)).data[0]);
  expect([firsts.size, world.applier.store.size]).toEqual([3, 0]);
});

test("an annotation shortens one Service's TTL, under any cluster domain", async () => {
  const annotated = (id, ttl) => service(id, 'None', { annotations: { 'neardns/ttl': ttl } });
  const objects = ['2', '900', 'soon'].flatMap((ttl) => [
    annotated(`a/s${ttl}`, ttl),
    slice(`a/s${ttl}`, ['10.0.0.1']),
  ]);
  const world = await resolver({ records: lab.file('ttl.json', list(objects)), clusterDomain: 'orchard.internal.' });
  const ttls = [];
  for (const name of ['s2', 's900', 'ssoon']) ttls.push(...(await world.ask(`${name}.a.svc.orchard.internal`)).ttls);
  expect(ttls).toEqual([2, 30, 30]);
  expect((await world.ask('peer.s2.a.svc.orchard.internal')).authority).toEqual([
    'orchard.internal. 2 IN SOA ns.dns.orchard.internal. hostmaster.orchard.internal. 0 7200 1800 86400 2',
  ]);
});

test('malformed objects are skipped and counted, and the file is followed through a bad edit', async () => {
  const broken = [
    service('a/bad', '10.0.0.300'),
    { kind: 'Service' },
    { ...slice('a/ok', []), endpoints: 7 },
    externalName('a/alias', 'x..y'),
    null,
  ];
  const records = lab.file('records.yaml', list([...broken, service('a/ok', '10.0.0.1')]));
  const world = await resolver({ records });
  const addressAfter = async (content) => {
    if (content !== undefined) lab.file(records, content);
    await world.clock.advance(1000);
    return (await world.ask('ok.a.svc.cluster.local')).data[0];
  };
  expect([await addressAfter(), await world.runtime.metric('neardns_cluster_malformed_objects_total')]).toEqual([
    '10.0.0.1',
    4,
  ]);
  expect(
    await addressAfter(
      '---\nkind: Deployment\n---\nkind: Service\nmetadata: {name: ok, namespace: a}\nspec: {clusterIP: 10.0.0.2}\n',
    ),
  ).toBe('10.0.0.2');
  expect([await addressAfter('kind: Service\n  oops: ['), await addressAfter('')]).toEqual(['10.0.0.2', '10.0.0.2']);
  expect(world.runtime.logged).toContain('records.yaml:2: error');
  expect(await world.runtime.metric('neardns_cluster_records_age_seconds')).toBeGreaterThan(1);
});

test('the embedded engine is cached, yet as fresh as its records, through an alias too', async () => {
  const objects = (address) =>
    list([service('a/db', address), externalName('a/alias', 'db.a.svc.cluster.local'), service('a/other', '10.0.0.9')]);
  const records = lab.file('embedded.json', objects('10.0.0.1'));
  const world = await World.serving({ mode: 'Required' }, { flags: { records } });
  const names = ['db.a.svc.cluster.local', 'alias.a.svc.cluster.local', 'other.a.svc.cluster.local'];
  const answers = () => [
    ...names.map((name) => world.send(name).reply.data.at(-1)),
    world.send('1.0.0.10.in-addr.arpa', 'PTR').reply?.data[0],
  ];
  expect(answers()).toEqual(['10.0.0.1', '10.0.0.1', '10.0.0.9', 'db.a.svc.cluster.local.']);
  lab.file(records, objects('10.0.0.2'));
  await world.clock.advance(1000);
  expect(answers()).toEqual(['10.0.0.2', '10.0.0.2', '10.0.0.9', undefined]);
  expect([await world.runtime.metric('neardns_cache_invalidations_total'), world.asked[0].address]).toEqual([
    3,
    '10.0.0.1',
  ]);
});

test("a pod's own hostname is its first PTR", async () => {
  const objects = ['a-lb', 'store', 'z-lb'].flatMap((name) => [
    service(`db/${name}`, 'None'),
    slice(`db/${name}`, [name === 'store' ? 'store-0=10.244.3.1' : '10.244.3.1']),
  ]);
  const world = await resolver({ records: lab.file('store.json', list(objects)) });
  const { data } = await world.ask('1.3.244.10.in-addr.arpa', 'PTR');
  expect([data[0], data.length]).toEqual(['store-0.store.db.svc.cluster.local.', 3]);
});

test.each([
  ['a Service', '5.0.96.10.in-addr.arpa', 'web.shown.svc.cluster.local.', '6.0.96.10.in-addr.arpa'],
  ['an endpoint', '5.0.244.10.in-addr.arpa', 'db-0.db.shown.svc.cluster.local.', '6.0.244.10.in-addr.arpa'],
])('the reverse name of %s does not reveal a namespace that is hidden', async (_, shown, name, hidden) => {
  const objects = ['shown', 'hidden'].flatMap((space, index) => [
    service(`${space}/web`, `10.96.0.${5 + index}`),
    service(`${space}/db`, 'None'),
    slice(`${space}/db`, [`db-0=10.244.0.${5 + index}`]),
  ]);
  const world = await World.serving('. {\nkubernetes cluster.local in-addr.arpa {\nnamespaces shown\n}\n}', {
    role: 'resolver',
    flags: { records: lab.file('hidden.json', list(objects)) },
  });
  expect((await world.ask(shown, 'PTR')).data).toEqual([name]);
  expect(await world.ask(hidden, 'PTR')).toMatchObject({ rcode: 'NXDOMAIN', data: [] });
});
