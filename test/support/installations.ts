// The two ways in and out of docs/install.md, on a real cluster whose Corefile defines names of its own.
import { readFileSync } from 'node:fs';
import { beforeAll, expect } from 'vitest';
import { ADDRESS, startNsd } from '../../scripts/lab/netns.js';
import { fixture, OUTSIDE_ZONE, repoPath } from './fixtures.js';
import { CHART } from './helm.js';
import { AGENTS, POD_NAMES, RESOLVERS, realCluster, SYSTEM, withNameserver } from './real-cluster.js';

export const STUB = '192.0.2.54';
const CUSTOM = `rewrite stop {
  name regex (.*)\\.pods\\.example {1}.default.pod.cluster.local
  answer name (.*)\\.default\\.pod\\.cluster\\.local {1}.pods.example
}
hosts /dev/null {
  10.1.0.8 registry.example
  ttl 1
  fallthrough
}`;
/** A stub zone, a rewrite and a hosts entry. The first two are asked for names that no cache holds. */
export const NAMES = {
  'n$round-$count.corp.example.': '10.1.0.5',
  '10-$round-$high-$low.pods.example.': '10.$round.$high.$low',
  'registry.example.': '10.1.0.8',
};
/** The overlays in which agents ask CoreDNS, or their own engine, and no resolver runs. */
const WITHOUT_RESOLVER = /coredns|embedded/;
/** The overlays in which the agent takes over an address that pods name already. */
export const TAKEOVERS = ['nodelocaldns', 'nodelocaldns-ipvs', 'takeover'];

const STOCK = readFileSync(fixture('stock/coredns.yaml'), 'utf8');

