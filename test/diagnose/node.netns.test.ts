import { beforeAll, describe, expect, test } from 'vitest';
import { sleep, until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, POD_RESOLV_CONF, startNsd } from '../../scripts/lab/netns.js';
import { BIN } from '../../scripts/setup.mjs';
import { untimedReport } from '../support/doctor.js';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE } from '../support/fixtures.js';
import { paste } from '../support/paste.js';
import { sharedLab } from '../support/servers.js';

const lab = sharedLab();
const stateDir = lab.directory();
const FLAGS = ['--cluster-dns', ADDRESS.clusterDns];
let net = {};
beforeAll(async () => {
  net = await buildNode(lab);
  await startNsd(net.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await net.cluster.serve(['resolver', '--records', CLUSTER_FILE]);
});

async function doctor(...flags) {
  const command = ['doctor', ...FLAGS, ...flags, '--state-dir', stateDir, '--json'];
  return untimedReport(await net.node.neardns(command, { env: { HOME: lab.root } }));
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

test('the advice for each of those files mends it', async () => {
  const mended = `nameserver ${ADDRESS.clusterListener}\nnameserver ${ADDRESS.outside}\n`;
  expect(await codes('--resolv-conf', lab.file('mended.conf', mended))).toEqual([]);
  const looping = lab.file('looping.conf', `nameserver ${ADDRESS.clusterListener}`);
  expect(await codes('--resolv-conf', looping, '--upstream', ADDRESS.outside)).toEqual([]);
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
  // The failed start has left the node failing open.
  expect((await net.node.neardns(['teardown'])).stdout).toContain('Removed');
});

test('a clash on the metrics port goes with the flag that its fix names', async () => {
  const squatter = await net.node
    .start([process.execPath, '-e', "require('net').createServer().listen(9253, () => console.log('bound'))"])
    .waitFor(/bound/);
  expect((await doctor()).findings.map(({ fix }) => fix)).toEqual([expect.stringContaining('--metrics-listen')]);
  expect(await codes('--metrics-listen', ':9254')).toEqual([]);
  await squatter.stop();
});

test('on a first install, a resolver that has not started is no fault while kube-dns answers', async () => {
  const unstarted = ['--cluster-dns', '10.96.9.9'];
  // As kube-proxy does for a Service without endpoints.
  await net.node.nft(
    'table ip unready { chain c { type filter hook output priority 0; ip daddr 10.96.9.9 reject; }; }',
  );
  const agent = await net.node.serve(['agent', ...unstarted], { env: { KUBE_DNS_SERVICE_HOST: ADDRESS.clusterDns } });
  try {
    const { findings, unchecked } = untimedReport(await agent.ask('doctor', '--only', 'node', '--json'));
    expect([findings, agent.output.includes('ERROR')]).toEqual([[], false]);
    expect(unchecked).toContainEqual({
      check: 'cluster DNS 10.96.9.9:53',
      reason: expect.stringContaining('starting'),
    });
  } finally {
    await agent.stop();
    await net.node.nft('delete table ip unready');
    await net.node.neardns(['teardown', '--state-dir', agent.stateDir]);
  }
});

describe('after installation', () => {
  let agent = {};
  beforeAll(async () => {
    agent = await net.node.serve(['agent', ...FLAGS], { stateDir });
  });

  async function findAndMend(expected) {
    const { findings } = await doctor();
    expect(findings.map(({ code }) => code)).toEqual(expected);
    if (findings.length === 0) return;
    await paste(net.node, findings);
    expect(await codes()).toEqual([]);
    // Only the agent sends this NSID, so the fallback has not answered in its place.
    const dig = ['dig', '+tries=1', '+nsid', `@${ADDRESS.clusterListener}`, HELLO.name];
    for (const transport of ['+notcp', '+tcp'])
      await until('the agent', async () => /ANSWER: 1.*localdns/s.test(await net.pod.run([...dig, transport])));
  }

  test('a healthy node gives no finding', async () => {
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
      'a stateful output chain',
      'chain c { type filter hook output priority 0; oif lo accept; ct state untracked th sport 53 drop; }',
      ['firewall-drop'],
    ],
    [
      'a chain that lets DNS in',
      'chain dns { th dport 53 accept; }\nchain c { type filter hook input priority 0; policy drop; ct state established accept; iif lo accept; meta l4proto icmpv6 accept; jump dns; }',
      [],
    ],
  ])('with %s', async (_, chains, expected) => {
    await withTable(net.node, chains, () => findAndMend(expected));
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
    await findAndMend(['firewall-drop']);
    await net.node.run(['iptables', '-F', 'INPUT']);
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
    // The advice for all of these is a running agent.
    agent = await net.node.serve(['agent', ...FLAGS], { stateDir });
    await until('no finding', async () => (await codes()).length === 0);
  });
});
