// Agents of two versions on one node, with a real link and real nftables rules.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startTwoNodes } from '../../scripts/lab/cluster-dns.js';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { BIN } from '../../scripts/setup.mjs';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';
import { ALL_RELEASED, DIRECTIONS, RELEASED } from './builds.js';

const AGENT = ['agent', '--cluster-dns', ADDRESS.clusterDns, '--upstream-timeout', '20s'];

async function startNode() {
  const lab = testLab();
  const network = await buildNode(lab);
  await startNsd(network.outside, OUTSIDE_ZONE, [ADDRESS.outside, ADDRESS.outside6]);
  await network.cluster.serve(['resolver', '--records', CLUSTER_FILE, '--pods', 'insecure']);
  return { lab, ...network };
}

/** Waits until both listeners are answered by the agent, or by the fallback. Only the agent sends an NSID. */
async function answeredBy(who, { pod, node }) {
  for (const [client, server, name, address] of [
    [pod, ADDRESS.clusterListener, HELLO.name, HELLO.address],
    [node, ADDRESS.nodeListener, 'ghcr.io', '192.0.2.34'],
  ]) {
    for (const transport of ['+notcp', '+tcp']) {
      await until(`the ${who} to answer at ${server} with ${transport}`, async () => {
        const output = await client.run(['dig', '+tries=1', '+time=2', '+nsid', transport, `@${server}`, name]);
        return output.includes(address) && output.includes('localdns') === (who === 'agent');
      });
    }
  }
}

/** The pod asks before, during and after each step, and every question must get its right answer. */
async function expectAnswersThroughout({ lab, pod }, steps) {
  const [progress, stop] = [lab.file('progress', ''), join(lab.root, 'stop')];
  const failures = pod.call('../../test/upgrade/asker.ts', 'keepAsking', ADDRESS.clusterListener, progress, stop);
  const someMore = () => {
    const asked = statSync(progress).size;
    return until('more questions', () => statSync(progress).size > asked + 100, 60_000);
  };
  try {
    await someMore();
    for (const step of steps) {
      await step();
      await someMore();
    }
  } finally {
    lab.file(stop, '');
    expect(await failures).toEqual([]);
  }
}

const [[, FIRST_RELEASED]] = ALL_RELEASED;

describe.each([...DIRECTIONS, ["from the first release to today's build", FIRST_RELEASED, BIN]])(
  '%s',
  (_, before, after) => {
    test('two agents overlap and the first leaves, and a pod loses no query', async () => {
      const network = await startNode();
      const first = await network.node.serve(AGENT, { bin: before });
      await answeredBy('agent', network);
      let second = {};
      await expectAnswersThroughout(network, [
        async () => {
          second = await network.node.serve(AGENT, { bin: after, stateDir: first.stateDir });
        },
        async () => expect(await first.stop()).toBe(0),
        () => answeredBy('agent', network),
      ]);
      await second.stop('SIGKILL');
      await answeredBy('fallback', network);
    });

    test('an agent takes over the table that a stopped one left, fails open with it, and can remove it', async () => {
      const network = await startNode();
      const { node } = network;
      const first = await node.serve(AGENT, { bin: before });
      await answeredBy('agent', network);
      let second = {};
      await expectAnswersThroughout(network, [
        async () => expect(await first.stop()).toBe(0),
        async () => {
          expect(await node.run(['nft', 'list', 'tables'])).toContain('neardns');
          second = await node.serve(AGENT, { bin: after, stateDir: first.stateDir });
        },
        () => answeredBy('agent', network),
      ]);
      second.signal('SIGSTOP');
      await answeredBy('fallback', network);
      await second.stop('SIGKILL');

      expect((await node.neardns(['teardown'], { bin: after })).status).toBe(0);
      expect(await node.run(['nft', 'list', 'tables'])).not.toContain('neardns');
      expect(await node.run(['ip', 'address'])).not.toContain('169.254.10.');
    });
  },
);

test("where only sockets translate Service addresses, today's rules skip the Service from their first packet", async () => {
  const lab = testLab();
  const network = { lab, ...(await startTwoNodes(lab, 'socket-direct')) };
  const old = await network.startAgent([], { bin: RELEASED });
  await until('the old agent to find its Service silent', async () => {
    const { fallbacks } = (await old.status()).host.listeners.find(({ fallback }) => fallback === '10.96.0.53:53');
    return fallbacks[0].selfTest === 'broken' && fallbacks[1].selfTest === 'ok';
  });
  let next = {};
  await expectAnswersThroughout(network, [
    () => old.stop(),
    async () => {
      next = await network.startAgent([], { stateDir: old.stateDir });
    },
    () => next.stop(),
  ]);
});
