import { describe, expect, test } from 'vitest';
import { CLUSTER_LISTENER, NODE_LISTENER, vanish, whoAnswers } from '../../scripts/lab/cluster-dns.js';
import { until } from '../../scripts/lab/lab.js';
import { FAMILIES, PLANES } from '../../scripts/lab/planes.js';
import { answeredBy } from '../support/answered-by.js';
import { METRICS, plant, twoNodes } from '../support/two-nodes.js';

describe.each(Object.entries(PLANES))('on the %s plane', (name, plane) => {
  const net = twoNodes(name);

  /** Asks in both families, over UDP and TCP. */
  function everywhere(who, clients, listener = CLUSTER_LISTENER) {
    const cases = clients.flatMap((client) =>
      FAMILIES.flatMap((family) => ['+notcp', '+tcp'].map((transport) => [client, listener[family], transport])),
    );
    return Promise.all(cases.map((args) => answeredBy(who, ...args)));
  }

  test('pods and the node fail open, and the kernel then skips each fallback that goes silent', async () => {
    const { pod, node, resolverPods } = net;
    const agent = await net.settledAgent();
    await everywhere('agent', [pod, node]);
    expect(agent.output).not.toMatch(/\[ERROR\]/);
    const sources = (await agent.status()).host.listeners.map((listener) => listener.sources);
    expect(sources).toEqual(Array(4).fill(plane.direct ? 'masqueraded' : 'kept'));
    await agent.stop('SIGKILL');
    // The first query must be answered: the kernel knows already whether the Service address leads anywhere.
    for (const family of FAMILIES) expect(await whoAnswers(pod, CLUSTER_LISTENER[family], '+time=10')).toBe('resolver');
    await everywhere('resolver', [pod, node]);
    for (const family of FAMILIES) {
      for (const client of [pod, node])
        expect(await client.dig(NODE_LISTENER[family], 'outside.example', '+time=10')).toHaveLength(1);
    }

    // Each resolver pod is the only one left in turn, while the Service still lists both.
    for (const gone of resolverPods) {
      const bringBack = await vanish(gone);
      await everywhere('resolver', [pod]).finally(bringBack);
    }
  });

  test('behind a default-drop firewall pods are diverted and answered, and the agent is ready', async () => {
    const agent = await net.settledAgent();
    // A DNS proxy takes every query in at the input hook, so there the firewall drops only those for the agent.
    const allowed = 'ct state established accept; iif lo accept; meta l4proto icmpv6 accept';
    const toAgent = `ip daddr ${CLUSTER_LISTENER[4]} drop; ip6 daddr ${CLUSTER_LISTENER[6]} drop`;
    await plant(net.node, 'input', `${allowed}; ${plane.proxied ? toAgent : 'drop'}`);
    await everywhere('resolver', [net.pod]);
    await until('the count', async () => (await net.node.metric(METRICS, 'neardns_blocked_packets_total')) > 0);
    await until('the verdict', async () => /keeps some pods from the agent/.test((await agent.ask('status')).stdout));
    expect((await agent.status()).ready).toBe(true);
  });

  test('a pod that its egress policy bars from DNS stays barred, whether the agent lives or not', async () => {
    const { node, neighbour, pod } = net;
    const agent = await net.settledAgent();
    for (const hook of ['input', 'forward']) await plant(node, hook, 'iifname "neighbour" th dport 53 drop');
    const expectBarred = async () => {
      const tries = FAMILIES.flatMap((family) =>
        ['+notcp', '+tcp'].map((transport) => whoAnswers(neighbour, CLUSTER_LISTENER[family], transport, '+tries=2')),
      );
      expect(await Promise.all(tries)).toEqual(Array(4).fill('nobody'));
    };
    await expectBarred();
    await everywhere('agent', [pod]);
    await until('a ready agent', async () => (await agent.status()).ready);
    await agent.stop('SIGKILL');
    await expectBarred();
    await everywhere('resolver', [pod]);
  });
});
