import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Daemon } from '../../src/daemon/daemon.js';
import { settle } from '../support/fake-clock.js';
import { CLUSTER_FILE, fixture } from '../support/fixtures.js';
import { a, always, denying, failing, silent } from '../support/replies.js';
import { seriesOf } from '../support/running.js';
import { testLab } from '../support/servers.js';
import { at, World } from '../support/world.js';

const [OLD, NEW, WRONG, CLUSTER] = ['10.0.0.1', '10.0.0.2', '10.0.0.9', '10.96.0.10'];
const ON_A_NODE = { noHostSetup: false, nodeListen: [], clusterListen: at('169.254.10.11') };
const file = (zones, mode = 'Required') =>
  JSON.stringify({ mode, kubeDNSOverrides: { '.': { forwardDestination: 'VnetDNS' }, ...zones } }, undefined, 1);
const rootAt = (server, more) => file({ '.': { forwardTo: server, ...more } });
const corpAt = (server) => file({ 'corp.example': { forwardTo: server } });

/** Lets time pass only while the daemon waits for a timer, so that a slow disk does not count as a silent server. */
async function finish(clock, work) {
  let isDone = false;
  const done = work.finally(() => {
    isDone = true;
  });
  done.catch(() => {});
  while (!isDone) await (clock.timers.size > 0 ? clock.advance(20) : settle());
  return done;
}

/** A daemon with trials on. Its servers and its state directory outlast a restart. */
async function running(text, { role, flags, servers } = {}) {
  const lab = testLab();
  const upstreams = { [OLD]: always('192.0.2.1'), [NEW]: always('192.0.2.2'), [WRONG]: silent, ...servers };
  const path = lab.file('config', text);
  const files = role === 'resolver' ? { agentConfig: path, records: CLUSTER_FILE } : { config: path };
  const listener = flags?.clusterListen ? '169.254.10.11:53' : undefined;
  const server = {
    lab,
    upstreams,
    async start() {
      const world = new World({ role, flags: { ...files, stateDir: lab.root, lameduck: 0, noTrial: false, ...flags } });
      Object.assign(server, { world: Object.assign(world, { upstreams }) });
      server.daemon = new Daemon(world.settings, world, world.runtime);
      await finish(world.clock, server.daemon.start());
    },
    stop: () => server.daemon.stop(Promise.resolve()),
    edit: (next) => lab.file(path, next) && server.retry(),
    retry: () => finish(server.world.clock, server.daemon.reload()),
    data: async (name) => (await server.world.ask(name, 'A', { listener })).data,
    rejection: () => server.daemon.status().configuration.rejection,
    askedOf: (address) => server.world.asked.filter((each) => each.address === address).map(({ name }) => name),
  };
  await server.start();
  onTestFinished(server.stop);
  return server;
}

describe('an edit is refused', () => {
  test.each([
    ['is silent', silent, 'i/o timeout'],
    ['refuses', failing('REFUSED'), 'REFUSED'],
    ['fails', failing('SERVFAIL'), 'SERVFAIL'],
    ['has no open port', () => ({ close: true }), 'closed'],
  ])('if the new server %s, with its line, the names and the reason', async (_, behaviour, reason) => {
    const server = await running(file(), { servers: { [WRONG]: behaviour } });
    await server.data('shop.example');
    const before = [await seriesOf(server.world), server.daemon.status().upstreams];
    await server.edit(rootAt(WRONG));
    expect(server.rejection()).toMatch(
      new RegExp(`config:5: error: .*zone \\. .*shop.example A, example.com A, \\. SOA \\(.*10.0.0.9:53: ${reason}`),
    );
    expect([await seriesOf(server.world), server.daemon.status().upstreams]).toEqual(before);
    expect([await server.data('new.example'), await server.world.runtime.metric('neardns_config_rejected')]).toEqual([
      ['192.0.2.1'],
      1,
    ]);
  });

  test.each([
    ['nobody has asked anything yet', file(), rootAt(WRONG)],
    ['a zone moves', corpAt(NEW), corpAt(WRONG)],
    ['only the protocol changes', rootAt(NEW), rootAt(NEW, { protocol: 'ForceTCP' })],
    ['the new server is the agent itself', file(), rootAt('127.0.0.11')],
    ['the file is a Corefile', `. {\nforward . ${OLD}\n}`, `. {\nforward a.example ${WRONG}\nforward . ${OLD}\n}`],
  ])('where %s', async (_, good, wrong) => {
    const udpOnly = (query, protocol) => (protocol === 'udp' ? always('192.0.2.2')(query) : undefined);
    const server = await running(good, { servers: { [NEW]: udpOnly } });
    await server.edit(wrong);
    expect(server.rejection()).toContain('give no answer where the present ones do');
  });

  test('where the present servers only deny the names, and lookups go on during the trial', async () => {
    const server = await running(file(), { servers: { [OLD]: denying } });
    await server.data('db.corp.example');
    server.lab.file('config', corpAt(WRONG));
    const reloading = server.daemon.reload();
    await expect.poll(() => server.askedOf(WRONG)).toContain('db.corp.example');
    expect(await server.world.ask('web.corp.example')).toMatchObject({ rcode: 'NXDOMAIN' });
    await finish(server.world.clock, reloading);
    expect(server.rejection()).toContain('db.corp.example A');
  });

  test('until its server comes up, and is tried with growing pauses meanwhile', async () => {
    const server = await running(file(), { servers: { [WRONG]: failing('REFUSED') } });
    await server.edit(rootAt(WRONG));
    const isTrial = ({ address, name }) => address === WRONG && name === 'example.com';
    const tries = () => [...new Set(server.world.asked.filter(isTrial).map((each) => each.at))];
    await expect
      .poll(() => server.world.clock.advance(500).then(() => tries().length), { interval: 1, timeout: 60_000 })
      .toBeGreaterThan(6);
    const times = tries();
    expect(times[6] - times[5]).toBeGreaterThanOrEqual(15_000);
    server.upstreams[WRONG] = always('192.0.2.9');
    await expect
      .poll(() => server.world.clock.advance(500).then(server.rejection), { interval: 1, timeout: 60_000 })
      .toBeUndefined();
    expect(await server.data('new.example')).toEqual(['192.0.2.9']);
  });

  test('also while the present servers have a passing outage', async () => {
    const server = await running(file());
    await server.edit(rootAt(WRONG));
    Object.assign(server.upstreams, { [OLD]: silent, [CLUSTER]: silent });
    await server.retry();
    expect(server.rejection()).toBeDefined();
  });
});

