import { afterAll, expect, test } from 'vitest';
import { Lab } from '../../scripts/lab/lab.js';
import { externalName, list, service } from '../../scripts/lab/objects.js';
import { a, cname, silent, soa } from '../support/replies.js';
import { World } from '../support/world.js';

const lab = new Lab();
afterAll(() => lab.close());

const [OUTSIDE, PRIVATE, CLUSTER_DNS] = ['10.0.0.1', '10.0.0.2', '10.96.0.10'];
const [WEB, DB] = ['web.default.svc.cluster.local', 'db.default.svc.cluster.local'];
const records = lab.file(
  'cluster.json',
  list([
    service('default/web', '10.96.1.1'),
    externalName('default/db', 'db.corp.example'),
    externalName('default/v4only', 'v4only.shop.example'),
  ]),
);
const denial = { rcode: 'NXDOMAIN', authorities: [soa()] };
const aliasTo = (target, rest) => (query) => ({
  ...rest,
  answers: [cname(query.questions[0].name, target), ...(rest.answers ?? [])],
});
const only = (type, address, otherwise) => (query) =>
  query.questions[0].type === type ? { answers: [a(query.questions[0].name, address)] } : otherwise;

async function agent(upstreams, flags) {
  const zones = { '.': { forwardDestination: 'VnetDNS' }, 'corp.example': { forwardTo: PRIVATE } };
  const world = await World.serving({ mode: 'Required', kubeDNSOverrides: zones }, { flags });
  world.upstreams = {
    [OUTSIDE]: () => denial,
    [PRIVATE]: only('A', '10.1.0.5', { authorities: [soa()] }),
    ...upstreams,
  };
  return world;
}

test.each([
  ['AAAA', denial, only('A', '192.0.2.4', denial), 'NOERROR'],
  ['AAAA', { rcode: 'SERVFAIL' }, only('A', '192.0.2.4', { rcode: 'SERVFAIL' }), 'NOERROR'],
  ['A', denial, only('AAAA', '2001:db8::4', denial), 'NOERROR'],
  ['AAAA', denial, () => denial, 'NXDOMAIN'],
])(
  "an ExternalName's %s, whose target gives %j, is denied only if the other type is too",
  async (type, _, upstream, rcode) => {
    const world = await World.serving(undefined, { role: 'resolver', flags: { records } });
    world.fallback = upstream;
    expect(await world.ask('v4only.default.svc.cluster.local', type)).toMatchObject({
      rcode,
      data: ['v4only.shop.example.'],
    });
  },
);

test.each([
  ['the built-in resolver', undefined, { role: 'resolver', flags: { records } }],
  [
    'one server block',
    `. {\ncache\nkubernetes cluster.local\nforward . ${OUTSIDE}\n}`,
    { role: 'resolver', flags: { records } },
  ],
  ['the built-in agent', undefined, {}],
])("%s follows an upstream's alias into the cluster, from the cache too", async (_, config, options) => {
  const world = await World.serving(config, options);
  world.upstreams = { [OUTSIDE]: aliasTo(WEB, denial), [CLUSTER_DNS]: only('A', '10.96.1.1') };
  for (const name of ['www.shop.example', 'WWW.shop.example'])
    expect(await world.ask(name)).toMatchObject({ rcode: 'NOERROR', question: name, data: [`${WEB}.`, '10.96.1.1'] });
  expect(world.asked.filter(({ address }) => address === OUTSIDE)).toHaveLength(1);
});

test.each([
  ['denies', denial],
  ['fails', { rcode: 'SERVFAIL' }],
  ['leaves open', {}],
  ['finds empty', { authorities: [soa()] }],
  ['knows only the public view of', { answers: [a('db.corp.example', '203.0.113.5')] }],
])("a target that cluster DNS %s comes from the agent's own zone", async (_, rest) => {
  const world = await agent({ [CLUSTER_DNS]: aliasTo('db.corp.example', rest) });
  expect(await world.ask(DB)).toMatchObject({ rcode: 'NOERROR', data: ['db.corp.example.', '10.1.0.5'] });
});

test("the embedded engine follows an ExternalName into the agent's own zone", async () => {
  expect((await (await agent({}, { records })).ask(DB)).data).toEqual(['db.corp.example.', '10.1.0.5']);
});

test.each([
  ['db.stub.example', OUTSIDE, 0],
  ['db.corp.example', PRIVATE, 1],
])("an upstream's answer for %s stands when our zone has no better", async (target, server, count) => {
  const world = await agent({
    [CLUSTER_DNS]: aliasTo(target, { answers: [a(target, '10.2.0.1')] }),
    [server]: () => denial,
  });
  expect((await world.ask(DB)).data).toEqual([`${target}.`, '10.2.0.1']);
  expect(world.asked.filter(({ address, type }) => address === server && type === 'A')).toHaveLength(count);
});

test('a complete chain within one zone costs no further query', async () => {
  const world = await agent({ [OUTSIDE]: aliasTo('edge.cdn.example', { authorities: [soa()] }) });
  await world.ask('www.shop.example', 'AAAA');
  expect(world.asked).toHaveLength(1);
});

test.each([
  ['two upstreams', { mode: 'Required', kubeDNSOverrides: { 'corp.example': { forwardTo: PRIVATE } } }, {}],
  [
    'the records and an upstream',
    `. {\ncache\nkubernetes cluster.local\nforward . ${PRIVATE}\n}`,
    { role: 'resolver', flags: { records } },
  ],
])('a loop of aliases through %s ends at once', async (_, config, options) => {
  const world = await World.serving(config, options);
  world.fallback = silent;
  world.upstreams = { [PRIVATE]: aliasTo(DB, denial), [CLUSTER_DNS]: aliasTo('db.corp.example', denial) };
  expect(await world.ask(DB)).toMatchObject({ rcode: 'NXDOMAIN', tookMs: 0 });
  expect(world.asked.length).toBeLessThan(10);
});

test("an edit to the zone that an alias leads to drops the alias's cached answer", async () => {
  const corefile = (server) =>
    `cluster.local {\ncache\nkubernetes {\nttl 60\n}\n}\ncorp.example {\nforward . ${server}\n}`;
  const world = await World.serving(corefile(OUTSIDE), { role: 'resolver', flags: { records } });
  world.upstreams = { [OUTSIDE]: only('A', '192.0.2.1', denial), [PRIVATE]: () => denial };
  expect((await world.ask(DB)).data.at(-1)).toBe('192.0.2.1');
  await world.configure(corefile(PRIVATE));
  expect(await world.ask(DB)).toMatchObject({ rcode: 'NXDOMAIN', data: ['db.corp.example.'] });
});
