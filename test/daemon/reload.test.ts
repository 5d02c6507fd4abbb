import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { giveViews } from '../support/edits.js';
import { seriesOf, startDaemon } from '../support/running.js';
import { testLab } from '../support/servers.js';
import { at, World } from '../support/world.js';

const root = (...lines) => `. {\n${lines.join('\n')}\n}\n`;
const ON_A_TAKEN_PORT = '.:7000 {\nbind 127.0.0.1\nwhoami\n}\n';
const GOOD = root('cache', 'forward . 10.0.0.1');

/** `edit` writes the configuration and reloads. `restart` writes any files while the daemon is stopped. */
async function running(config, flags) {
  const lab = testLab();
  const start = () => startDaemon(lab.root, { flags, prepare: giveViews });
  const write = (text) => lab.file('config', text.replace('HOSTS', join(lab.root, 'hosts')));
  lab.file('hosts', '10.2.2.1 db.example\n');
  write(config);
  const server = {
    lab,
    world: await start(),
    edit: (text) => write(text) && server.world.daemon.reload(),
    async restart(whileStopped) {
      await server.world.stop();
      whileStopped?.();
      server.world = await start();
    },
    data: async (name) => (await server.world.ask(name)).data,
    rejection: () => server.world.daemon.status().configuration.rejection,
  };
  onTestFinished(() => server.world.stop());
  return server;
}

test.each([
  ['an interface that does not exist', 'bind eth9', /"eth9" is neither/],
  [
    'a file that is no certificate',
    'forward a.example tls://10.0.0.3 {\ntls HOSTS\n}',
    /cannot use the TLS files .*hosts/,
  ],
])('after an edit that names %s, the last good file serves, also through a restart', async (_, line, reason) => {
  const server = await running(GOOD);
  await server.edit(root(line, 'forward . 10.0.0.2'));
  expect([await server.data('one.example'), server.rejection()]).toEqual([
    ['192.0.2.1'],
    expect.stringMatching(reason),
  ]);
  await server.restart();
  expect([await server.data('two.example'), server.rejection()]).toEqual([
    ['192.0.2.1'],
    expect.stringMatching(reason),
  ]);
  expect(server.world.runtime.logged).toContain('SERVING THE LAST GOOD CONFIGURATION');
});

test('a health port that is in use is only a warning, and is opened once it is free', async () => {
  const server = await running(GOOD);
  const { world } = server;
  await server.edit(root('health :7000', 'forward . 10.0.0.2'));
  expect(world.runtime.logged).toMatch(/WARNING.*:7000.*DNS is served meanwhile/);
  expect([await server.data('one.example'), server.rejection()]).toEqual([['192.0.2.2'], undefined]);
  world.takenPorts = [];
  await world.clock.advance(4000);
  expect([...world.sockets.keys()]).toContain(':7000');
});

test('a file that is refused for a taken DNS port is served once the port is free, with no edit', async () => {
  const server = await running(GOOD);
  await server.edit(`${GOOD}${ON_A_TAKEN_PORT}`);
  await server.world.clock.advance(2000);
  expect(server.rejection()).toContain('EADDRINUSE');
  server.world.takenPorts = [];
  await expect.poll(() => server.world.clock.advance(1000).then(server.rejection), { timeout: 60_000 }).toBeUndefined();
});

test('a refused reload that adds an upstream and a zone leaves neither behind', async () => {
  const server = await running(GOOD);
  const state = async () => [await seriesOf(server.world), server.world.daemon.status().upstreams];
  const before = await state();
  await server.edit(`${GOOD}a.example:7000 {\ncache\nforward . 10.0.0.2\nprometheus :9154\n}`);
  expect([server.rejection(), await state()]).toEqual([expect.stringContaining('EADDRINUSE'), before]);
});

test('a refused reload that changes bind never takes the old address from the node', async () => {
  const server = await running(root('bind 169.254.10.11', 'whoami'), { noHostSetup: false });
  server.world.host.history.length = 0;
  await server.edit(`${root('bind 169.254.10.12', 'whoami')}${ON_A_TAKEN_PORT}`);
  const addresses = server.world.host.history.map((rules) => rules.map(({ listener }) => listener.address).join(' '));
  expect(new Set(addresses)).toEqual(new Set(['169.254.10.11', '169.254.10.11 169.254.10.12']));
  expect(addresses.at(-1)).toBe('169.254.10.11');
});

