import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { cniResult, writeCniResult } from '../../scripts/lab/cni-cache.js';
import { parseCniResult } from '../../src/pods/cni-result.js';
import { PodNames } from '../../src/pods/pod-names.js';
import { FakeClock } from '../support/fake-clock.js';
import { readFixture } from '../support/fixtures.js';
import { holds, mutationsOf } from '../support/properties.js';
import { always } from '../support/replies.js';
import { testRuntime } from '../support/runtime.js';
import { testLab } from '../support/servers.js';
import { World } from '../support/world.js';

const ADDRESS = '10.244.0.2';
/** The files' times are real, so the wall clock must be too. */
const clockBesideFiles = () => Object.assign(new FakeClock(), { wallNow: Date.now });

function node() {
  const directory = testLab().directory();
  const runtime = testRuntime(clockBesideFiles());
  const names = new PodNames(directory, runtime);
  const write = (id, addresses = [ADDRESS], extra = {}) => writeCniResult(directory, id, addresses, extra);
  function at(address = ADDRESS, laterMs = 20) {
    runtime.clock.time += laterMs;
    const pod = names.at(address, runtime.clock.now());
    return pod && `${pod.namespace}/${pod.name}`;
  }
  return { directory, runtime, names, write, at };
}

describe('a file', () => {
  test('that containerd has written gives its pod, and its loopback file gives nothing', () => {
    expect(parseCniResult(readFixture('cni/eth0.json'))).toEqual({
      addresses: [expect.stringMatching(/^10\.244\.1\.\d+$/)],
      mac: '72:71:67:bd:81:09',
      pod: {
        namespace: 'shop',
        name: expect.stringMatching(/^crawler-/),
        uid: expect.stringMatching(/^[\da-f-]{36}$/),
      },
    });
    expect(parseCniResult(readFixture('cni/lo.json'))).toEqual({ addresses: [], pod: undefined });
  });

  test.each([
    ['both families', { ips: [{ address: '10.0.0.1/24' }, { address: 'FD00:0::1/64' }] }, ['10.0.0.1', 'fd00::1']],
    ['CNI 0.2.0', { ip4: { ip: '10.0.0.1/24' }, ip6: { ip: 'fd00::1/64' } }, ['10.0.0.1', 'fd00::1']],
    ['odd items', { ips: [null, { address: 7 }, { address: 'x/8' }, { address: '10.0.0.1' }] }, ['10.0.0.1']],
    ['no result', undefined, []],
  ])('with %s gives its addresses', (_, result, addresses) => {
    expect(parseCniResult(JSON.stringify(cniResult('shop/web', [], { result }))).addresses).toEqual(addresses);
  });

  test('never gives a name that Kubernetes would refuse', () => {
    holds(
      fc.property(mutationsOf([JSON.stringify(cniResult('shop/web', [ADDRESS]).cniArgs)]), (bytes) => {
        const { pod } = parseCniResult(`{"kind":"cniCacheV1","cniArgs":${bytes}}`) ?? {};
        expect(Object.values(pod ?? {}).join('')).toMatch(/^[\w.-]*$/);
      }),
    );
  });
});

describe('the directory', () => {
  test("names a pod's first query, and each later holder of its address", () => {
    const { write, at } = node();
    expect(at()).toBeUndefined();
    const first = write('shop/web-0');
    expect(at(ADDRESS, 1)).toBe('shop/web-0');
    rmSync(first);
    write('bank/job-1', [ADDRESS, 'fd00::2']);
    expect([at(), at('fd00::2')]).toEqual(['bank/job-1', 'bank/job-1']);
  });

  test('has the newest file win, and never gives an address back to one that was left behind', async () => {
    const { names, write, at } = node();
    const live = write('shop/live');
    for (let index = 1; index <= 2000; index++) utimesSync(write(`old/pod-${index}`), index, index);
    await names.refresh();
    expect([at(), names.count]).toEqual(['shop/live', 1]);
    rmSync(live);
    expect([at(), at(ADDRESS, 120_000)]).toEqual([undefined, undefined]);
    await names.refresh();
    expect(at()).toBeUndefined();
  });

  test('gives no name to an address whose newest file has none that is valid', () => {
    const { write, at } = node();
    utimesSync(write('shop/old'), 1, 1);
    write('shop/web\u001b[2J');
    expect(at()).toBeUndefined();
  });

  test('has a file read again until it is whole, and after it has been written again', () => {
    const { directory, at } = node();
    const path = join(directory, 'lab-1-eth0');
    const text = JSON.stringify(cniResult('shop/web', [ADDRESS]));
    for (const part of ['', text.slice(0, 200)]) {
      writeFileSync(path, part);
      expect(at(ADDRESS, 10_000)).toBeUndefined();
    }
    writeFileSync(path, text);
    expect(at(ADDRESS, 10_000)).toBe('shop/web');
    writeFileSync(path, text.replace(ADDRESS, '10.244.0.9'));
    utimesSync(path, 1, 1);
    expect([at('10.244.0.9', 60_000), at()]).toEqual(['shop/web', undefined]);
  });

  test('may hold other things, of which only a file that cannot be read is a fault', () => {
    const { directory, names, write, at } = node();
    mkdirSync(join(directory, 'folder'));
    execFileSync('mkfifo', [join(directory, 'pipe')]);
    for (const text of ['', '[]', 'null', '\0\0\0\0']) writeFileSync(join(directory, `file-${text.length}`), text);
    write('shop/web');
    expect([at(), names.fault]).toEqual(['shop/web', undefined]);
    writeFileSync(join(directory, 'huge'), Buffer.alloc(3 * 2 ** 20));
    expect([at(), names.fault]).toEqual(['shop/web', expect.stringContaining('larger than the limit of 2 MiB')]);
  });

  test('costs only the names while it cannot be read, and is logged once', async () => {
    const { directory, runtime, names, write, at } = node();
    write('shop/web');
    expect(at()).toBe('shop/web');
    rmSync(directory, { recursive: true });
    expect([at(), at(ADDRESS, 1000), names.fault]).toEqual([
      undefined,
      undefined,
      `cannot read ${directory}: no such file`,
    ]);
    mkdirSync(directory);
    write('shop/cart');
    expect([at(ADDRESS, 1000), names.fault]).toEqual(['shop/cart', undefined]);
    await runtime.log.drained();
    expect(runtime.logged.match(/pods are not named/g)).toHaveLength(1);
  });

  test('is refused past 20,000 files', () => {
    const { directory, names, write, at } = node();
    const path = write('shop/web');
    for (let index = 0; index < 20_000; index++) linkSync(path, join(directory, String(index)));
    expect([at(), names.fault]).toEqual([undefined, expect.stringContaining('over 20000 files')]);
  });

  test('leaves nothing in memory of annotations, or of pods that are gone', () => {
    const { names, write, at } = node();
    for (let index = 0; index < 300; index++) {
      const path = write(`shop/job-${index}`);
      expect(at()).toBe(`shop/job-${index}`);
      if (index < 299) rmSync(path);
      else expect(readFileSync(path, 'utf8')).toContain('a secret annotation');
    }
    const held = inspect({ ...names }, { depth: 8, maxArrayLength: null });
    expect([held.includes('job-299'), held.includes('job-298'), held.includes('secret')]).toEqual([true, false, false]);
  });
});

