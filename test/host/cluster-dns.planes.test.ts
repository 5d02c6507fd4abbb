import { describe, expect, test } from 'vitest';
import { CLUSTER_LISTENER, vanish, WITNESS } from '../../scripts/lab/cluster-dns.js';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { answeredBy } from '../support/answered-by.js';
import { plant, twoNodes } from '../support/two-nodes.js';

const LISTENER = CLUSTER_LISTENER[4];
const NEW_SERVICE = { 4: '10.96.9.9', 6: 'fd00:96::99' };

async function fallbacksOf(agent, listener = LISTENER) {
  const { listeners } = (await agent.status()).host;
  return listeners.find((each) => each.listener === `${listener}:53`).fallbacks.map(({ address }) => address);
}

let names = 0;
/** Only cluster DNS can answer a name that has never been asked. */
function resolvesNewName(pod) {
  const check = async () => (await pod.dig(LISTENER, `10-0-0-${++names % 256}.demo.pod.cluster.local`)).length > 0;
  return until('an answer from cluster DNS', check);
}

describe('where sockets translate Service addresses and replies to pods skip netfilter', () => {
  const net = twoNodes('socket-direct');

  test('forwarding, push and the kernel follow a re-created Service, and a restart remembers it', async () => {
    const stateDir = net.lab.directory();
    const agent = await net.settledAgent([], { stateDir });
    const pods = net.resolverPods.map(({ address }) => `${address[4]}:53`);
    const before = await fallbacksOf(agent);
    expect([before[0], before.slice(1, 3).sort(), before[3]]).toEqual(['10.96.0.53:53', pods, '10.96.0.10:53']);

    await net.setResolver({ address: NEW_SERVICE, pods: net.resolverPods });
    await until('the new address', async () => (await fallbacksOf(agent))[0] === '10.96.9.9:53');
    await resolvesNewName(net.pod);
    await agent.stop();

    // The flag still names the old address, as the variable of a running pod does.
    const next = await net.startAgent([], { stateDir });
    expect((await fallbacksOf(next))[0]).toBe('10.96.9.9:53');
    await resolvesNewName(net.pod);
    await next.waitFor(/changes are pushed/);
  });

  test("a pod that leaves the Service leaves the kernel's list", async () => {
    const agent = await net.settledAgent();
    const [, staying] = net.resolverPods;
    await net.setResolver({ address: { 4: ADDRESS.clusterDns, 6: ADDRESS.clusterDns6 }, pods: [staying] });
    await until('the shorter list', async () => (await fallbacksOf(agent)).length === 3);
    expect(await fallbacksOf(agent)).toContain(`${staying.address[4]}:53`);
  });

  test("it fails open on a node that exempts the pods' addresses from connection tracking", async () => {
    await plant(net.node, 'prerouting', 'ip saddr 10.244.0.0/16 notrack; ip daddr 10.244.0.0/16 notrack', -300);
    await (await net.settledAgent()).stop('SIGKILL');
    for (const transport of ['+notcp', '+tcp']) await answeredBy('resolver', net.pod, LISTENER, transport);
  });
});

describe('where netfilter translates Service addresses', () => {
  const net = twoNodes('netfilter');
  const whileGone = async (pods, check) => {
    const returns = await Promise.all(pods.map(vanish));
    await check().finally(() => Promise.all(returns.map((bringBack) => bringBack())));
  };

  test('kube-dns is used last, by the agent and by the kernel, and only until the resolver is back', async () => {
    const zone = { forwardDestination: 'ClusterCoreDNS', forwardPolicy: 'RoundRobin', cacheDurationInSeconds: 0 };
    const config = net.lab.file('round-robin.json', { mode: 'Required', kubeDNSOverrides: { '.': zone } });
    const agent = await net.settledAgent(['--config', config]);
    const witness = async () => (await net.pod.dig(LISTENER, WITNESS.name, '+time=5'))[0];
    for (let turn = 0; turn < 8; turn++) expect(await witness()).toBe(WITNESS.resolver);
    await whileGone(net.resolverPods, () =>
      until('kube-dns', async () => (await witness()) === WITNESS.kubeDns, 120_000),
    );
    await until('the resolver', async () => (await witness()) === WITNESS.resolver, 120_000);
    await agent.stop('SIGKILL');
    await whileGone(net.resolverPods, () => answeredBy('kube-dns', net.pod, LISTENER));
  });

  test('an open TCP connection stays with its server when the lease changes hands', async () => {
    const agent = await net.settledAgent();
    await agent.stop();
    // The client asks for the last time once the test has made this file.
    const go = `${net.lab.directory()}/go`;
    const client = net.pod.call('connection.ts', 'askBeforeAndAfter', LISTENER, WITNESS.name, go);
    await until('the connection', async () => (await net.pod.run(['ss', '-Htn', 'state', 'established'])) !== '');
    await net.startAgent();
    await answeredBy('agent', net.pod, LISTENER, '+tcp');
    net.lab.file(go, '');
    expect(await client).toEqual([[WITNESS.resolver], [WITNESS.resolver]]);
  });

  test('a held kube-dns address goes back to kube-dns as soon as the agent stops', async () => {
    const flags = ['--cluster-listen', `${LISTENER},${ADDRESS.kubeDns}`];
    const agent = await net.settledAgent(flags);
    for (const client of [net.pod, net.node]) await answeredBy('agent', client, ADDRESS.kubeDns);
    expect(await fallbacksOf(agent, ADDRESS.kubeDns)).toEqual(['10.96.0.10:53']);
    await agent.stop();
    await net.setResolver({ address: undefined, pods: [] });
    await whileGone(net.resolverPods, async () => {
      for (const client of [net.pod, net.node]) {
        for (const transport of ['+notcp', '+tcp'])
          expect(await client.dig(ADDRESS.kubeDns, WITNESS.name, transport, '+time=10')).toEqual([WITNESS.kubeDns]);
        await answeredBy('kube-dns', client, LISTENER);
      }
    });
  });

  test('an outage of all cluster DNS leaves the agent ready and its cache serving', async () => {
    const agent = await net.settledAgent();
    await answeredBy('agent', net.pod, LISTENER);
    await whileGone(net.dnsPods, async () => {
      // A repair of the table has the fallbacks tested again at once.
      await net.node.nft('flush chain inet neardns postrouting');
      await agent.waitFor(/ERROR.*fallback path from 169.254.10.11:53 .* is broken/, 120_000);
      expect((await agent.status()).ready).toBe(true);
      await answeredBy('agent', net.pod, LISTENER);
    });
  });

  test.each(['Disabled', 'Preferred'])('%s relays until the fallback is proven', async (mode) => {
    // This drops what the kernel diverts, which has a zone, but not the agent's own queries.
    const mend = await plant(net.node, 'postrouting', 'ct original zone != 0 drop');
    const agent = await net.startAgent(['--config', net.lab.file('idle.json', { mode })]);
    await answeredBy('agent', net.pod, LISTENER);
    expect(await agent.status()).toMatchObject({ ready: true, cache: { entries: 0 } });
    await mend();
    await answeredBy('resolver', net.pod, LISTENER);
    expect(await agent.status()).toMatchObject({ ready: true, host: { leaseHeld: false } });
  });
});
