import { askAgent } from '../../admin/client.js';
import { type Endpoint, formatEndpoint, isWildcard, localAddresses, parseEndpoint } from '../../base/address.js';
import { DEFAULT_LISTENERS } from '../../config/defaults.js';
import { realSources } from '../../config/sources.js';
import type { HistoryRequest, NodeHistory } from '../../history/recorder.js';
import { ClusterReader, findKubeconfig, NO_KUBECONFIG } from '../../kube/cluster-reader.js';
import type { PodDns } from '../kubelet.js';
import type { Report } from '../report.js';
import { agentExists, findRunningAgent, type RunningAgent } from '../running-agent.js';
import { type Asker, overNetwork, throughAgent } from './step.js';

/** A Site is where a lookup is made: this machine, or a node that is reached through the API server. */
export interface Site {
  readonly node?: string;
  readonly agent: RunningAgent;
  /** A live pod's `resolvConf` is undefined if the file could not be read. */
  readonly pod?: { readonly id: string; readonly dns: PodDns; readonly resolvConf: string | undefined };
  /** A site without an agent has no history. */
  readonly history: ((request: HistoryRequest) => Promise<NodeHistory>) | undefined;
  /** Throws if there is no kubeconfig. */
  cluster(): Promise<ClusterReader>;
  /** Returns undefined if the site is not a node, or its file cannot be read. */
  nodeResolvConf(): Promise<string | undefined>;
  /**
   * Returns undefined, and reports why, if no lookup can be made.
   * @param isGuess Nobody named these servers: they are the agent's default address.
   * @param namespace The lookup is that of a pod in this namespace.
   */
  asker(
    servers: readonly Endpoint[],
    isGuess: boolean,
    namespace: string | undefined,
    report: Report,
  ): Asker | undefined;
}

function isListener({ status }: RunningAgent, { address, port }: Endpoint): boolean {
  const listeners = status?.configuration.mode === 'Required' ? status.listeners : [];
  return listeners.some((listener) => {
    const own = parseEndpoint(listener.address);
    return (
      own?.port === port && (own.address === address || (isWildcard(own.address) && localAddresses().includes(address)))
    );
  });
}

export async function thisMachine(stateDir: string, access: { kubeconfig?: string; context?: string }): Promise<Site> {
  const agent = await findRunningAgent(stateDir);
  const kubeconfig = findKubeconfig(access.kubeconfig);
  return {
    agent,
    history:
      agent.status?.role === 'agent'
        ? (request) => askAgent({ stateDir }, { command: 'history', ...request })
        : undefined,
    cluster: () =>
      kubeconfig ? ClusterReader.connect(kubeconfig, access.context) : Promise.reject(new Error(NO_KUBECONFIG)),
    // The local resolv.conf counts as the node's only if a running agent has set this machine up.
    nodeResolvConf: async () => (agent.status?.host ? realSources.read(agent.status.flags.resolvConf) : undefined),
    asker(servers, isGuess, namespace, report) {
      const [first] = servers;
      if (isListener(agent, first))
        return throughAgent((request, timeoutMs) => askAgent({ stateDir, timeoutMs }, request), formatEndpoint(first), {
          namespace,
        });
      const reason = agent.failure?.reason ?? 'the running agent does not serve that address';
      // On a machine that is not a node, nothing listens on the agent's default address, so it is not asked.
      if (isGuess && !localAddresses().includes(DEFAULT_LISTENERS.cluster.address)) {
        const why = agentExists(agent) ? reason : 'no agent answers on this machine';
        report.skip(
          'the lookup itself',
          `${why}; give --pod NAMESPACE/NAME or --node to make it on a node, or --server`,
        );
        return undefined;
      }
      report.skip('the zone, cache and upstream of each query', reason);
      return overNetwork(servers);
    },
  };
}
