import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { CLUSTER_FILE, OUTSIDE_ZONE } from '../support/fixtures.js';
import { sharedLab } from '../support/servers.js';

// Today's cluster DNS is on the neighbour. The agent asks, and falls back on, another server.

const lab = sharedLab();
const PINNED = builtInAgentFile('cluster.local.');
PINNED.kubeDNSOverrides['.'] = { forwardDestination: 'VnetDNS', hosts: { 'api.github.com': '10.1.0.5' } };
let net = {};
beforeAll(async () => {
  net = await buildNode(lab);
  await startNsd(net.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await net.neighbour.serve(['resolver', '--records', CLUSTER_FILE, '--upstream', ADDRESS.outside]);
});

async function install({ agent: agentFlags = [], resolver: resolverFlags = [] } = {}) {
  const resolver = await net.cluster.serve(['resolver', '--records', CLUSTER_FILE, ...resolverFlags]);
  const agent = await net.node.serve(['agent', '--cluster-dns', ADDRESS.clusterDns, ...agentFlags]);
  onTestFinished(() => Promise.all([agent.stop(), resolver.stop('SIGKILL')]));
  const names = ['--names', lab.file('names', 'api.github.com A\nwww.example.com'), '--records', CLUSTER_FILE];
  const compare = (...flags) => agent.ask('compare', '--against', ADDRESS.neighbour, ...names, '--settle=0s', ...flags);
  // A busy machine may stall the agent, which then holds no lease and is not compared.
  const report = (...flags) =>
    until('both paths', async () => {
      const found = JSON.parse((await compare('--json', ...flags)).stdout);
      return found.comparisons[0].paths.length === 2 && { same: found.same, ...found.comparisons[0] };
    });
  return { agent, compare, report };
}

test('a clean install has no difference by either path, and the report says what the cache saves', async () => {
  const { report } = await install();
  expect(await report()).toMatchObject({
    same: true,
    differences: [],
    paths: [
      { kind: 'agent', address: `${ADDRESS.clusterListener}:53` },
      { kind: 'fallback', address: `${ADDRESS.clusterDns}:53` },
    ],
    savings: [
      { names: 'outside', queriesLeaving: { against: 8, repeat: 0 } },
      { names: 'services', queriesLeaving: { against: 4, repeat: 0 } },
    ],
  });
});

test("a host in the agent's file is a difference, with its line, until its name is ignored", async () => {
  const file = lab.file('pinned.json', JSON.stringify(PINNED, undefined, 1));
  const { compare, report } = await install({ agent: ['--config', file] });
  expect((await report()).differences).toMatchObject([
    {
      code: 'own-answer',
      line: expect.stringMatching(/pinned.json:\d+$/),
      questions: expect.arrayContaining([
        expect.objectContaining({ name: 'api.github.com.', expected: '192.0.2.6', answers: [expect.anything()] }),
      ]),
    },
  ]);
  expect(await compare()).toMatchObject({ status: 1, stdout: expect.stringMatching(/DIFFERS.*192.0.2.6.*10.1.0.5/s) });
  expect((await compare('--ignore', 'api.github.com,5.0.1.10.in-addr.arpa')).status).toBe(0);
});

test("what only the fallback gets wrong is found through the kernel's rules, and no pod is diverted", async () => {
  const { report } = await install({ resolver: ['--agent-config', lab.file('theirs.json', PINNED)] });
  expect((await report()).differences).toMatchObject([
    { code: 'fallback', questions: [{ name: 'api.github.com.', answers: [{ path: 'fallback', answer: '10.1.0.5' }] }] },
  ]);
  // A pod whose packets have the drill's hop limit is still answered by the agent.
  await net.pod.run(['sysctl', '-qw', 'net.ipv4.ip_default_ttl=230']);
  await until('the agent', async () =>
    (await net.pod.dig(ADDRESS.clusterListener, 'api.github.com')).includes('192.0.2.6'),
  );
});

test('a fallback path that leads nowhere is a difference, though the agent answers', async () => {
  const { report } = await install();
  await net.cluster.nft('table inet planted { chain c { type filter hook input priority 0; udp dport 53 drop; }; }');
  onTestFinished(() => net.cluster.nft('delete table inet planted'));
  const { same, differences } = await report('--ignore', 'arpa');
  expect([same, differences]).toMatchObject([false, [{ code: 'silent', cause: expect.stringContaining('fallback') }]]);
});