test('adding "next NXDOMAIN" replaces the cached denial', async () => {
  const server = await running(root('cache', 'forward . 10.0.0.1', 'forward . 10.0.0.2'));
  expect((await server.world.ask('nx.example')).rcode).toBe('NXDOMAIN');
  await server.edit(root('cache', 'forward . 10.0.0.1 {\nnext NXDOMAIN\n}', 'forward . 10.0.0.2'));
  expect(await server.data('nx.example')).toEqual(['192.0.2.2']);
});

test('a cached hosts file is followed while stopped, while running, and while the Corefile is refused', async () => {
  const server = await running(root('cache', 'hosts HOSTS'));
  const setAddress = (address) => server.lab.file('hosts', `${address} db.example\n`);
  const follows = async (address) => {
    setAddress(address);
    await server.world.clock.advance(700);
    await until(address, async () => (await server.data('db.example'))[0] === address);
  };
  expect(await server.data('db.example')).toEqual(['10.2.2.1']);
  await server.restart(() => setAddress('10.2.2.2'));
  expect(await server.data('db.example')).toEqual(['10.2.2.2']);
  await follows('10.2.2.3');
  await server.edit(root('nonsense'));
  await follows('10.2.2.4');
  expect(server.rejection()).toContain('nonsense');
});

test('an HTTP endpoint may widen to every address of its port, and comes back if that reload is refused', async () => {
  const server = await running(root('prometheus localhost:9153', 'whoami'));
  const addresses = () => [...server.world.sockets.keys()].filter((address) => address.endsWith(':9153'));
  await server.edit(`${root('prometheus :9153', 'whoami')}${ON_A_TAKEN_PORT}`);
  expect([addresses(), server.rejection()]).toEqual([['127.0.0.1:9153'], expect.stringContaining(':7000')]);
  await server.edit(root('prometheus :9153', 'whoami'));
  expect([addresses(), server.rejection()]).toEqual([[':9153'], undefined]);
});

test('coredns_plugin_enabled follows the configuration, and counts survive a reload', async () => {
  const world = await World.serving(root('prometheus', 'cache', 'log', 'forward . 10.0.0.1'));
  await world.ask('www.example');
  await world.configure(root('prometheus', 'forward . 10.0.0.1'));
  const enabled = (await seriesOf(world)).flatMap(
    (series) => /^coredns_plugin_enabled.*127.0.0.11.*name="(\w+)"/.exec(series)?.[1] ?? [],
  );
  expect([enabled, await world.runtime.metric('coredns_dns_requests_total')]).toEqual([['forward', 'prometheus'], 1]);
});

test('two zones whose caches have the same labels give each series once, with their sum', async () => {
  const world = await World.serving('a.example b.example {\ncache 30 a.example b.example\nforward . 10.0.0.1\n}', {
    flags: { nodeListen: [], clusterListen: at('127.0.0.11') },
  });
  for (const name of ['x.a.example', 'x.b.example']) await world.ask(name);
  const series = await seriesOf(world);
  expect([series, await world.runtime.metric('coredns_cache_entries')]).toEqual([[...new Set(series)], 2]);
});

test('a zone that follows an alias forgets its answers when the zone of the target changes', async () => {
  const alias = 'a.example {\ncache\ntemplate IN A {\nanswer "{{ .Name }} 60 IN CNAME db.b.example"\n}\n}\n';
  const world = new World();
  giveViews(world);
  for (const last of [1, 2]) {
    await world.configure(`${alias}b.example {\nforward . 10.0.0.${last}\n}`);
    expect((await world.ask('x.a.example')).data).toEqual(['db.b.example.', `192.0.2.${last}`]);
  }
});

test('a hosts file that vanishes keeps its names through further edits, until there is a new one', async () => {
  const hosts = (inline) => root(`hosts HOSTS {\n${inline} inline.example\nfallthrough\n}`, 'forward . 10.0.0.1');
  const server = await running(hosts('10.3.3.1'));
  rmSync(join(server.lab.root, 'hosts'));
  await server.world.daemon.reload();
  await server.edit(hosts('10.3.3.2'));
  expect([await server.data('db.example'), await server.data('inline.example')]).toEqual([['10.2.2.1'], ['10.3.3.2']]);
  expect(server.world.runtime.logged).toContain('Its last content keeps serving');
  server.lab.file('hosts', '');
  await server.world.daemon.reload();
  expect(await server.data('db.example')).toEqual(['192.0.2.1']);
});
