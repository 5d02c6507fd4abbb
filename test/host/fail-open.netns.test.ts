import { afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { askAgent } from '../../src/admin/client.js';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE } from '../support/fixtures.js';
import { recordLaunches, sharedLab } from '../support/servers.js';

const lab = sharedLab();
const CLUSTER_LISTENERS = [ADDRESS.clusterListener, ADDRESS.clusterListener6, ADDRESS.kubeDns];
const NODE_LISTENERS = [ADDRESS.nodeListener, ADDRESS.nodeListener6];
const DUAL_STACK = [
  '--cluster-listen',
  CLUSTER_LISTENERS,
  '--node-listen',
  NODE_LISTENERS,
  '--cluster-dns',
  [ADDRESS.clusterDns, ADDRESS.clusterDns6],
];
const SIMPLE = ['agent', '--cluster-dns', ADDRESS.clusterDns];
let net = {};
beforeAll(async () => {
  net = await buildNode(lab);
  await startNsd(net.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE]);
  recordLaunches(net.node, launched);
});

const tearDown = async () => expect((await net.node.neardns(['teardown'])).status).toBe(0);
const launched = [];
afterEach(async () => {
  await Promise.all(launched.splice(0).map((agent) => agent.stop('SIGKILL')));
  await tearDown();
});
const rules = () => net.node.run(['nft', '--stateless', '--terse', 'list', 'table', 'inet', 'neardns']);
/** The table changes once more after the start, when the agent has tested the pods' source addresses. */
const settled = () =>
  until('the test of the sources', async () => {
    await whoAnswers(net.pod, ADDRESS.clusterListener);
    return (await rules()).includes('comment "kept ');
  });

/** Only the agent sends an NSID, which tells who answered. */
async function whoAnswers(place, server, ...options) {
  const [name, address] = NODE_LISTENERS.includes(server) ? ['ghcr.io', '192.0.2.34'] : [HELLO.name, HELLO.address];
  const { stdout } = await place.attempt(['dig', '+tries=1', '+time=2', '+nsid', `@${server}`, name, ...options]);
  if (!stdout.includes(address)) return 'nobody';
  return stdout.includes('localdns') ? 'agent' : 'fallback';
}

/** Every listener, from a pod and from the host, over UDP and TCP. */
async function expectEverywhere(who) {
  const cases = ['pod', 'node'].flatMap((place) =>
    [...CLUSTER_LISTENERS, ...NODE_LISTENERS].flatMap((server) =>
      ['+notcp', '+tcp'].map((transport) => [place, server, transport]),
    ),
  );
  const wrong = async (place, ...args) => {
    const found = await whoAnswers(net[place], ...args);
    return found === who ? [] : [`${place} ${args.join(' ')} ${found}`];
  };
  // A relay gives way once the fallback is proven, and a busy machine may stall the agent past its lease.
  await until(who, async () => {
    expect((await Promise.all(cases.map((each) => wrong(...each)))).flat().join('; ')).toBe('');
    return true;
  });
}

test('every client fails open: in Preferred, when frozen, killed, stopped and Disabled', async () => {
  const config = lab.file('modes.json', { mode: 'Preferred' });
  const start = () => net.node.serve(['agent', '--config', config, ...DUAL_STACK]);
  let agent = await start();
  await expectEverywhere('fallback');
  expect((await agent.ask('probe')).status).toBe(0);
  lab.file(config, { mode: 'Required' });
  await agent.waitFor(/serving DNS/);
  await expectEverywhere('agent');

  agent.signal('SIGSTOP');
  await sleep(1000);
  await expectEverywhere('fallback');
  agent.signal('SIGCONT');
  await agent.waitFor(/stalled/);
  await expectEverywhere('agent');

  await agent.stop('SIGKILL');
  expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('fallback');
  await sleep(1000);
  await expectEverywhere('fallback');
  agent = await start();
  await expectEverywhere('agent');

  lab.file(config, { mode: 'Disabled' });
  await until('the fallback', async () => (await whoAnswers(net.node, ADDRESS.clusterListener)) === 'fallback');
  expect(await agent.stop()).toBe(0);
  await expectEverywhere('fallback');
});

