import { expect, onTestFinished, test } from 'vitest';
import { CLUSTER_LISTENER, vanish, WITNESS, whoAnswers } from '../../scripts/lab/cluster-dns.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { queryFile, runLoad } from '../../scripts/lab/load.js';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { FAMILIES } from '../../scripts/lab/planes.js';
import { answeredBy } from '../support/answered-by.js';
import { plant, twoNodes } from '../support/two-nodes.js';

// What happens to one pod's queries is no evidence about another's.

const LISTENER = CLUSTER_LISTENER[4];
const net = twoNodes('netfilter');

test.each([
  ['the add-on', []],
  ['node:dgram', ['--no-addon']],
])('a pod that receives nothing keeps no reply from its neighbour, and costs no lease: %s', async (_, flags) => {
  const agent = await net.settledAgent(flags);
  await net.node.run('tc qdisc add dev pod root tbf rate 8bit burst 2kb limit 100mb'.split(' '));
  onTestFinished(() => net.node.run('tc qdisc del dev pod root'.split(' ')));
  const names = queryFile(net.lab, [`${WITNESS.name} 1 -`]);
  const sendBuffer = async () => {
    const [, used, size] = /,t(\d+),tb(\d+)/.exec(await net.node.run(['ss', '-Hulnm', 'src', `${LISTENER}:53`]));
    return used / size;
  };
  await until('a full buffer', async () => {
    await runLoad(net.pod, LISTENER, names, { rate: 10_000, seconds: 1.5, exact: 0 });
    return (await net.node.run(['ss', '-Huan', 'src', `${LISTENER}:53`])).includes('\n') || (await sendBuffer()) >= 1;
  });
  await sleep(1000);
  for (let turn = 0; turn < 5; turn++) expect(await whoAnswers(net.neighbour, LISTENER, '+time=20')).not.toBe('nobody');
  await answeredBy('agent', net.neighbour, LISTENER);
  await until('a ready agent', async () => (await agent.status()).ready);
});

test("the fallback sees a diverted pod's own address, so its policy still bars that pod, and only that pod", async () => {
  const { neighbour, pod } = net;
  await (await net.settledAgent()).stop('SIGKILL');
  for (const dnsPod of net.dnsPods)
    await plant(dnsPod, 'input', `ip saddr ${neighbour.address[4]} drop; ip6 saddr ${neighbour.address[6]} drop`);
  for (let turn = 0; turn < 5; turn++) {
    const listeners = FAMILIES.map((family) => CLUSTER_LISTENER[family]);
    expect(await Promise.all(listeners.map((each) => whoAnswers(neighbour, each)))).toEqual(['nobody', 'nobody']);
    for (const each of listeners) expect(await whoAnswers(pod, each, '+time=20')).toBe('resolver');
  }
});

test('a pod whose policy allows only kube-dns is answered there at its first lookup', async () => {
  const lookup = net.lab.compile('lookup.c', 'cc', ['-static']);
  net.pod.setResolvConf(`nameserver ${LISTENER}\noptions timeout:2\n`);
  await net.settledAgent();
  await plant(net.node, 'input', 'iifname "pod" th dport 53 drop');
  await plant(net.node, 'forward', `iifname "pod" ip daddr != ${net.kubeDnsPod.address[4]} drop`);
  expect(await net.pod.run([lookup, `${WITNESS.name}.`])).toBe(WITNESS.kubeDns);
});

test('with no agent, a pod that has had to use kube-dns returns to the resolver', async () => {
  await (await net.settledAgent()).stop('SIGKILL');
  const returns = await Promise.all(net.resolverPods.map(vanish));
  await Promise.all(['+notcp', '+tcp'].map((transport) => answeredBy('kube-dns', net.pod, LISTENER, transport)));
  await Promise.all(returns.map((bringBack) => bringBack()));
  await sleep(5100);
  for (const transport of ['+notcp', '+tcp'])
    expect(await whoAnswers(net.pod, LISTENER, transport, '+time=20')).toBe('resolver');
});

test('a connection to the kube-dns address that is older than the agent stays with kube-dns', async () => {
  const go = `${net.lab.directory()}/go`;
  const client = net.pod.call('connection.ts', 'askBeforeAndAfter', ADDRESS.kubeDns, WITNESS.name, go);
  await until('the connection', async () => (await net.pod.run(['ss', '-Htn', 'state', 'established'])) !== '');
  await net.settledAgent(['--cluster-listen', `${LISTENER},${ADDRESS.kubeDns}`]);
  await answeredBy('agent', net.pod, ADDRESS.kubeDns, '+tcp');
  net.lab.file(go, '');
  expect(await client).toEqual([[WITNESS.kubeDns], [WITNESS.kubeDns]]);
});
