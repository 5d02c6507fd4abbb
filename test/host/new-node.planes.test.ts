import { expect, onTestFinished, test } from 'vitest';
import { CLUSTER_LISTENER, WITNESS } from '../../scripts/lab/cluster-dns.js';
import { withNewNft, withoutSocketMatch } from '../../scripts/lab/debian.js';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { answeredBy } from '../support/answered-by.js';
import { METRICS, plant, twoNodes } from '../support/two-nodes.js';

const LISTENER = CLUSTER_LISTENER[4];
const AGENT = ['agent', '--cluster-dns', ADDRESS.clusterDns];
const net = twoNodes('netfilter');

test.each([
  ['a typo', '{"mode": "Required", "kubeDNSOverrides": {".": {"forwardTo": ["dns.corp.example"]}}}'],
  ['an interface that does not exist', '. {\n bind eth9\n forward . 192.0.2.53\n}'],
])('with %s in its file and no saved one, the node fails open until the file is mended', async (_, text) => {
  const config = net.lab.file('refused', text);
  const agent = await net.node.launch([...AGENT, '--config', config]).waitFor(/configuration is refused/);
  await answeredBy('resolver', net.pod, LISTENER);
  const probes = [await agent.ask('probe'), await agent.ask('probe', '--live')];
  expect(probes).toMatchObject([{ status: 1, stdout: expect.stringContaining('refused') }, { status: 0 }]);
  expect(await net.node.metric(METRICS, 'neardns_not_ready', { reason: 'configuration' })).toBe(1);
  net.lab.file(config, { mode: 'Required' });
  await answeredBy('agent', net.pod, LISTENER);
  await until('a ready agent', async () => (await agent.ask('probe')).status === 0);
});

test("a refused file keeps the rules of the last agent's own addresses", async () => {
  const config = net.lab.file('bound', `. {\n bind 169.254.20.10\n forward . ${ADDRESS.clusterDns}\n}`);
  await (await net.node.serve([...AGENT, '--config', config])).stop();
  net.lab.file(config, '. { typo }');
  await net.node.launch([...AGENT, '--config', config]).waitFor(/nothing is served/);
  await answeredBy('resolver', net.pod, '169.254.20.10');
});

test('a first install logs no error while cluster DNS is still starting', async () => {
  const ends = await Promise.all(net.dnsPods.map((pod) => plant(pod, 'input', 'th dport 53 reject')));
  const agent = await (await net.node.serve(AGENT)).waitFor(/normal until those servers have started/);
  await Promise.all(ends.map((end) => end()));
  await agent.waitFor(/fallback path from 169.254.10.11:53 works/);
  expect(agent.output).not.toContain('[ERROR]');
});

test('a pod that starts before the agent resolves through a second nameserver', async () => {
  net.pod.setResolvConf(`nameserver ${LISTENER}\nnameserver ${ADDRESS.kubeDns}\n`);
  for (const compiler of ['cc', 'musl-gcc'])
    expect(await net.pod.run([net.lab.compile('lookup.c', compiler, ['-static']), `${WITNESS.name}.`])).toBe(
      WITNESS.kubeDns,
    );
});

test('rules that are loaded at boot serve such a pod at once, and the agent then takes them over', async () => {
  await net.node.nft((await net.node.neardns([...AGENT, '--dry-run'])).stdout);
  for (const client of [net.pod, net.node])
    expect(await client.dig(LISTENER, WITNESS.name, '+time=10')).toEqual([WITNESS.resolver]);
  await net.node.serve(AGENT);
  await answeredBy('agent', net.pod, LISTENER);
});

test('with a state directory that cannot be written, the agent serves and its probes pass', async () => {
  const stateDir = net.lab.directory();
  await net.lab.run(['mount', '-t', 'tmpfs', '-o', 'ro', 'tmpfs', stateDir]);
  onTestFinished(() => net.lab.run(['umount', '--lazy', stateDir]));
  const agent = await net.node.serve(AGENT, { stateDir });
  await until('a ready agent', async () => (await agent.ask('probe')).status === 0);
  await answeredBy('agent', net.pod, LISTENER);
  expect([await agent.stop(), agent.output]).toEqual([0, expect.not.stringContaining('[ERROR]')]);
});

