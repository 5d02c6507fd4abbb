import { afterEach, beforeAll, onTestFinished } from 'vitest';
import { RESOLVER_SERVICE, startTwoNodes } from '../../scripts/lab/cluster-dns.js';
import { until } from '../../scripts/lab/lab.js';
import { recordLaunches, sharedLab } from './servers.js';

export const METRICS = '127.0.0.1:9253';

/** Waits until the agent knows the resolver's pods, and has tested every fallback and the pods' source addresses. */
async function settled(agent) {
  const isSettled = ({ fallbacks, sources }) =>
    sources !== 'untested' && fallbacks.every(({ selfTest }) => selfTest !== 'untested');
  const check = async () => {
    const { listeners } = (await agent.status()).host;
    return listeners.every(isSettled) && listeners.some(({ fallbacks }) => fallbacks.length >= 4);
  };
  await until('the fallbacks to be tested', check, 120_000, 500);
  return agent;
}

/** The two-node lab for the present file or group. Each test starts with no agent, no rules and a whole resolver. */
export function twoNodes(plane) {
  const lab = sharedLab();
  const net = { lab, settledAgent: async (...args) => settled(await net.startAgent(...args)) };
  const agents = [];
  beforeAll(async () => {
    Object.assign(net, await startTwoNodes(lab, plane));
    recordLaunches(net.node, agents);
  });
  afterEach(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(agents.map(({ output }) => output).join('\n'));
    await Promise.all(agents.splice(0).map((agent) => agent.stop('SIGKILL')));
    await net.node.neardns(['teardown']);
    await net.node.run(['conntrack', '-F']);
    await net.setResolver({ address: RESOLVER_SERVICE, pods: net.resolverPods });
  });
  return net;
}

/** Adds a firewall until the end of the test. Returns the function that removes it sooner, in one change with a script. */
export async function plant(place, hook, rules, priority = 0) {
  const table = `inet planted_${hook}`;
  await place.nft(`table ${table} { chain c { type filter hook ${hook} priority ${priority}; ${rules}; }; }`);
  const remove = (script = '') => place.nft(`table ${table}\ndelete table ${table}\n${script}`);
  onTestFinished(() => remove());
  return remove;
}
