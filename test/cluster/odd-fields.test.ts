import { expect, test } from 'vitest';
import { list, service, slice } from '../../scripts/lab/objects.js';
import { readRecordsFile } from '../../src/cluster/records-file.js';
import { sharedLab } from '../support/servers.js';
import { World } from '../support/world.js';

const lab = sharedLab();
const BOTH = ['10.244.0.1', '10.244.0.2'];

async function faultsOf(records) {
  const faults = [];
  const sink = { add: () => {}, onFault: (_, { fault }) => faults.push(fault) };
  await readRecordsFile(records, { filter: { labels: [], namespaceLabels: [] }, newSink: () => sink });
  return faults;
}

test.each([
  [/a port is not valid: "70000"/, ({ ports }) => ports.push({ name: 'odd', port: 70000 })],
  [/protocol is not valid/, ({ ports }) => ports.push({ name: 'odd', port: 1, protocol: 'QUIC' })],
  [/an address is not valid/, ({ endpoints }) => endpoints.unshift({ addresses: ['10.001.0.2'] })],
  [/a hostname is not valid/, ({ endpoints }) => Object.assign(endpoints[0], { hostname: 'a_b' })],
  [/a hostname needs quotes/, ({ endpoints }) => Object.assign(endpoints[0], { hostname: false })],
  [/hostname needs quotes/, ({ endpoints }) => Object.assign(endpoints[0], { hostname: 8 })],
  [/not an object.*1 more/, ({ endpoints }) => endpoints.push('10.244.0.9', '10.244.0.8')],
  [/"hostName" is ignored: write hostname/, ({ endpoints }) => Object.assign(endpoints[0], { hostName: 'a' })],
  [/"address" is ignored.*no addresses/, ({ endpoints }) => endpoints.push({ address: '10.244.0.9' })],
  [/ready is in the wrong place/, ({ endpoints }) => Object.assign(endpoints[0], { ready: true })],
  [/spec is in the wrong place/, (object) => Object.assign(object, { spec: { endpoints: [] } })],
  [/annotations is not an object/, (_, { metadata }) => Object.assign(metadata, { annotations: [] })],
  [/clusterIP is not valid/, (_, { spec }) => Object.assign(spec, { clusterIPs: ['none'] })],
])('%s, and the rest of the object serves', async (message, edit) => {
  const objects = [slice('demo/web', BOTH), service('demo/web', 'None')];
  edit(...objects);
  const records = lab.file('records.json', list(objects));
  expect(await faultsOf(records)).toEqual([expect.stringMatching(message)]);
  const world = await World.serving(undefined, { role: 'resolver', flags: { records } });
  expect((await world.ask('web.demo.svc.cluster.local')).data.sort()).toEqual(BOTH);
  expect((await world.ask('_http._tcp.web.demo.svc.cluster.local', 'SRV')).data).toHaveLength(2);
});

test('a slice without the label of its Service is reported', async () => {
  const unlabelled = { ...slice('demo/web', BOTH), metadata: { name: 'web-1' } };
  expect(await faultsOf(lab.file('records.json', list([unlabelled])))).toEqual([
    'the label kubernetes.io/service-name is missing, so it is skipped',
  ]);
});

test.each(['test/fixtures/cluster-records/cluster.json', 'scripts/demo/cluster.yaml'])('%s has no slip', async (path) =>
  expect(await faultsOf(path)).toEqual([]),
);