test('the history has each period of failing open, with the queries that took the fallback', async () => {
  const stateDir = lab.directory();
  const start = () => net.node.serve(SIMPLE, { stateDir });
  let agent = await start();
  const periods = async () =>
    JSON.parse((await agent.ask('history', '--json')).stdout).events.filter(({ kind }) => kind === 'failing-open');
  const divert = async (count) => {
    for (let left = count; left > 0; left--)
      expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('fallback');
  };
  await agent.waitFor(/"log":"history"/);
  agent.signal('SIGSTOP');
  await sleep(1000);
  await divert(2);
  agent.signal('SIGCONT');
  await until('the first period', async () => (await periods()).some(({ unseen }) => unseen));
  for (const [signal, count] of [
    ['SIGTERM', 3],
    ['SIGKILL', 4],
  ]) {
    await askAgent({ stateDir, timeoutMs: 60_000 }, { command: 'save' });
    await agent.stop(signal);
    await divert(count);
    agent = await start();
    await until('the period to end', async () => (await periods()).every(({ until }) => until));
  }
  // A busy machine may stall the agent at other times, when nobody asks.
  expect((await periods()).filter(({ unseen }) => unseen > 0)).toMatchObject([
    { unseen: 2, detail: 'the agent stalled' },
    { unseen: 3 },
    { unseen: 4 },
  ]);
});

test('a pod is named over both families and both transports', async () => {
  const directory = lab.directory();
  const links = JSON.parse(await net.pod.run(['ip', '-json', 'address', 'show', 'scope', 'global']));
  const addresses = links.flatMap(({ addr_info }) => addr_info.flatMap(({ local }) => local ?? []));
  const agent = await net.node.serve(['agent', ...DUAL_STACK, '--cni-cache', directory]);
  writeCniResult(directory, 'shop/web-0', addresses);
  for (const server of [ADDRESS.clusterListener, ADDRESS.clusterListener6])
    for (const transport of ['+notcp', '+tcp'])
      await until('the agent', async () => (await whoAnswers(net.pod, server, transport)) === 'agent');
  const { clients } = await askAgent({ stateDir: agent.stateDir, timeoutMs: 60_000 }, { command: 'top', limit: 9 });
  const named = clients.filter(({ pod, count }) => pod?.name === 'web-0' && count >= 2);
  expect([named.map(({ key }) => key).sort(), addresses.length]).toEqual([addresses.sort(), 2]);
});

test('a dry run changes nothing and prints what nft accepts; teardown removes what is ours and nothing else', async () => {
  const state = async () => [
    await net.node.run(['ip', '-brief', 'address']),
    await net.node.run(['nft', 'list', 'ruleset']),
  ];
  const before = await state();
  const { stdout } = await net.node.neardns(['agent', '--dry-run', ...DUAL_STACK]);
  expect(stdout).toContain('# ip link add nodelocaldns type dummy');
  await net.node.run(['nft', '--check', '-f', '-'], { input: stdout });
  expect(await state()).toEqual(before);
  const agent = await net.node.serve(SIMPLE);
  expect((await net.node.neardns(['teardown', '--interface', 'pod'])).stderr).toContain('nothing was removed');
  await agent.stop();
  for (const _ of ['once', 'again']) await tearDown();
  expect(await state()).toEqual(before);
});

test('drift is repaired, and a later agent adopts the leftovers and drops addresses that it no longer has', async () => {
  const agent = await net.node.serve(SIMPLE);
  await settled();
  const intact = await rules();
  const damages = [
    'delete table inet neardns',
    'flush chain inet neardns from_pod_1\nadd chain inet neardns alien { type filter hook forward priority 0; policy drop; }',
  ];
  for (const damage of damages) {
    await net.node.nft(damage);
    await until('the rules', async () => (await rules()) === intact);
  }
  net.node.ip('link delete nodelocaldns');
  await until('the link', async () => (await whoAnswers(net.pod, ADDRESS.clusterListener)) === 'agent');
  expect(await net.node.metric('127.0.0.1:9253', 'neardns_host_repairs_total')).toBe(3);
  await agent.stop('SIGKILL');
  const next = await net.node.serve([...SIMPLE, '--node-listen', 'none']);
  expect(await net.node.run(['ip', 'address'])).not.toContain(ADDRESS.nodeListener);
  await next.stop();
});

test('an address that appears on the link of IPVS is given up, with no error', async () => {
  const agent = await net.node.serve([...SIMPLE, '--cluster-listen', `${ADDRESS.clusterListener},${ADDRESS.kubeDns}`]);
  net.node.ip('link add kube-ipvs0 type bridge', `address add ${ADDRESS.kubeDns}/32 dev kube-ipvs0`);
  onTestFinished(() => net.node.ip('link delete kube-ipvs0'));
  await agent.waitFor(/cannot take over 10.96.0.10/);
  expect(await net.node.run(['ip', 'address', 'show', 'nodelocaldns'])).not.toContain(ADDRESS.kubeDns);
  expect(await rules()).not.toContain(`daddr ${ADDRESS.kubeDns} th dport`);
  expect((await agent.status()).whyNotReady).toEqual([expect.stringContaining('IPVS')]);
  expect(agent.output).not.toContain('[ERROR]');
});

