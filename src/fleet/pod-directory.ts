import type { V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { canonicalIp, isLinkLocal, isLoopback } from '../base/address.js';
import { systemClock } from '../base/clock.js';
import { type ClusterReader, describeApiFault } from '../kube/cluster-reader.js';
import type { Pod } from '../wire/query.js';
import type { Agent } from './agents.js';

export interface PodRef extends Pod {
  /** A workload is written as `Deployment/web`. A bare pod has none. */
  readonly workload?: string;
}

/** An address that belongs to no pod of its node has neither field. */
export interface Identity {
  readonly pod?: PodRef;
  /** The node's own programs share their address with these pods, and cannot be told from them. */
  readonly hostNetwork?: { readonly pods: readonly PodRef[] };
}

interface NodePods {
  readonly byAddress: ReadonlyMap<string, PodRef>;
  readonly hostNetwork: readonly PodRef[];
  /** This map also has the pods that have ended, by `NAMESPACE/NAME`. */
  readonly workloads: ReadonlyMap<string, string | undefined>;
}

/** A node's pods are listed again after this long, or sooner for an address that is not among them. */
const MAX_AGE_MS = { known: 10_000, unknown: 2000 };

/** A pod that has ended still shows its address, which another pod may have by now. */
export const hasNotEnded = ({ status }: V1Pod): boolean => status?.phase !== 'Succeeded' && status?.phase !== 'Failed';

export const isStaying = (pod: V1Pod): boolean => hasNotEnded(pod) && !pod.metadata?.deletionTimestamp;

export const addressesOf = ({ status }: V1Pod): string[] =>
  status?.podIPs?.flatMap(({ ip }) => canonicalIp(ip) ?? []) ?? [];

/** A Deployment names each of its ReplicaSets after itself and the hash of the template. */
export function deploymentOf({ metadata }: V1Pod, owner: V1OwnerReference | undefined): string | undefined {
  const suffix = `-${metadata?.labels?.['pod-template-hash']}`;
  return owner?.kind === 'ReplicaSet' && owner.name.endsWith(suffix) ? owner.name.slice(0, -suffix.length) : undefined;
}

function refOf(pod: V1Pod): PodRef {
  const { metadata } = pod;
  const owner = metadata?.ownerReferences?.find(({ controller }) => controller);
  const deployment = deploymentOf(pod, owner);
  const workload = deployment ? `Deployment/${deployment}` : owner && `${owner.kind}/${owner.name}`;
  return { namespace: metadata?.namespace ?? '', name: metadata?.name ?? '', workload };
}

/** A PodDirectory names the pods behind clients' addresses. Pods are listed by node, since a cluster may have very many. */
export class PodDirectory {
  /** A fault says why pods could not be listed. */
  fault: string | undefined;
  private readonly nodes = new Map<string, { listedAt: number; pods: Promise<NodePods> }>();

  /** @param namespace Only the pods of this namespace are known, which takes fewer rights. */
  constructor(
    private readonly reader: ClusterReader,
    private readonly namespace?: string,
  ) {}

  /** Returns the function that gives the workload of a pod on this node, for as long as the pod's object exists. */
  async workloadsOn(agent: Agent): Promise<(namespace?: string, name?: string) => string | undefined> {
    const { workloads } = await this.podsOn(agent, MAX_AGE_MS.known);
    return (namespace, name) => workloads.get(`${namespace}/${name}`);
  }

  /**
   * @param isOwn The agent has said that the address is its node's.
   * @param named The agent's name for the pod counts, because the agent knows who had the address at the time.
   */
  async identify(agent: Agent, address: string, isOwn: boolean, named?: Pod): Promise<Identity> {
    if (named) return { pod: { ...named, workload: (await this.workloadsOn(agent))(named.namespace, named.name) } };
    const known = await this.podsOn(agent, MAX_AGE_MS.known);
    if (isOwn || isLoopback(address) || isLinkLocal(address) || addressesOf(agent.object).includes(address))
      return { hostNetwork: { pods: known.hostNetwork } };
    return {
      pod: known.byAddress.get(address) ?? (await this.podsOn(agent, MAX_AGE_MS.unknown)).byAddress.get(address),
    };
  }

  private podsOn(agent: Agent, maxAgeMs: number): Promise<NodePods> {
    const kept = this.nodes.get(agent.node);
    if (kept && systemClock.now() - kept.listedAt < maxAgeMs) return kept.pods;
    // Age counts from the reply, so that a slow API server is not asked again at once.
    const entry = { listedAt: Number.POSITIVE_INFINITY, pods: this.list(agent) };
    void entry.pods.then(() => {
      entry.listedAt = systemClock.now();
    });
    this.nodes.set(agent.node, entry);
    return entry.pods;
  }

  private async list({ node }: Agent): Promise<NodePods> {
    const path = `/api/v1${this.namespace ? `/namespaces/${this.namespace}` : ''}/pods?fieldSelector=spec.nodeName%3D${node}`;
    const all = await this.reader.list<V1Pod>(path, undefined, { mayBeStale: true }).catch((error) => {
      this.fault = describeApiFault(error);
      return [];
    });
    const present = all.filter(hasNotEnded);
    const own = present.filter(({ spec }) => !spec?.hostNetwork);
    return {
      byAddress: new Map(own.flatMap((pod) => addressesOf(pod).map((address) => [address, refOf(pod)]))),
      hostNetwork: present.filter(({ spec }) => spec?.hostNetwork).map(refOf),
      workloads: new Map(all.map(refOf).map(({ namespace, name, workload }) => [`${namespace}/${name}`, workload])),
    };
  }
}
