import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { CLUSTER_LISTENER, NODE_LISTENER, vanish, WITNESS, whoAnswers } from '../../scripts/lab/cluster-dns.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { queryFile, startLoad } from '../../scripts/lab/load.js';
import { FAMILIES, PLANES } from '../../scripts/lab/planes.js';
import { answeredBy } from '../support/answered-by.js';
import { factor, seed } from '../support/properties.js';
import { plant, twoNodes } from '../support/two-nodes.js';

const HEALS_WITHIN_MS = 5000;
const PODS = '{ "pod", "neighbour" }';

const firewall = (hook, rules) => (net) => plant(net.node, hook, rules);
const whileGone = (choose) => async (net) => {
  const returns = await Promise.all(choose(net).map(vanish));
  return () => Promise.all(returns.map((bringBack) => bringBack()));
};

/** Each fault returns the function that ends it. Those in one group cannot be played at the same time. */
const FAULTS = {
  input: {
    'a firewall drops queries': firewall('input', `iifname ${PODS} th dport 53 drop`),
    "a firewall drops one pod's TCP": firewall('input', 'iifname "pod" tcp dport 53 drop'),
    'a firewall drops half of the queries': firewall('input', `iifname ${PODS} numgen random mod 2 0 drop`),
  },
  output: {
    'a firewall drops untracked replies': firewall('output', `oifname ${PODS} ct state untracked drop`),
    'a firewall drops all replies': firewall('output', `oifname ${PODS} th sport 53 drop`),
  },
  forward: { 'the node forwards nothing': firewall('forward', 'drop') },
  servers: {
    'a resolver pod vanishes': whileGone((net) => net.resolverPods.slice(0, 1)),
    'both resolver pods vanish': whileGone((net) => net.resolverPods),
    'all of cluster DNS vanishes': whileGone((net) => net.dnsPods),
    "the node's name server vanishes": whileGone((net) => [net.outside]),
  },
  agent: {
    async 'the agent is frozen'({ agent }) {
      agent.signal('SIGSTOP');
      return () => agent.signal('SIGCONT');
    },
    async 'the agent is killed, and another starts'(net) {
      await net.agent.stop('SIGKILL');
      return async () => Object.assign(net, { agent: await net.startAgent([], { stateDir: net.agent.stateDir }) });
    },
    async 'the table is deleted'({ node }) {
      await node.nft('delete table inet neardns');
      return () => until('the table', () => node.run(['nft', '--terse', 'list', 'table', 'inet', 'neardns']));
    },
  },
};

const faultOf = (group) => fc.constantFrom(...Object.keys(FAULTS[group])).map((name) => ({ group, name }));
/** A step plays one or two faults for a while. */
const steps = (groups) =>
  fc.record({
    faults: fc.shuffledSubarray(groups, { minLength: 1, maxLength: 2 }).chain((some) => fc.tuple(...some.map(faultOf))),
    ms: fc.constantFrom(20, 300, 1200, 2500),
  });
const sequences = (groups, salt) =>
  fc.sample(fc.array(steps(groups), { minLength: 4, maxLength: 4 }), {
    seed: seed + salt,
    numRuns: Math.ceil(factor / 10),
    unbiased: true,
  });

describe.each(Object.keys(PLANES).map((name, index) => [name, index]))('on the %s plane', (name, index) => {
  const net = twoNodes(name);
  const cases = () =>
    [net.pod, net.neighbour].flatMap((pod) =>
      FAMILIES.flatMap((family) => ['+notcp', '+tcp'].map((transport) => [pod, CLUSTER_LISTENER[family], transport])),
    );

  /** One pod asks all the time, and the other now and then. */
  async function play(sequence) {
    const names = queryFile(net.lab, [`${WITNESS.name} 1 -`]);
    const listeners = FAMILIES.flatMap((family) => [CLUSTER_LISTENER[family], NODE_LISTENER[family]]);
    const loads = listeners.map((each) => startLoad(net.pod, each, names, { rate: 20, seconds: 240, exact: 0 }));
    for (const { faults, ms } of sequence) {
      const ends = [];
      for (const fault of faults) ends.push(await FAULTS[fault.group][fault.name](net));
      const asking = Promise.all(cases().map((args) => whoAnswers(...args)));
      await sleep(ms);
      for (const end of ends) await end();
      await asking;
    }
    await sleep(HEALS_WITHIN_MS);
    // Each pod asks once. The wait is long, so that a busy machine only delays an answer.
    const answers = await Promise.all(cases().map((args) => whoAnswers(...args, '+time=20')));
    const outside = await net.pod.dig(NODE_LISTENER[4], 'outside.example', '+time=20');
    await Promise.all(loads.map((load) => load.finish()));
    expect([...answers, outside[0] ?? 'nobody'], JSON.stringify(sequence)).not.toContain('nobody');
  }

  // The planes take turns, so that one run of the tier stays short. `npm run fuzz` has other seeds.
  const hasAgent = (seed + index) % 2 === 1;
  const groups = Object.keys(FAULTS).filter((group) => hasAgent || ['forward', 'servers'].includes(group));

  test.each(sequences(groups, index).map((sequence) => [sequence]))(
    `every pod is answered 5 s after random faults, ${hasAgent ? 'with an' : 'with no'} agent (%#)`,
    async (sequence) => {
      net.agent = await net.settledAgent();
      if (!hasAgent) await net.agent.stop('SIGKILL');
      await play(sequence);
      await Promise.all(cases().map((args) => answeredBy(hasAgent ? 'agent' : 'resolver', ...args)));
    },
  );
});
