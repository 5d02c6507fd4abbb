import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { externalName, list, namespace, pod, service } from '../../scripts/lab/objects.js';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { always, isProbe } from './replies.js';
import { startDaemon } from './running.js';
import { testLab } from './servers.js';
import { at } from './world.js';

/** Each server gives every name its own address, so an answer shows who gave it. */
export const [OUTSIDE, STUB, COREDNS, OWN] = ['192.0.2.1', '192.0.2.2', '192.0.2.3', '192.0.2.4'];
export const [WEB, POD, OTHER_POD, NODE] = ['10.96.1.1', '10.244.0.2', '10.244.0.3', '192.168.0.7'];
export const CORP = 'corp.example:53 {\nforward . 10.0.0.2\n}\n';

const RECORDS = list([
  namespace('a'),
  service('a/web', { clusterIP: WEB, externalIPs: ['192.0.2.80'] }),
  service('bank/vault', '10.96.1.2'),
  externalName('a/db', 'db.own.example'),
  pod('a/one', POD),
  pod('a/two', OTHER_POD),
  { ...pod('a/agent', NODE), status: { phase: 'Running', podIP: NODE, hostIP: NODE } },
]);

export const stock = (extra = '', blocks = '') => `.:53 {
errors
health
ready
${extra}
kubernetes cluster.local in-addr.arpa ip6.arpa {
pods insecure
fallthrough in-addr.arpa ip6.arpa
}
prometheus :9153
forward . /etc/resolv.conf
cache 30
loop
}
${blocks}`;

function agentFile(zones = {}) {
  const file = builtInAgentFile('cluster.local.');
  return { ...file, kubeDNSOverrides: { ...file.kubeDNSOverrides, ...zones } };
}

/** An agent in front of a resolver, both following the same files. A pod that has failed open asks the resolver. */
export async function cluster(files, { zones, resolverFlags, agentFlags } = {}) {
  const lab = testLab();
  const write = (changed) => {
    for (const [name, text] of Object.entries(changed))
      lab.file(`coredns/${name}`, text.replaceAll('/etc/coredns', join(lab.root, 'coredns')));
  };
  write(files);
  const config = lab.file('localdnsconfig.json', agentFile(zones));
  const records = lab.file('records.json', RECORDS);
  const clusterCorefile = join(lab.root, 'coredns/Corefile');
  const servers = {
    '10.0.0.1': always(OUTSIDE, 300),
    '10.0.0.2': always(STUB),
    '10.0.0.3': always(COREDNS),
    '10.0.0.4': always(OWN),
  };
  const prepare = (world) => Object.assign(world.upstreams, servers);
  const resolverState = lab.directory();
  const flags = {
    config: undefined,
    clusterCorefile,
    agentConfig: config,
    kubeDns: at('10.0.0.3'),
    records,
    ...resolverFlags,
  };
  const scene = { lab, config, clusterCorefile };
  scene.startResolver = async () => {
    await scene.resolver?.stop();
    scene.resolver = await startDaemon(resolverState, { role: 'resolver', flags: { ...flags, lameduck: 0 }, prepare });
  };
  await scene.startResolver();
  const agent = await startDaemon(lab.directory(), {
    flags: { config, clusterCorefile, ...agentFlags?.(records) },
    prepare,
  });
  agent.upstreams['10.96.0.10'] = (query, _, bytes) => {
    const reply = async () => {
      const call = scene.resolver.sendBytes(Buffer.from(bytes), { tcp: true, client: NODE });
      for (let waited = 0; !call.bytes && waited < 10; waited++) await scene.resolver.clock.advance(10);
      return call.bytes;
    };
    return isProbe(query.questions[0]) ? { rcode: 'REFUSED' } : { raw: reply() };
  };
  onTestFinished(() => Promise.all([agent.stop(), scene.resolver.stop()]));
  /** What `read` takes from the reply through the agent, which must be the same without the agent. */
  const onBothPaths = async (read, ...question) => {
    const [served, failedOpen] = [read(await agent.ask(...question)), read(await scene.resolver.ask(...question))];
    expect(served, question[0]).toEqual(failedOpen);
    return served;
  };
  return Object.assign(scene, {
    agent,
    onBothPaths,
    ask: (...question) => onBothPaths(({ data, rcode }) => data.at(-1) ?? rcode, ...question),
    wentToCluster: (name) => agent.asked.some((query) => query.name === name && query.address === '10.96.0.10'),
    async edit(changed) {
      write(changed);
      for (const world of [scene.resolver, agent]) await world.daemon.reload();
    },
    rejection: () => scene.resolver.daemon.status().configuration.rejection,
  });
}
