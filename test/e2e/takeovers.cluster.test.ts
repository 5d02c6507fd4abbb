import { expect, test } from 'vitest';
import { fixture, repoPath } from '../support/fixtures.js';
import { CHART } from '../support/helm.js';
import { clusterWithCorefile, NAMES, TAKEOVERS } from '../support/installations.js';
import { AGENTS, RESOLVERS, SYSTEM, withNameserver } from '../support/real-cluster.js';

const OLD_CACHE = '169.254.20.10';

const scene = clusterWithCorefile({ proxyMode: 'iptables' });
const holdsKubeDns = () => scene.agentAnswers('on-kube-dns');

/** What an overlay's life has besides the steps of `throughALife`. */
const STEPS = {
  nodelocaldns: {
    nameserver: OLD_CACHE,
    async before(way) {
      await scene.kubectl('apply', '-f', fixture('stock/node-local-dns.yaml'));
      await scene.replaceWith(way, OLD_CACHE);
      await scene.kubectl(...SYSTEM, 'delete', 'service/kube-dns-upstream', 'configmap/node-local-dns');
    },
    afterInstall: holdsKubeDns,
  },
  'nodelocaldns-ipvs': { nameserver: OLD_CACHE },
  takeover: { afterInstall: holdsKubeDns },
};

test.each(TAKEOVERS)('the overlay %s changes no answer, from its install to its removal', async (name) => {
  const way = scene.byKustomize(`manifests/overlays/${name}`);
  await STEPS[name].before?.(way);
  await scene.throughALife(way, STEPS[name]);
});

test('a pod on the kube-dns address keeps its answers if takeover is deleted before the teardown', async () => {
  const [overlay, uninstall] = ['manifests/overlays/takeover', 'manifests/uninstall'].map((path) => repoPath(path));
  await scene.kubectl('apply', '-k', overlay);
  await holdsKubeDns();
  await scene.keepAsking('on-kube-dns', NAMES, async (someMore) => {
    await scene.kubectl('delete', '-k', overlay);
    await scene.eventually('the resolvers to go', async () => (await scene.pods(RESOLVERS)).length === 0);
    await someMore();
    await scene.kubectl('apply', '-k', uninstall);
    await scene.nodeIsClean();
    await scene.kubectl('delete', '-k', uninstall);
  });
});

test('with the recommended install, a pod resolves before the agent starts, and after a bare uninstall and a reboot', async () => {
  const { cluster, helm, kubectl } = scene;
  const agentsGo = () => scene.eventually('the agents to go', async () => (await scene.pods(AGENTS)).length === 0);
  /** A reboot is imitated by taking away what the kernel would forget. */
  async function expectAnswersAfterReboot(pod) {
    await agentsGo();
    await cluster.network.nft('delete table inet neardns');
    cluster.network.ip('link delete nodelocaldns');
    await scene.startPods({ [pod]: withNameserver('10.96.0.10') });
    for (const libc of ['glibc', 'musl'])
      expect(await scene.exec(pod, `lookup-${libc}`, 'kubernetes', 'registry.example.')).toBe('10.96.0.1\n10.1.0.8');
  }
  const selectNodes = (nodeSelector) =>
    kubectl(
      ...SYSTEM,
      'patch',
      'daemonset/node-local-dns',
      '-p',
      JSON.stringify({ spec: { template: { spec: { nodeSelector } } } }),
    );

  await scene.keepAsking('on-kube-dns', NAMES, async () => {
    await helm('install', 'neardns', CHART, ...SYSTEM, '--set', 'agent.holdKubeDnsIP=true');
    await holdsKubeDns();
    await selectNodes({ late: 'true' });
    await expectAnswersAfterReboot('before-the-agent');
    await selectNodes({ late: null });
    await scene.agentAnswers('before-the-agent');
    await helm('uninstall', 'neardns', ...SYSTEM);
    await expectAnswersAfterReboot('after-the-uninstall');
  });
});
