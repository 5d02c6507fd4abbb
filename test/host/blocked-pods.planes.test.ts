import { describe, expect, onTestFinished, test } from 'vitest';
import { CLUSTER_LISTENER, WITNESS, whoAnswers } from '../../scripts/lab/cluster-dns.js';
import { until } from '../../scripts/lab/lab.js';
import { queryFile, startLoad } from '../../scripts/lab/load.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { readMarks } from '../../src/host/table/marks.js';
import { answeredBy } from '../support/answered-by.js';
import { METRICS, plant, twoNodes } from '../support/two-nodes.js';

const LISTENER = CLUSTER_LISTENER[4];
const HOLDING = ['--cluster-listen', `${LISTENER},${ADDRESS.kubeDns}`];
const FROM_POD = 'iifname "pod" th dport 53';
const STATEFUL = 'oifname { "pod", "neighbour" } meta l4proto { tcp, udp } ct state != established drop';

const hostOf = async (agent) => (await agent.status()).host;

/** The pod asks until the end of the test. */
function keepAsking(pod, rate = 20) {
  const load = startLoad(pod, LISTENER, queryFile(pod.lab, [`${WITNESS.name} 1 -`]), { rate, seconds: 240, exact: 0 });
  onTestFinished(load.finish);
}

describe('where replies to pods skip netfilter', () => {
  const net = twoNodes('socket-direct');

  test('one query that a firewall drops costs one lookup, and diverts nothing', async () => {
    const agent = await net.settledAgent();
    const mend = await plant(net.node, 'input', `${FROM_POD} drop`);
    expect(await whoAnswers(net.pod, LISTENER)).toBe('nobody');
    await mend();
    expect(await whoAnswers(net.pod, LISTENER, '+time=20')).not.toBe('nobody');
    await answeredBy('agent', net.pod, LISTENER);
    await agent.stop();
    expect(await net.node.run(['nft', 'list', 'counter', 'inet', 'neardns', 'blocked'])).toContain('packets 0 ');
  });

  test.each(['cc', 'musl-gcc'])("a blocked pod's first lookup succeeds, with the library of %s", async (compiler) => {
    const lookup = net.lab.compile('lookup.c', compiler, ['-static']);
    net.pod.setResolvConf(`nameserver ${LISTENER}\n`);
    await net.settledAgent();
    await plant(net.node, 'input', `${FROM_POD} drop`);
    expect(await net.pod.run([lookup, `${WITNESS.name}.`])).toBe(WITNESS.resolver);
  });

  test("a block of TCP diverts only that pod's TCP", async () => {
    await net.settledAgent();
    await plant(net.node, 'input', 'iifname "pod" tcp dport 53 drop');
    await answeredBy('resolver', net.pod, LISTENER, '+tcp');
    await answeredBy('agent', net.pod, LISTENER);
    await answeredBy('agent', net.neighbour, LISTENER, '+tcp');
  });

  test('a lasting block is tried ever more rarely, and a change to the firewall ends the wait', async () => {
    const agent = await net.settledAgent();
    const mend = await plant(net.node, 'input', `${FROM_POD} drop`);
    keepAsking(net.pod);
    const run = (program, args) => net.node.run([program, ...args]);
    const hasLongMark = async () =>
      /timeout (\d\ds|\dm)\w* expires/.test(await run('nft', ['list', 'set', 'inet', 'neardns', 'silent4'])) &&
      (await readMarks(run, [4])).silent.some((mark) => mark.server === LISTENER && mark.isLengthened);
    await until('a long mark', hasLongMark, 60_000, 500);
    // This mark would outlast the test. It comes with the firewall's removal, or the agent could free the pod before it.
    const element = `element inet neardns silent4 { ${net.pod.address[4]} . udp . ${LISTENER}`;
    await mend(`add ${element} }\ndelete ${element} }\nadd ${element} timeout 1h }`);
    await answeredBy('agent', net.pod, LISTENER);
    await until('the end of the verdict', async () => !(await hostOf(agent)).podsBlocked);
  });

  test('the agent is not ready only while no pod gets answers by any path', async () => {
    const agent = await net.settledAgent();
    const isReady = async () => (await agent.status()).ready;
    const mendInput = await plant(net.node, 'input', `${FROM_POD} drop`);
    const mendForward = await plant(net.node, 'forward', `${FROM_POD} drop`);
    keepAsking(net.pod);
    await until('an agent that is not ready', async () => !(await isReady()));
    expect(await net.node.metric(METRICS, 'neardns_not_ready', { reason: 'blocked' })).toBe(1);
    await mendForward();
    await until('a ready agent, by the fallback', isReady);
    await plant(net.node, 'forward', `${FROM_POD} drop`);
    await until('an agent that is not ready', async () => !(await isReady()));
    await answeredBy('agent', net.neighbour, LISTENER);
    await until('a ready agent, by the neighbour', isReady);
    await mendInput();
    await answeredBy('agent', net.pod, LISTENER);
  });
});

describe('behind a stateful firewall', () => {
  const net = twoNodes('netfilter');

  test.each([
    ['the add-on', [], '+notcp'],
    ['node:dgram', ['--no-addon'], '+notcp'],
    ['a pod that uses only TCP', [], '+tcp'],
  ])('tracking turns itself on and off again, and the cache serves: %s', async (_, flags, transport) => {
    const agent = await net.settledAgent([...HOLDING, ...flags]);
    const mend = await plant(net.node, 'output', STATEFUL);
    await answeredBy('agent', net.pod, LISTENER, transport);
    expect(await agent.status()).toMatchObject({ ready: true, host: { notrack: false } });
    for (const client of [net.neighbour, net.node])
      for (const each of ['+notcp', '+tcp']) await answeredBy('agent', client, ADDRESS.kubeDns, each);
    await mend();
    await until('untracked queries', async () => (await hostOf(agent)).notrack);
  });

  test('it also does where the firewall drops untracked queries', async () => {
    await net.settledAgent();
    await plant(net.node, 'input', `${FROM_POD} ct state untracked drop`);
    await plant(net.node, 'output', STATEFUL);
    await answeredBy('agent', net.pod, LISTENER);
  });

  test('the next agent begins with tracking, and a socket that was in use fails open', async () => {
    const first = await net.settledAgent(HOLDING);
    await plant(net.node, 'output', STATEFUL);
    const samePort = ['-b', `${net.pod.address[4]}#5300`];
    await answeredBy('agent', net.pod, ADDRESS.kubeDns, ...samePort);
    await first.stop();
    await answeredBy('kube-dns', net.pod, ADDRESS.kubeDns, ...samePort);
    const next = await net.startAgent(HOLDING);
    expect((await hostOf(next)).notrack).toBe(false);
    await answeredBy('agent', net.pod, ADDRESS.kubeDns, ...samePort);
  });

  test('a pod that tracking does not help is diverted, and the others are untracked again', async () => {
    const agent = await net.settledAgent();
    await plant(net.node, 'output', 'oifname "pod" meta l4proto udp drop');
    // At this rate the pod is always in the middle of a round.
    keepAsking(net.pod, 500);
    await answeredBy('resolver', net.pod, LISTENER);
    await until('the verdict', async () => {
      const { notrack, podsBlocked } = await hostOf(agent);
      return notrack && podsBlocked;
    });
    expect((await agent.status()).ready).toBe(true);
  });
});