test.each([
  ['held4', (index) => `10.9.${index >> 8}.${index & 255} . 1 . 10.9.9.9`],
  ['grace4', (index) => `10.9.${index >> 8}.${index & 255} . udp . 10.9.9.9`],
  ['missed4', (index) => `10.9.${index >> 8}.${index & 255} . udp . 10.9.9.9`],
  ['clients4', (index) => `10.9.${index >> 8}.${index & 255}`],
  ['rate4', (index) => `10.9.${index >> 8}.${index & 255}`],
])('a full set %s changes no answer, and is counted', async (set, element) => {
  const agent = await net.node.serve(AGENT);
  const elements = Array.from({ length: 65_535 }, (_, index) => `${element(index)} timeout 10m`);
  await until('the set to be filled', () =>
    net.node.nft(`flush set inet neardns ${set}\nadd element inet neardns ${set} { ${elements} }`).then(() => true),
  );
  for (const transport of ['+notcp', '+tcp']) await answeredBy('agent', net.pod, LISTENER, transport);
  await until('the count', async () => (await net.node.metric(METRICS, 'neardns_set_overflow_packets_total')) > 0);
  await agent.waitFor(/a set in our nftables table is full/);
  await agent.stop();
  for (const transport of ['+notcp', '+tcp']) await answeredBy('resolver', net.pod, LISTENER, transport);
});

test("this machine's nft 1.0.6 reads all that the image's nft writes, and the image's reads what crashes the older", async () => {
  const env = await withNewNft(net.lab);
  expect(await net.node.run(['nft', '--version'], { env })).toContain('v1.1.');
  await (await net.startAgent()).stop();
  expect(await net.node.run(['nft', 'list', 'table', 'inet', 'neardns'], { env })).toContain('lease4');
  // The sets are made anew, so that the newer nft writes their descriptions too.
  await net.node.nft('delete table inet neardns');
  const agent = await net.settledAgent([], { env });
  await answeredBy('agent', net.pod, LISTENER, '+tcp');
  for (const format of [[], ['--json']])
    expect(await net.node.run(['nft', ...format, 'list', 'ruleset'])).toContain('lease4');
  await net.node.nft('table ip other { set s { type ipv4_addr; }; }\ndelete table ip other');
  await agent.stop();

  await net.node.run(['nft', '-f', '-'], { env, input: 'table ip newer { set s { type ipv4_addr; }; }' });
  const removeNewer = () => net.node.attempt(['nft', 'delete', 'table', 'ip', 'newer'], { env });
  try {
    const next = await net.startAgent([], { env });
    await until('a ready agent', async () => (await next.status()).ready);
    expect(next.output).not.toContain('[ERROR]');
    await next.stop();
    // An agent that is run outside the image may meet the older nft's crash. It must then not claim to be ready.
    const hasCrashed = (await net.node.attempt(['nft', 'list', 'ruleset'])).status !== 0;
    const outside = await net.startAgent();
    await until('a truthful agent', async () => (await outside.status()).ready === !hasCrashed);
  } finally {
    await removeNewer();
  }
}, 600_000);

test('a missing kernel module is named by the log, status, doctor and a metric', async () => {
  const agent = await net.node.serve(AGENT, { env: withoutSocketMatch(net.lab) });
  const doctor = await agent.ask('doctor', '--only', 'node');
  for (const text of [agent.output, (await agent.ask('status')).stdout, doctor.stdout])
    expect(text).toContain('lacks nft_socket');
  expect(await net.node.metric(METRICS, 'neardns_kernel_feature_missing', { feature: 'socket' })).toBe(1);
  await answeredBy('agent', net.pod, LISTENER);
  await agent.stop();
  const withModule = await net.node.serve(AGENT);
  expect((await withModule.ask('doctor', '--only', 'node')).stdout).not.toContain('lacks nft_socket');
});

test('an agent whose nft crashes serves, but is not ready and claims no lease', async () => {
  const directory = net.lab.directory();
  await net.lab.run(['chmod', '+x', net.lab.file(`${directory}/nft`, '#!/bin/sh\nkill -SEGV $$\n')]);
  const agent = await net.node.serve(AGENT, { env: { PATH: `${directory}:${process.env.PATH}` } });
  await answeredBy('agent', net.pod, LISTENER);
  expect((await agent.status()).whyNotReady).toEqual([expect.stringMatching(/no firewall rules.*SIGSEGV/)]);
  const read = (...series) => net.node.metric(METRICS, ...series);
  expect([await read('neardns_lease_held'), await read('neardns_not_ready', { reason: 'rules' })]).toEqual([0, 1]);
});