describe('an edit is served', () => {
  test.each([
    ['the new server answers', {}, rootAt(NEW)],
    ['it denies every name', { servers: { [NEW]: denying } }, rootAt(NEW)],
    ['one of two servers answers', {}, rootAt([WRONG, NEW])],
    ['trials are off', { flags: { noTrial: true } }, rootAt(WRONG)],
    ['it takes the cache out of the path', {}, rootAt(WRONG).replace('Required', 'Disabled')],
    [
      "a new zone's server knows only some names, and fails on the zone's own",
      { servers: { [OLD]: denying, [NEW]: failing('SERVFAIL') } },
      corpAt(NEW),
    ],
  ])('if %s', async (_, options, text) => {
    const server = await running(file(), options);
    await server.data('shop.example');
    const { hash } = server.daemon.status().configuration;
    await server.edit(text);
    expect([server.rejection(), server.daemon.status().configuration.hash === hash]).toEqual([undefined, false]);
  });

  test('in an outage of both plans, although the cache still has answers', async () => {
    const server = await running(file());
    await server.data('shop.example');
    Object.assign(server.upstreams, { [OLD]: silent, [CLUSTER]: silent });
    await server.edit(rootAt(WRONG));
    expect(server.rejection()).toBeUndefined();
  });

  test('without a query if no server changes', async () => {
    const server = await running(rootAt(OLD));
    await server.data('shop.example');
    await server.edit(rootAt(OLD, { cacheDurationInSeconds: 7, hosts: { 'db.example': '10.1.1.1' } }));
    expect([await server.data('db.example'), server.world.asked.length]).toEqual([['10.1.1.1'], 1]);
  });

  test("without a trial if it is the cluster's Corefile that has changed", async () => {
    const corefile = (more) => `.:53 {\nkubernetes cluster.local\nforward . /etc/resolv.conf\n}\n${more}`;
    const flags = { clusterCorefile: testLab().file('Corefile', corefile('')) };
    const server = await running(file(), { flags, servers: { [CLUSTER]: failing('SERVFAIL') } });
    await server.data('db.corp.example');
    server.lab.file(flags.clusterCorefile, corefile(`corp.example {\nforward . ${WRONG}\n}`));
    await server.retry();
    expect([server.rejection(), server.askedOf(CLUSTER)]).toEqual([undefined, []]);
    expect((await server.world.ask('db.corp.example')).rcode).toBe('SERVFAIL');
  });
});

test('a trial sends no name that the node answers itself, and none of another zone', async () => {
  const hosts = { hosts: { 'secret.example': '10.1.1.1' } };
  const server = await running(rootAt(OLD, hosts));
  for (const name of ['shop.example', 'secret.example', 'web.shop.svc.cluster.local']) await server.data(name);
  await server.edit(rootAt(NEW, hosts));
  expect(server.askedOf(NEW)).toEqual(['shop.example', 'example.com']);
});

