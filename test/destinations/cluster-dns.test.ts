import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ClusterDnsList } from '../../src/destinations/cluster-dns-list.js';
import { Rcode, Type } from '../../src/wire/protocol.js';
import { addressRecord, nameRecord, record } from '../../src/wire/records.js';
import { fixture } from '../support/fixtures.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';

const SERVICE = 'dns.kube-system.svc.cluster.local.';
const PODS = 'dns-pods.kube-system.svc.cluster.local.';
const KUBE_DNS = 'kube-dns.kube-system.svc.cluster.local.';
const POINTER = '53.0.96.10.in-addr.arpa.';
const RECORDS = { [POINTER]: [SERVICE], [SERVICE]: ['10.96.0.53'], [PODS]: ['10.244.1.2'], [KUBE_DNS]: ['10.96.0.10'] };

/** `cluster.records` and `cluster.silent` may be changed while the list runs. */
async function follow({ records = RECORDS, silent = [], given = '10.96.0.53', listeners = [], kubeDns, prepare } = {}) {
  const runtime = testRuntime();
  const cluster = { records: { ...records }, silent, asked: [] };
  const toRecord = (name, type, data) => {
    if (typeof data !== 'string') return data;
    return type === Type.PTR ? nameRecord(name, type, 30, data) : addressRecord(name, 30, data);
  };
  const ask = async ({ address }, { name, type }) => {
    cluster.asked.push(name);
    if (cluster.silent.includes(address)) return new Error('no reply');
    const answers = (cluster.records[name] ?? []).map((data) => toRecord(name, type, data));
    return { flags: answers.length > 0 ? Rcode.NOERROR : Rcode.NXDOMAIN, answers };
  };
  const lab = testLab();
  const savedPath = join(lab.root, 'cluster-dns.jsonl');
  prepare?.(savedPath, lab);
  const spec = { domain: 'cluster.local.', given: [{ address: given, port: 53 }], kubeDns, listeners };
  const list = new ClusterDnsList(spec, { ask, savedPath }, runtime);
  await list.start();
  lab.defer(() => list.close());
  const addresses = () => list.servers.map(({ address }) => address);
  const becomes = (expected) =>
    until(expected.join(), async () => {
      await runtime.clock.advance(30_000);
      return addresses().join() === expected.join();
    });
  return { cluster, list, runtime, addresses, becomes };
}

test('the list is the Service, its pods and kube-dns, and the pods lead to a re-created Service', async () => {
  const { cluster, becomes } = await follow();
  await becomes(['10.96.0.53', '10.244.1.2', '10.96.0.10']);
  Object.assign(cluster, { silent: ['10.96.0.53', '10.96.0.10'], records: {} });
  await becomes(['10.96.0.53', '10.244.1.2']);
  cluster.records = { [SERVICE]: ['10.96.9.9'], [PODS]: ['10.244.7.7'] };
  await becomes(['10.96.9.9', '10.244.7.7']);
  // Without the headless Service, its last pods' addresses could pass to any other pod.
  delete cluster.records[PODS];
  await becomes(['10.96.9.9']);
});

test('an address that we hold is a member for the kernel, but never an upstream', async () => {
  const { list, becomes } = await follow({ listeners: [{ address: '10.96.0.10', port: 53 }] });
  await becomes(['10.96.0.53', '10.244.1.2']);
  expect(list.members.at(-1)).toEqual({ address: '10.96.0.10', port: 53, spare: 'kube-dns' });
});

test("kube-dns under another name stays a member, and while we hold its address CoreDNS's second Service is asked", async () => {
  const { list, addresses, becomes } = await follow({
    records: { ...RECORDS, [KUBE_DNS]: [] },
    listeners: [{ address: '10.96.0.10', port: 53 }],
    kubeDns: ['10.96.0.10', '10.96.0.11'],
  });
  expect(addresses()).toContain('10.96.0.11');
  await becomes(['10.96.0.53', '10.244.1.2', '10.96.0.11']);
  expect(list.members.slice(2).map(({ address }) => address)).toEqual(['10.96.0.10', '10.96.0.11']);
});

test('at most three pods are kept, and records that no pod could have are skipped', async () => {
  const odd = ['127.0.0.1', '0.0.0.0', record(PODS, Type.A, 30, 'abc')];
  const pods = Array.from({ length: 50 }, (_, index) => `10.244.0.${index}`);
  const { addresses } = await follow({ records: { ...RECORDS, [PODS]: [...odd, ...pods] } });
  await until('the pods', () => addresses().length > 1);
  expect(addresses().slice(1, -1)).toEqual(Array(3).fill(expect.stringMatching(/^10\.244\.0\./)));
});

test("a server that is no Service's is asked for nothing but its own name", async () => {
  const { cluster, runtime, addresses } = await follow({ records: { ...RECORDS, [POINTER]: ['dns.example.'] } });
  await runtime.clock.advance(120_000);
  expect([addresses(), [...new Set(cluster.asked)]]).toEqual([['10.96.0.53'], [POINTER]]);
});

// Every release must open this file whole. When the format changes, add a fixture; never edit this one.
const withFixture = (path) => copyFileSync(fixture('saved/cluster-dns-v1.jsonl'), path);
const SAVED = ['10.96.9.9', '10.244.2.2', '10.244.1.3', '10.96.0.10'];

test('a list of format 1 opens whole, but only for the address that it was learned from', async () => {
  const silent = [...SAVED, '10.96.0.53', '10.96.0.54'];
  expect((await follow({ prepare: withFixture, silent })).addresses()).toEqual(SAVED);
  expect((await follow({ prepare: withFixture, silent, given: '10.96.0.54' })).addresses()).toEqual(['10.96.0.54']);
});

test('a damaged list is a warning', async () => {
  const { runtime, becomes } = await follow({ prepare: (path, lab) => lab.file(path, '{"neardns":') });
  await becomes(['10.96.0.53', '10.244.1.2', '10.96.0.10']);
  expect(runtime.logged).toMatch(/WARNING.*ignoring the list of cluster DNS/);
});
