import { beforeAll, expect, test } from 'vitest';
import { sleep } from '../../scripts/lab/lab.mjs';
import { ADDRESS, buildNode, POD_RESOLV_CONF, startNsd } from '../../scripts/lab/netns.mjs';
import { BIN } from '../../scripts/setup.mjs';
import { CLUSTER_FILE, OUTSIDE_ZONE } from '../support/fixtures.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const stateDir = lab.directory();
const FLAGS = ['--cluster-dns', ADDRESS.clusterDns];
let net = {};
let agent = {};
beforeAll(async () => {
  net = await buildNode(lab);
  await startNsd(net.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE]);
});

async function doctor(...flags) {
  const { stdout } = await net.node.neardns(['doctor', ...FLAGS, ...flags, '--state-dir', stateDir, '--json'], {
    env: { HOME: lab.root },
  });
  return JSON.parse(stdout);
}
const codes = async (...flags) => [...new Set((await doctor(...flags)).findings.map(({ code }) => code))];

async function withTable(place, chains, check) {
  await place.nft(`table inet planted {\n${chains}\n}`);
  await check().finally(() => place.nft('delete table inet planted'));
}

test('before installation a healthy node gives no finding, and says what was not checked', async () => {
  const { findings, unchecked } = await doctor();
  expect([findings, unchecked.map(({ reason }) => reason).join()]).toEqual([
    [],
    expect.stringMatching(/not installed.*no kubeconfig/),
  ]);
});

test.each([
  ['nameserver 127.0.0.53', 'resolved-stub'],
  [`nameserver ${ADDRESS.clusterListener}`, 'loop'],
  [`nameserver ${ADDRESS.outside}\n`.repeat(4), 'too-many-nameservers'],
])('a resolv.conf with %j', async (text, code) => {
  expect(await codes('--resolv-conf', lab.file('planted.conf', text))).toContain(code);
});

test('an upstream without TCP, dead cluster DNS and a wrong cluster domain', async () => {
  await withTable(net.outside, 'chain c { type filter hook input priority 0; tcp dport 53 reject; }', async () => {
    expect((await doctor()).findings[0].message).toMatch(/fails A over TCP .* AAAA over TCP/);
  });
  expect([
    await codes('--cluster-dns', `${ADDRESS.resolver}:54`),
    await codes('--cluster-domain', 'other.local'),
  ]).toEqual([['cluster-dns-failing'], ['cluster-domain']]);
});

test('a port clash, and an address that IPVS holds', async () => {
  const squatter = await net.node
    .start([process.execPath, '-e', "require('dgram').createSocket('udp4').bind(53, () => console.log('bound'))"])
    .waitFor(/bound/);
  expect((await doctor()).findings).toEqual(
    Array(2).fill(
      expect.objectContaining({ code: 'port-clash', message: expect.stringContaining(`pid ${squatter.pid}`) }),
    ),
  );
  await squatter.stop();
  net.node.ip('link add kube-ipvs0 type bridge', `address add ${ADDRESS.kubeDns}/32 dev kube-ipvs0`);
  expect(await codes('--cluster-listen', ADDRESS.kubeDns)).toEqual(['ipvs-takeover']);
  const refused = await net.node.neardns([
    'agent',
    ...FLAGS,
    '--cluster-listen',
    ADDRESS.kubeDns,
    '--state-dir',
    stateDir,
  ]);
  expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining('IPVS mode')]);
  net.node.ip('link delete kube-ipvs0');
});

test('after installation a healthy node gives no finding', async () => {
  agent = await net.node.serve(['agent', ...FLAGS], { stateDir });
  const { findings, passed } = await doctor();
  expect([findings, passed.join()]).toEqual([[], expect.stringMatching(/holds the lease.*skip conntrack/)]);
});

test.each([
  [
    'a default-deny input chain',
    'chain c { type filter hook input priority 0; policy drop; ct state established,related accept; iif lo accept; meta l4proto icmpv6 accept; }',
    ['firewall-drop'],
  ],
  [
    'a drop for one interface',
    'chain c { type filter hook input priority 0; iifname "pod" udp dport 53 drop; }',
    ['firewall-drop'],
  ],
  [
    'a chain that lets DNS in',
    'chain dns { th dport 53 accept; }\nchain c { type filter hook input priority 0; policy drop; ct state established accept; iif lo accept; meta l4proto icmpv6 accept; jump dns; }',
    [],
  ],
])('with %s', async (_, chains, expected) => {
  await withTable(net.node, chains, async () => expect(await codes()).toEqual(expected));
});

test('a drop in iptables', async () => {
  const rule = [
    'INPUT',
    '!',
    '-i',
    'lo',
    '-p',
    'udp',
    '-m',
    'multiport',
    '--dports',
    '53,123',
    '-m',
    'comment',
    '--comment',
    '-j ACCEPT',
    '-j',
    'DROP',
  ];
  await net.node.run(['iptables', '-A', ...rule]);
  expect(await codes()).toEqual(['firewall-drop']);
  await net.node.run(['iptables', '-D', ...rule]);
});

test.each(['glibc', 'musl'])("explain's walk is the one that real %s makes", async (resolver) => {
  const lookup = lab.compile('lookup.c', resolver === 'glibc' ? 'cc' : 'musl-gcc', ['-static']);
  const tail = await net.node
    .start([process.execPath, BIN, 'tail', '--json', '--client', ADDRESS.pod, '--state-dir', stateDir])
    .waitFor(/Waiting/);
  // A Service, one in another namespace, an outside name, a missing one, many dots, a final dot, and NODATA on the way.
  for (const name of [
    'hello',
    'dual.edge',
    'api.github.com',
    'nope.example',
    'a.b.c.d.e.example',
    'ghcr.io.',
    'edge',
  ]) {
    tail.stdout = '';
    const real = await net.pod.attempt([lookup, name]);
    await net.pod.dig(ADDRESS.clusterListener, 'end.example');
    await tail.waitFor(/end\.example.*\n/);
    const sent = tail.stdout
      .trim()
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    const flags = [
      '--resolv-conf',
      lab.file('pod.conf', POD_RESOLV_CONF),
      '--resolver',
      resolver,
      '--state-dir',
      stateDir,
      '--json',
    ];
    const { steps, resolved } = JSON.parse(
      (await net.node.neardns(['explain', name, ...flags], { env: { HOME: lab.root } })).stdout,
    );
    const shape = (queries) => [[...new Set(queries.map((query) => query.name))], queries.length];
    expect([shape(steps), resolved], name).toEqual([shape(sent), real.status === 0]);
  }
});

test('a frozen agent, and then what it would have repaired', async () => {
  agent.signal('SIGSTOP');
  await sleep(1000);
  expect(await codes()).toEqual(['agent-silent', 'lease-not-held']);
  await agent.stop('SIGKILL');
  net.node.ip(`address delete ${ADDRESS.nodeListener}/32 dev nodelocaldns`);
  await net.node.nft('flush table inet neardns');
  expect(await codes()).toEqual(expect.arrayContaining(['address-missing', 'rules-missing', 'tracked']));
  net.node.ip('link delete nodelocaldns');
  expect(await codes()).toContain('link-missing');
});
