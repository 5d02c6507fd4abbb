import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { type ClusterReader, isForbidden } from '../kube/cluster-reader.js';
import type { Container } from '../kube/exec.js';

/** Every release's manifests and chart carry this label. So does NodeLocal DNSCache's DaemonSet, which may run our image. */
export const AGENT_LABELS = { 'k8s-app': 'node-local-dns' };
const CONTAINER_NAMES = ['agent', 'node-cache'];

export interface Agent extends Container {
  readonly node: string;
  /** Kubernetes counts the pod as Ready. */
  readonly ready: boolean;
  /** Why no command can run in the container, such as `CrashLoopBackOff`. */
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
  return [{ node, namespace, pod, container, ready: isReady(object), notRunning, object }];
}

/**
 * Lists the agents' pods, in the order of their nodes' names.
 * @param usual Where to look if the user may not list the pods of the whole cluster.
 */
export async function findAgents(
  reader: ClusterReader,
  namespace?: string,
  usual: readonly string[] = ['kube-system'],
): Promise<Agent[]> {
  const listIn = (place: string | undefined): Promise<V1Pod[]> =>
    reader.list<V1Pod>(`/api/v1${place ? `/namespaces/${place}` : ''}/pods`, AGENT_LABELS);
  const pods = await listIn(namespace).catch(async (error) => {
    if (namespace !== undefined || !isForbidden(error)) throw error;
    const found = (await Promise.all([...new Set(usual)].map((place) => listIn(place).catch(() => [])))).flat();
    if (found.length === 0) throw error;
    return found;
  });
  return pods.flatMap(toAgent).sort((a, b) => a.node.localeCompare(b.node, 'en', { numeric: true }));
}

/** A rollout puts two pods on a node. The one that counts is running, stays, is Ready and is the newer, in that order. */
export function onePerNode(agents: readonly Agent[]): Agent[] {
  const rank = ({ notRunning, ready, object: { metadata } }: Agent): string =>
    `${Number(!notRunning)}${Number(!metadata?.deletionTimestamp)}${Number(ready)}${metadata?.creationTimestamp}`;
  const best = new Map<string, Agent>();
  for (const agent of agents) {
    const other = best.get(agent.node);
    if (!other || rank(agent) > rank(other)) best.set(agent.node, agent);
  }
  return [...best.values()];
}