test('a trial is bounded in queries and in time, and says what it left out', async () => {
  const zones = (server) =>
    file(Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`z${index}.example`, { forwardTo: server }])));
  const server = await running(zones(OLD), { flags: { upstreamTimeout: 30_000 } });
  for (let index = 0; index < 500; index++) await server.data(`n${index}.z${index % 100}.example`);
  await server.edit(zones(NEW));
  expect(server.askedOf(NEW)).toHaveLength(32 * 4);
  expect(server.world.runtime.logged).toContain('68 more are served untried');
  await server.edit(zones(WRONG));
  const [{ at: first }] = server.world.asked.filter(({ address }) => address === WRONG);
  expect(server.world.asked.at(-1).at - first).toBeLessThan(30_000);
  expect(server.rejection().split('\n')).toHaveLength(32);
});

test('a stop does not wait for a trial, and leaves its edit untaken', async () => {
  const server = await running(file());
  server.lab.file('config', rootAt(WRONG));
  void server.daemon.reload();
  await expect.poll(() => server.askedOf(WRONG)).not.toEqual([]);
  await server.stop();
  await server.start();
  expect([await server.data('shop.example'), server.rejection()]).toEqual([['192.0.2.1'], expect.any(String)]);
});

describe.each(['agent', 'resolver'])('a restarted %s', (role) => {
  test('does not take up an edit that it had refused, even in an outage, and takes the mended one', async () => {
    const server = await running(file(), { role });
    await server.edit(rootAt(WRONG));
    expect([await server.data('one.example'), server.rejection()]).toEqual([['192.0.2.1'], expect.any(String)]);
    await server.stop();
    Object.assign(server.upstreams, { [OLD]: silent, [CLUSTER]: silent });
    await server.start();
    server.upstreams[OLD] = always('192.0.2.1');
    expect([await server.data('two.example'), server.rejection()]).toEqual([['192.0.2.1'], expect.any(String)]);
    await server.edit(rootAt(NEW));
    expect([await server.data('three.example'), server.rejection()]).toEqual([['192.0.2.2'], undefined]);
  });

  test('tries an edit that was made while it was stopped', async () => {
    const server = await running(corpAt(NEW), { role });
    await server.stop();
    server.lab.file('config', corpAt(WRONG));
    await server.start();
    expect(await server.data('db.corp.example')).toEqual(['192.0.2.2']);
    expect(server.daemon.status().configuration).toMatchObject({ usingSaved: true, rejection: expect.any(String) });
  });
});

test('format 1 of the failed trials keeps its questions', async () => {
  const server = await running(file(), { servers: { [OLD]: denying, [WRONG]: failing('REFUSED') } });
  await server.stop();
  copyFileSync(fixture('saved/failed-trials-v1.jsonl'), join(server.lab.root, 'agent-failed-trials.jsonl'));
  server.lab.file('config', corpAt(WRONG));
  await server.start();
  expect(server.rejection()).toContain('db.corp.example A');
});

describe('with no last good configuration', () => {
  test('a new node fails open in place of taking wrong servers, until they answer', async () => {
    const server = await running(rootAt(WRONG), { flags: ON_A_NODE, servers: { [CLUSTER]: always('192.0.2.4') } });
    expect([await server.data('shop.example'), server.daemon.whyNotReady()]).toEqual([
      ['192.0.2.4'],
      [expect.stringContaining('refused')],
    ]);
    server.upstreams[WRONG] = always('192.0.2.9');
    await server.retry();
    expect([await server.data('shop.example'), server.daemon.whyNotReady()]).toEqual([['192.0.2.9'], []]);
  });

  test('a new node serves although the server of a zone that cluster DNS does not know is down', async () => {
    const server = await running(corpAt(WRONG), { flags: ON_A_NODE, servers: { [CLUSTER]: denying } });
    expect([server.rejection(), server.daemon.whyNotReady()]).toEqual([undefined, []]);
  });

  test("a new resolver leaves out wrong servers for the root zone, and keeps the agents' other zones", async () => {
    const zones = file({ '.': { forwardTo: WRONG }, 'corp.example': { forwardTo: NEW } });
    const answering = ({ questions: [{ name }] }) => ({ answers: [a(name, '192.0.2.1')] });
    const server = await running(zones, { role: 'resolver', servers: { [OLD]: answering } });
    await server.retry();
    expect([await server.data('shop.example'), await server.data('db.corp.example'), server.rejection()]).toEqual([
      ['192.0.2.1'],
      ['192.0.2.2'],
      expect.stringContaining('zone . '),
    ]);
  });
});
