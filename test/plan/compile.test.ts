import { expect, test } from 'vitest';
import { formatEndpoint } from '../../src/base/address.js';
import { agentSettings } from '../../src/cli/settings.js';
import { compile } from '../../src/plan/compile.js';
import { format2Ids } from '../../src/plan/format-2.js';
import { validate } from '../support/configs.js';
import { fakeFacts } from '../support/facts.js';
import { readFixture } from '../support/fixtures.js';
import { at } from '../support/world.js';

const block = (zones, ...lines) => `${zones} {\n${lines.join('\n')}\n}\n`;
const STUB = 'forward . 10.9.9.9';
const CLUSTER = 'forward . 10.96.0.53';

async function planOf(text, settings, facts = fakeFacts()) {
  const { config } = await validate(text);
  return compile(config, { ...agentSettings({ clusterDns: at('10.96.0.10') }), ...settings }, facts);
}

test.each([
  ['its own zone', block('cluster.local', CLUSTER) + block('.', STUB), '10.96.0.53:53'],
  ['the root zone', block('.', CLUSTER) + block('corp.example in-addr.arpa', STUB), '10.96.0.53:53'],
  ['a later forward', block('.', 'forward corp.example 10.9.9.9', CLUSTER), '10.96.0.53:53'],
  ['the forward after an exception', block('.', `${STUB} {\nexcept cluster.local\n}`, CLUSTER), '10.96.0.53:53'],
  [
    "the node's upstreams",
    block('.', 'forward . /etc/resolv.conf') + block('corp.example in-addr.arpa', STUB),
    '10.96.0.10:53',
  ],
  ['the record engine', block('.', 'kubernetes cluster.local', STUB), '10.96.0.10:53'],
  ['a TLS server', block('.', 'forward . tls://10.9.9.9'), '10.96.0.10:53'],
  ['an HTTPS server', block('.', 'forward . https://10.9.9.9:53'), '10.96.0.10:53'],
  ['ClusterCoreDNS', '{"mode": "Disabled"}', '10.96.0.10:53'],
])('when the cluster domain goes to %s, push and the fallback agree on cluster DNS', async (_, text, expected) => {
  const { clusterDns, listeners } = await planOf(text);
  const { candidates } = listeners.find(({ role }) => role === 'cluster').fallback;
  expect([clusterDns.domain, clusterDns.servers.map(formatEndpoint)]).toEqual(['cluster.local.', [expected]]);
  expect(candidates.flatMap(({ servers, given }) => (servers ?? given).map(formatEndpoint))).toEqual([expected]);
});

test('only node-cache guesses the domain from the reverse zones, and not against its placeholder', async () => {
  const custom = block('grove.internal in-addr.arpa', CLUSTER) + block('.', 'forward . /etc/resolv.conf');
  const withStub = block('corp.example in-addr.arpa', STUB) + block('.', 'forward . __PILLAR__CLUSTER__DNS__');
  const domainOf = async (...args) => (await planOf(...args)).clusterDns.domain;
  expect([
    await domainOf(custom),
    await domainOf(custom, { guessClusterDomain: true }),
    await domainOf(withStub, { guessClusterDomain: true }),
  ]).toEqual(['cluster.local.', 'grove.internal.', 'cluster.local.']);
});

test('missing cluster DNS is a fault in Required, a notice in Preferred, and nothing in Disabled', async () => {
  const remarks = async (mode) => {
    const { faults, notices } = await planOf(JSON.stringify({ mode }), { clusterDns: [] });
    return [faults.length, notices.length];
  };
  expect([await remarks('Required'), await remarks('Preferred'), await remarks('Disabled')]).toEqual([
    [1, 0],
    [0, 1],
    [0, 0],
  ]);
});

test('two clusters get two files of records, and neither takes the one that they used to share', async () => {
  const cluster = (name) => block(`${name}.internal`, `kubernetes {\nkubeconfig /${name}\n}`);
  const recordsOf = async (text) =>
    (await planOf(text, { stateDir: '/state' })).listeners[0].zones.map(({ stages }) => stages[0].spec.records);
  const [east, west] = await recordsOf(cluster('east') + cluster('west'));
  const [alone] = await recordsOf(cluster('east'));
  expect([east.savePath === west.savePath, east.formerPaths, west.formerPaths]).toEqual([false, [], []]);
  expect([alone.savePath, alone.formerPaths]).toEqual([east.savePath, ['/state/records.jsonl']]);
});

test('a kubeconfig that now names another cluster changes the cacheId', async () => {
  const text = block('.', 'cache', 'kubernetes cluster.local {\nkubeconfig /k\n}');
  const cacheIdWith = async (server) =>
    (await planOf(text, {}, { ...fakeFacts(), apiServer: () => server })).listeners[0].zones[0].cacheId;
  expect(await cacheIdWith('east')).toBe(await cacheIdWith('east'));
  expect(await cacheIdWith('east')).not.toBe(await cacheIdWith('west'));
});

// A saved cache opens only if its zones still have the names that they had when it was written.
test.each(Object.keys(JSON.parse(readFixture('saved/cache-ids-v2.json'))))(
  'the caches of %s keep their names',
  async (path) => {
    const { listeners } = await planOf(readFixture(path));
    const zones = [...new Set(listeners.flatMap((listener) => listener.zones))].filter(({ config }) => config.cache);
    const namesIn = (format) => JSON.parse(readFixture(`saved/cache-ids-v${format}.json`))[path];
    expect(zones.map((zone) => format2Ids(listeners)(zone)[0])).toEqual(namesIn(2));
    expect(zones.map(({ cacheId }) => cacheId)).toEqual(namesIn(3));
  },
);
