import { rmSync } from 'node:fs';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { CLUSTER_FILE, OUTSIDE_ZONE } from '../support/fixtures.js';
import { recordLaunches, rootZone, sharedLab } from '../support/servers.js';

// `pod` is in a sandbox, and `neighbour` is not. The resolver's Service and kube-dns lead to different servers.

const lab = sharedLab();
const MACS = { pod: '02:00:00:00:00:01', neighbour: '02:00:00:00:00:02' };
const ADDRESSES = { pod: [ADDRESS.pod, 'fd00:244::2'], neighbour: [ADDRESS.neighbour, 'fd00:244:2::2'] };
const LISTENERS = [ADDRESS.clusterListener, ADDRESS.clusterListener6, ADDRESS.kubeDns, ADDRESS.nodeListener];
const MALWARE = { name: 'malware', deny: ['evil.example'] };
const SANDBOXES = { name: 'sandboxes', namespaces: ['sandbox-*'], allow: ['packages.example'] };
const ZONE = `${OUTSIDE_ZONE}${['evil', 'other', 'packages'].map((name) => `${name}.example. 60 IN A 192.0.2.80\n`).join('')}`;
const COREDNS = `table ip coredns { chain c { type nat hook prerouting priority -110; ip daddr ${ADDRESS.kubeDns} dnat to ${ADDRESS.outside}; }; }`;

let net = {};
let cniCache = '';
const launched = [];
const configure = (filters) => lab.file('config.json', { ...rootZone({}), filters });

beforeAll(async () => {
  net = await buildNode(lab);
  await startNsd(net.outside, ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await net.node.nft(COREDNS);
  for (const [place, mac] of Object.entries(MACS)) net[place].ip(`link set eth0 address ${mac}`);
  const agentConfig = lab.file('followed.json', { ...rootZone({}), filters: [MALWARE, SANDBOXES] });
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE, '--agent-config', agentConfig]);
  recordLaunches(net.node, launched);
});
afterEach(async ({ task }) => {
  if (task.result?.state === 'fail') console.error(launched.map(({ output }) => output).join('\n'));
  await Promise.all(launched.splice(0).map((agent) => agent.stop('SIGKILL')));
  expect((await net.node.neardns(['teardown'])).status).toBe(0);
  await net.node.run(['conntrack', '-F']);
});

function addPod(place, id, mac = MACS[place]) {
  const ips = ADDRESSES[place].map((address) => ({ address, interface: 0 }));
  return writeCniResult(cniCache, id, [], { result: { ips, interfaces: [{ name: 'eth0', sandbox: '/x', mac }] } });
}

function start(options) {
  const listeners = ['--cluster-listen', LISTENERS.slice(0, 3), '--node-listen', ADDRESS.nodeListener];
  const flags = ['--config', `${lab.root}/config.json`, '--cni-cache', cniCache, ...listeners];
  const env = { KUBE_DNS_SERVICE_HOST: ADDRESS.kubeDns };
  return net.node.serve(['agent', ...flags, '--cluster-dns', [ADDRESS.clusterDns, ADDRESS.clusterDns6]], {
    env,
    ...options,
  });
}

function newNode(filters) {
  cniCache = lab.directory();
  addPod('pod', 'sandbox-1/job');
  configure(filters);
}

async function outcomeOf(place, server, transport, name) {
  const { stdout } = await net[place].attempt(['dig', '+tries=1', '+time=1', transport, `@${server}`, name]);
  return stdout.includes('192.0.2.80') ? 'resolves' : stdout.includes('(Blocked)') ? 'blocked' : 'waits';
}

const outcomesOf = async (place, name = 'other.example', servers = LISTENERS) => {
  const asked = servers.flatMap((server) => ['+notcp', '+tcp'].map((it) => outcomeOf(place, server, it, name)));
  return [...new Set(await Promise.all(asked))].sort().join();
};
/** A busy machine may cost any query its answer, so only what must never happen is checked at the first try. */
const always = (outcome, ...question) =>
  until(`${question} to be ${outcome}`, async () => (await outcomesOf(...question)) === outcome);