test("overlapping agents keep each other's rules, whichever leaves first", async () => {
  const older = await net.node.serve([...SIMPLE, '--cluster-listen', `${ADDRESS.clusterListener},169.254.20.10`]);
  const newer = await net.node.serve([...SIMPLE, '--client-rate-limit', 777]);
  await settled();
  const merged = await rules();
  await sleep(5500);
  expect([await rules(), merged]).toEqual([merged, expect.stringContaining('777/second')]);
  expect(await whoAnswers(net.pod, '169.254.20.10')).toBe('agent');
  await newer.stop();
  expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('agent');
  await until("the older agent's rules", async () => !(await rules()).includes('777/second'));
  await older.stop();
});

/** The user nobody runs this script, which then says that it has. */
async function squat(script) {
  const asNobody = `process.setgid(65534); process.setuid(65534); ${script}; setTimeout(() => console.log('bound'), 100)`;
  const squatter = await net.node.start([process.execPath, '-e', asNobody]).waitFor(/bound/);
  onTestFinished(() => squatter.stop());
  return squatter;
}

test('a taken metrics port is a warning, and is opened once it is free', async () => {
  const squatter = await squat("require('net').createServer().listen(9253)");
  const agent = await net.node.serve(SIMPLE);
  expect(agent.output).toMatch(/WARNING.*:9253.*DNS is served meanwhile/);
  await until('the agent', async () => (await whoAnswers(net.pod, ADDRESS.clusterListener)) === 'agent');
  expect((await agent.ask('status')).stdout).toMatch(/:9253 is held by another program/);
  expect((await agent.ask('doctor', '--only', 'node')).stdout).toContain('port clash');
  await squatter.stop();
  await until('the metrics', async () => (await net.node.metric('127.0.0.1:9253', 'neardns_lease_held')) === 1);
});

test('a taken DNS port ends the start, and leaves a node that fails open', async () => {
  const script = "require('net').createServer().listen(53, () => console.log('bound'))";
  const squatter = await net.node.start([process.execPath, '-e', script]).waitFor(/bound/);
  onTestFinished(() => squatter.stop());
  const agent = net.node.launch(SIMPLE);
  expect([await agent.exited, agent.stderr]).toEqual([1, expect.stringContaining('another program holds this port')]);
  expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('fallback');
});

test('with a file, the agent fails open while its DNS port is taken, and serves once it is free', async () => {
  const script = "require('net').createServer().listen(53, () => console.log('bound'))";
  const squatter = await net.node.start([process.execPath, '-e', script]).waitFor(/bound/);
  onTestFinished(() => squatter.stop());
  const config = lab.file('required.json', { mode: 'Required' });
  await net.node.launch([...SIMPLE, '--config', config]).waitFor(/configuration is refused/);
  expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('fallback');
  await squatter.stop();
  await until('the agent', async () => (await whoAnswers(net.pod, ADDRESS.clusterListener)) === 'agent');
});

test("an unprivileged process that takes our sockets' names keeps no agent from starting", async () => {
  const older = await net.node.serve(SIMPLE);
  const [, name] = /comment "(\w+) /.exec(await rules());
  const hold = (each) => `require('net').createServer().on('error', () => {}).listen('\\0neardns-${each}')`;
  await squat(hold('node-service'));
  const newer = await net.node.serve(SIMPLE);
  await Promise.all([older.stop(), newer.stop()]);
  const [, lastName] = /comment "(\w+) /.exec(await rules());
  await squat([name, lastName].map((each) => hold(`agent-${each}`)).join(';'));
  for (const flags of [['--node-service'], []])
    await (await net.node.serve([...SIMPLE, ...flags], { env: { NOTIFY_SOCKET: '/nonexistent' } })).stop();
});

test("teardown refuses to remove the node's only name server, unless it is forced", async () => {
  await (await net.node.serve(SIMPLE)).stop();
  const only = ['teardown', '--resolv-conf', lab.file('only-us', `nameserver ${ADDRESS.nodeListener}\n`)];
  expect(await net.node.neardns(only)).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  expect(await whoAnswers(net.node, ADDRESS.nodeListener)).toBe('fallback');
  expect((await net.node.neardns([...only, '--force'])).status).toBe(0);
  expect(await net.node.run(['ip', 'link'])).not.toContain('nodelocaldns');
});