describe('an agent', () => {
  async function naming(config) {
    const directory = testLab().directory();
    const world = await World.serving(config, { flags: { cniCache: directory }, clock: clockBesideFiles() });
    return Object.assign(world, { write: (id, address = ADDRESS) => writeCniResult(directory, id, [address]) });
  }

  test('gives a slow query to the pod that sent it, though another has its address by the reply', async () => {
    const world = await naming(
      '. {\nmetadata\nlog . "{/kubernetes/client-namespace} {/kubernetes/client-pod-name} {name}"\nforward . 10.0.0.1\n}',
    );
    const events = [];
    world.applier.tail.attach({
      filter: { namespace: 'shop' },
      accepts: () => true,
      send: (event) => events.push(event),
    });
    const first = world.write('shop/web-0');
    world.fallback = (query) => ({ ...always('192.0.2.1')(query), delayMs: 200 });
    world.send('slow.example');
    await world.clock.advance(50);
    rmSync(first);
    world.write('bank/job-1');
    await world.ask('next.example');
    expect(world.runtime.logged).toContain('[INFO] shop web-0 slow.example.\n[INFO] bank job-1 next.example.\n');
    expect(events).toMatchObject([{ name: 'slow.example.', pod: { namespace: 'shop', name: 'web-0' } }]);
    expect(world.applier.activity.snapshot(5).clients).toMatchObject([
      { key: ADDRESS, count: 1, pod: { name: 'web-0' } },
      { key: ADDRESS, count: 1, pod: { name: 'job-1' } },
    ]);
  });

  test("ends the lines that have CoreDNS's form with the pod, and has keys for it in JSON", async () => {
    const world = await naming('. {\nlog\nerrors\nforward . 10.0.0.1\n}');
    world.write('shop/web-0');
    world.fallback = () => ({ close: true });
    await world.ask('a.example');
    expect(world.runtime.logged).toMatch(
      /plugin\/errors: 2 a\.example\. A: .* pod=shop\/web-0\n.*SERVFAIL .*s pod=shop\/web-0\n/,
    );
    world.runtime.log.format = 'json';
    await world.ask('b.example');
    const lines = world.runtime.logged.split('\n').filter((line) => /"log":"(error|query)"/.test(line));
    const named = { namespace: 'shop', pod: 'web-0', remote: ADDRESS };
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([named, named]);
  });

  test('counts by namespace, in a bounded number of series that idle namespaces give up', async () => {
    const world = await naming({});
    const series = async () =>
      (await textOf(world.runtime.metrics.render())).match(/^neardns_namespace_queries_total.*/gm);
    const count = (kind, namespace) =>
      world.runtime.metric(`neardns_namespace_${kind}_total`, { client_namespace: namespace });
    world.write('shop/web-0');
    await world.ask('www.example');
    await world.ask('www.example', 'A', { client: '10.9.9.9' });
    for (let index = 0; index < 300; index++) {
      const client = `10.1.${index >> 8}.${index & 255}`;
      world.write(`team-${index}/job`, client);
      world.clock.time++;
      world.send('www.example', 'A', { client });
    }
    world.fallback = () => ({ rcode: 'SERVFAIL' });
    await world.ask('broken.example');
    const counts = [
      count('queries', 'shop'),
      count('failures', 'shop'),
      count('queries', '(unknown)'),
      count('queries', '(other)'),
    ];
    expect([...(await Promise.all(counts)), (await series()).length]).toEqual([2, 1, 1, 46, 257]);
    for (const _ of ['one sweep', 'another']) {
      world.clock.time += 1_800_000;
      await world.ask('broken.example');
      await series();
    }
    expect(await series()).toEqual(['neardns_namespace_queries_total{client_namespace="shop"} 4']);
  });
});