const neverResolves = async (place) => expect(await outcomesOf(place)).not.toContain('resolves');
const gatedAndOpen = () => Promise.all([neverResolves('pod'), always('resolves', 'neighbour')]);
const openPods = () => net.node.run(['nft', 'list', 'set', 'inet', 'neardns', 'open_pods4']);
const isLetThrough = (place) => until('the gate', async () => (await openPods()).includes(MACS[place]));

test('a filtered pod waits through a freeze, a kill and refused files, while its neighbour fails open', async () => {
  newNode([SANDBOXES]);
  let agent = await start();
  addPod('neighbour', 'shop/web');
  await Promise.all([
    always('blocked', 'pod'),
    always('resolves', 'pod', 'packages.example'),
    isLetThrough('neighbour'),
  ]);

  // A pod can make the kernel take it for one that a firewall keeps from the agent.
  const marks = ['udp', 'tcp'].map((protocol) => `${ADDRESS.pod} . ${protocol} . ${ADDRESS.clusterListener}`);
  await net.node.nft(`add element inet neardns silent4 { ${marks} }`);
  await neverResolves('pod');

  agent.signal('SIGSTOP');
  await sleep(1000);
  await gatedAndOpen();
  await agent.stop('SIGKILL');
  await gatedAndOpen();
  await always('resolves', 'node', 'other.example', [ADDRESS.clusterListener]);

  lab.file('config.json', '{');
  agent = await start();
  await agent.waitFor(/configuration is refused/);
  await gatedAndOpen();
  configure([{ ...SANDBOXES, failOpen: true }]);
  await always('blocked', 'pod');
  await agent.stop();
  await always('resolves', 'pod');
});

test('a pod that the agent has not seen waits, also at the address of one that it has, until a teardown', async () => {
  newNode([SANDBOXES]);
  const file = addPod('neighbour', 'shop/web', '02:00:00:00:00:99');
  // No agent has been here, and the file is refused for a slip outside its filters.
  lab.file('config.json', { mode: 'Required', kubeDNSOverride: {}, filters: [SANDBOXES] });
  const agent = await start();
  await agent.waitFor(/configuration is refused/);
  await Promise.all(['pod', 'neighbour'].map(neverResolves));
  rmSync(file);
  // A CNI may give no MAC address.
  addPod('neighbour', 'shop/next', '');
  await always('resolves', 'neighbour');
  await agent.stop('SIGKILL');

  await neverResolves('pod');

  const { stderr } = await net.node.neardns(['teardown', '--when-unused']);
  expect(stderr).toContain('every pod fails open now');
  await always('resolves', 'pod', 'other.example', [ADDRESS.kubeDns]);
});

test('a filter for everyone holds while the node fails open, also on the held kube-dns address', async () => {
  newNode([MALWARE]);
  const agent = await start();
  await always('blocked', 'pod', 'evil.example');
  await agent.stop();
  // A busy pod is in the middle of a round with the agent, whose address is also that of kube-dns.
  await net.node.nft(`add element inet neardns grace4 { ${ADDRESS.pod} . udp . ${ADDRESS.kubeDns} timeout 2m }`);
  const forPods = LISTENERS.slice(0, 3);
  await Promise.all([always('blocked', 'pod', 'evil.example', forPods), always('resolves', 'pod')]);

  // kube-dns is still the last resort of its own address, as it must be after an uninstall.
  const gone = `table ip gone { chain c { type filter hook forward priority 0; ip daddr ${ADDRESS.resolver} drop; }; }`;
  await net.node.nft(`flush set inet neardns grace4\n${gone}`);
  await always('resolves', 'pod', 'other.example', [ADDRESS.kubeDns]).finally(() =>
    net.node.nft('delete table ip gone'),
  );
});