test("teardown leaves another cache its address, link and rules, and takes a dead one's rules with our addresses", async () => {
  const [theirs, raw] = ['169.254.20.10', ['iptables', '-t', 'raw']];
  const exempt = (address) => net.node.run([...raw, '-A', 'PREROUTING', '-d', address, '-j', 'NOTRACK']);
  await (await net.node.serve([...SIMPLE, '--cluster-listen', [theirs, ADDRESS.kubeDns]])).stop();
  await Promise.all([theirs, ADDRESS.kubeDns].map(exempt));
  const script = `require('dgram').createSocket('udp4').bind(53, '${theirs}', () => console.log('bound'))`;
  const cache = await net.node.start([process.execPath, '-e', script]).waitFor(/bound/);
  await tearDown();
  expect((await net.node.run(['ip', '-4', 'address', 'show', 'nodelocaldns'])).match(/inet \S+/g)).toEqual([
    `inet ${theirs}/32`,
  ]);
  expect((await net.node.run([...raw, '-S'])).match(/-d \S+/g)).toEqual([`-d ${theirs}/32`]);
  expect(await net.node.run(['nft', 'list', 'tables'])).not.toContain('neardns');
  expect(await whoAnswers(net.pod, ADDRESS.kubeDns)).toBe('fallback');
  await cache.stop();
  await tearDown();
  expect((await net.node.run([...raw, '-S'])) + (await net.node.run(['ip', 'link']))).not.toMatch(/NOTRACK|nodelocal/);
});

test('a signal at any moment of the start ends in a state that resolves', async () => {
  for (const delayMs of [150, 250, 350, 450]) {
    const agent = await net.node.launch(SIMPLE).waitFor(/neardns .* agent/);
    await sleep(delayMs - 150);
    for (const signal of ['SIGHUP', 'SIGTERM', 'SIGINT']) agent.signal(signal);
    expect([await agent.exited, await whoAnswers(net.pod, ADDRESS.clusterListener)]).toEqual([0, 'fallback']);
  }
});

test('with no cluster DNS to fall back on it says so, and a broken fallback is found', async () => {
  const agent = await net.node.serve(['agent', '--records', CLUSTER_FILE, '--upstream', `${ADDRESS.outside}:54`]);
  expect(agent.output).toMatch(/169.254.10.11:53 cannot fail open.*no cluster DNS/);
  expect(await whoAnswers(net.pod, ADDRESS.clusterListener)).toBe('agent');
  await agent.waitFor(/fallback path from 169.254.10.10:53 .* is broken/);
  const read = (name, listener) => net.node.metric('127.0.0.1:9253', name, { listener: `${listener}:53` });
  expect([
    await read('neardns_fail_open_available', ADDRESS.clusterListener),
    await read('neardns_fail_open_available', ADDRESS.nodeListener),
  ]).toEqual([0, 1]);
  expect((await agent.ask('status')).stdout).toMatch(/\(broken\)[\s\S]*CANNOT fail open/);
  await agent.stop();
});

test('a fallback on another port, and an engine without records, which does not take the lease', async () => {
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE, '--listen', ':5300', '--metrics-listen', ':9154']);
  const kubeconfig = lab.file('nowhere', {
    'current-context': 'c',
    contexts: [{ name: 'c', context: { cluster: 'c' } }],
    clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1' } }],
    users: [],
  });
  const agent = await net.node.serve([
    'agent',
    '--kubeconfig',
    kubeconfig,
    '--cluster-dns',
    `${ADDRESS.clusterDns}:5300`,
  ]);
  for (const place of [net.pod, net.node])
    for (const transport of ['+notcp', '+tcp'])
      expect(await whoAnswers(place, ADDRESS.clusterListener, transport)).toBe('fallback');
  expect((await agent.ask('probe')).status).toBe(1);
  await agent.stop();
});

test('with --no-notrack the agent answers behind a stateful firewall, on the kube-dns address too', async () => {
  await net.node.nft(
    'table inet stateful { chain c { type filter hook output priority 0; oifname "pod" th sport 53 ct state != established drop; }; }',
  );
  onTestFinished(() => net.node.nft('delete table inet stateful'));
  const agent = await net.node.serve(['agent', '--no-notrack', ...DUAL_STACK]);
  await expectEverywhere('agent');
  await agent.stop();
  await expectEverywhere('fallback');
});

test('without nft it still serves, and on a full disk it still stops cleanly', async () => {
  const path = lab.directory();
  await lab.run([
    'sh',
    '-c',
    'for program in ip sh unshare nsenter mount; do ln -s "$(command -v $program)" "$0"; done',
    path,
  ]);
  const stateDir = lab.directory();
  await lab.run(['mount', '-t', 'tmpfs', '-o', 'size=4k', 'tmpfs', stateDir]);
  try {
    lab.file(`${stateDir}/filler`, 'x');
    const agent = await net.node.serve(SIMPLE, { env: { PATH: path }, stateDir });
    expect([await whoAnswers(net.pod, ADDRESS.clusterListener), await agent.stop()]).toEqual(['agent', 0]);
    expect(agent.output).toMatch(/nft is missing[\s\S]*cannot save the cache.*ENOSPC/);
  } finally {
    await lab.run(['umount', '--lazy', stateDir]);
  }
});