export function clusterWithCorefile(options) {
  const scene = realCluster(options);
  const { cluster, kubectl, helm, rolledOut, exec, pods, eventually, keepAsking } = scene;

  function setCorefile(moreBlocks = '') {
    // CoreDNS does not reload here, because that would make its one pod unready for some seconds.
    const stock = /Corefile: \|\n(.*?)---/s.exec(STOCK)[1].replace('reload', '');
    const Corefile = `${stock.replace('ready', `ready\n${CUSTOM}`)}corp.example:53 {\nforward . ${STUB}\n}\n${moreBlocks}`;
    return kubectl(...SYSTEM, 'patch', 'configmap', 'coredns', '-p', JSON.stringify({ data: { Corefile } }));
  }

  async function scaleCoredns(replicas) {
    await kubectl(...SYSTEM, 'scale', 'deployment/coredns', `--replicas=${replicas}`);
    await rolledOut('deployment/coredns');
  }

  beforeAll(async () => {
    cluster.network.ip(`address add ${STUB}/24 dev eth0`);
    const wildcards = ['corp', 'later'].map((zone) => `*.${zone}.example. 60 IN A 10.1.0.5\n`).join('');
    await startNsd(cluster.network, OUTSIDE_ZONE + wildcards, [STUB]);
    const stopped = STOCK.replace('spec:\n  selector: {matchLabels', 'spec:\n  replicas: 0\n  selector: {matchLabels');
    await cluster.kubectl(['apply', '-f', '-'], stopped);
    await setCorefile();
    await Promise.all([scaleCoredns(1), scene.startPods({ 'on-kube-dns': withNameserver(ADDRESS.kubeDns) })]);
    await eventually('CoreDNS', () => exec('on-kube-dns', 'lookup-glibc', 'registry.example.'));
  });

  function byKustomize(path) {
    const uninstall = repoPath('manifests/uninstall');
    const workloads = ['daemonset/node-local-dns'];
    if (!WITHOUT_RESOLVER.test(path)) workloads.push('deployment/node-local-dns-resolver');
    const install = () => kubectl('apply', '-k', repoPath(path));
    return {
      workloads,
      install,
      disable: () => scene.editConfig((config) => Object.assign(config, { mode: 'Disabled' })),
      async upgrade() {
        await install();
        await kubectl(...SYSTEM, 'rollout', 'restart', ...workloads);
      },
      async startTeardown() {
        await kubectl(...SYSTEM, 'delete', 'daemonset', 'node-local-dns');
        await kubectl('apply', '-k', uninstall);
      },
      async remove() {
        await kubectl('delete', '-k', uninstall);
        await kubectl('delete', '-k', repoPath(path), '--ignore-not-found');
        const kinds = 'clusterrole,clusterrolebinding,priorityclass,deployment,service,pdb';
        expect(await kubectl('get', kinds, '-A', '-o', 'name')).not.toMatch(/node-local-dns|kube-dns-pods/);
      },
    };
  }

  function byHelm({ name = 'node-local-dns', namespace = SYSTEM }, ...values) {
    const release = ['neardns', CHART, ...namespace];
    const set = (more) => helm('upgrade', ...release, '--reuse-values', '--set', more);
    return {
      namespace,
      teardown: `${name}-teardown`,
      workloads: [`daemonset/${name}`, `deployment/${name}-resolver`],
      install: () => helm('install', ...release, ...values, '--create-namespace'),
      async disable() {
        await set('agent.mode=Disabled');
        await scene.refreshVolumes(AGENTS, namespace);
      },
      upgrade: () => set('agent.mode=Required,commonLabels.team=platform'),
      startTeardown: () => set('teardown=true'),
      remove: () => helm('uninstall', 'neardns', ...namespace),
    };
  }

  const isUp = ({ workloads, namespace }) => Promise.all(workloads.map((each) => rolledOut(each, namespace)));
  const startOnAgent = (nameserver = ADDRESS.clusterListener) =>
    scene.startPods({ 'on-agent': withNameserver(nameserver) });

  /** Only an agent knows this name, and gives it no address. Any other server says that it does not exist. */
  async function reachesAgent(pod) {
    const { stdout } = await cluster.tryKubectl(['exec', pod, '--', 'lookup-glibc', 'health-check.localdns.local.']);
    expect(stdout).toMatch(/No address associated|not known/);
    return stdout.includes('No address');
  }
  const agentAnswers = (pod = 'on-agent') => eventually(`the agent to answer ${pod}`, () => reachesAgent(pod));

  /**
   * Installs, kills the agent, disables it, upgrades and uninstalls. One pod asks kube-dns from before the first step
   * until after the last. Another asks our address, until the teardown has said that it must go.
   */
  function throughALife(way, { nameserver, afterInstall, beforeUninstall } = {}) {
    return keepAsking('on-kube-dns', NAMES, async () => {
      await Promise.all([way.install().then(() => isUp(way)), startOnAgent(nameserver)]);
      await keepAsking('on-agent', NAMES, async (someMore) => {
        await agentAnswers();
        await afterInstall?.();

        await scene.killContainerOf(AGENTS);
        await agentAnswers();

        await way.disable();
        await eventually('Disabled', async () => !(await reachesAgent('on-agent')));
        await someMore();

        const [old] = await pods(AGENTS);
        await way.upgrade();
        await isUp(way);
        await agentAnswers();
        expect((await pods(AGENTS)).map(({ metadata }) => metadata.uid)).not.toContain(old.metadata.uid);
        await someMore();

        await beforeUninstall?.();
        await way.startTeardown();
        expect(await scene.podsToRecycle(way.namespace)).toEqual(['default/on-agent']);
      });
      await kubectl('delete', 'pod', 'on-agent');
      await scene.nodeIsClean(way.teardown, way.namespace);
      await way.remove();
    });
  }

  /** Neither NodeLocal DNSCache nor the last release follows the Corefile, so only cluster names are asked meanwhile. */
  async function replaceWith(way, nameserver) {
    await Promise.all([scene.agentServes(), startOnAgent(nameserver)]);
    await eventually('the old layout', () => exec('on-agent', 'lookup-glibc', 'kubernetes'));
    await keepAsking('on-agent', POD_NAMES, async () => {
      await way.install();
      await isUp(way);
      await eventually('the old resolvers to go', async () => (await pods(RESOLVERS)).length === 2);
    });
  }

  return { ...scene, setCorefile, scaleCoredns, byKustomize, byHelm, agentAnswers, throughALife, replaceWith };
}
