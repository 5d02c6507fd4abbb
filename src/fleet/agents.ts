import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { groupBy } from '../base/lists.js';
import type { Container } from '../kube/exec.js';

/** Our manifests and chart carry this label. So does NodeLocal DNSCache's DaemonSet, which may run our image. */
export const AGENT_LABELS = { 'k8s-app': 'node-local-dns' };
export const POOL_LABEL = 'neardns-pool';
/** Our resolver's pods have this label under every release name. */
export const RESOLVER_LABEL = 'app.kubernetes.io/name';
export const RESOLVER_NAME = 'node-local-dns-resolver';
const CONTAINER_NAMES = ['agent', 'node-cache'];

/** A resolver's pod is described and asked in the same way. */
export interface Agent extends Container {
  readonly node: string;
  readonly pool: string | undefined;
  readonly ready: boolean;
  /** A container that cannot run a command has a reason, such as `CrashLoopBackOff`. */
  readonly notRunning: string | undefined;
  readonly object: V1Pod;
}

export const isReady = ({ status }: { status?: { conditions?: { type: string; status: string }[] } }): boolean =>
  status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') ?? false;

export function agentContainer({ spec }: V1Pod): V1Container | undefined {
  return spec?.containers.find(({ name }) => CONTAINER_NAMES.includes(name)) ?? spec?.containers[0];
}

/** Until a DaemonSet's pod is scheduled, only its affinity names its node. */
function nodeOf({ spec }: V1Pod): string | undefined {
  const [term] = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  return spec?.nodeName || term?.matchFields?.find(({ key }) => key === 'metadata.name')?.values?.[0];
}

function toAgent(object: V1Pod): Agent[] {
  const { metadata, status } = object;
  const [node, container] = [nodeOf(object), agentContainer(object)?.name];
  if (!node || !container || !metadata?.name || !metadata.namespace) return [];
  const state = status?.containerStatuses?.find(({ name }) => name === container)?.state;
  const notRunning = state?.running
    ? undefined
    : (state?.waiting?.reason ?? state?.terminated?.reason ?? status?.reason ?? status?.phase ?? 'Pending');
  const { name: pod, namespace } = metadata;
  return [
    {
      node,
      pool: metadata.labels?.[POOL_LABEL],
      namespace,
      pod,
      container,
      ready: isReady(object),
      notRunning,
      object,
    },
  ];
}

export const toAgents = (pods: readonly V1Pod[]): Agent[] =>
  pods.flatMap(toAgent).sort((a, b) => a.node.localeCompare(b.node, 'en', { numeric: true }));

/** A rollout puts two pods on a node. A pod is preferred if it runs, stays, is Ready and is newer, in that order. */
export function onePerNode(agents: readonly Agent[]): Agent[] {
  const rank = ({ notRunning, ready, object: { metadata } }: Agent): string =>
    `${Number(!notRunning)}${Number(!metadata?.deletionTimestamp)}${Number(ready)}${metadata?.creationTimestamp}`;
  return groupBy(agents, ({ node }) => node).map((pods) => pods.reduce((a, b) => (rank(b) > rank(a) ? b : a)));
}
