import type { V1Namespace, V1Pod } from '@kubernetes/client-node';
import { DNS_PORT } from '../../../base/address.js';
import { isStaying } from '../../../fleet/pod-directory.js';
import type { ClusterReader, Labels } from '../../../kube/cluster-reader.js';
import type { DnsService } from '../dns-services.js';
import { NAMESPACE_KEY, NAMESPACE_LABEL_PREFIX, type Policy, type Port, SERVICE_ACCOUNT_KEY } from './model.js';

export const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';

export type Namespaces = ReadonlyMap<string, Labels>;

export async function readNamespaces(reader: ClusterReader): Promise<Namespaces> {
  const listed = await reader.list<V1Namespace>('/api/v1/namespaces');
  return new Map(listed.map(({ metadata }) => [metadata?.name ?? '', metadata?.labels ?? {}]));
}

function policyLabels({ metadata, spec }: V1Pod, namespaces: Namespaces): Labels {
  const { namespace = '', labels } = metadata ?? {};
  const inherited = Object.entries({ [NAMESPACE_NAME_LABEL]: namespace, ...namespaces.get(namespace) });
  return {
    ...(spec?.serviceAccountName && { [SERVICE_ACCOUNT_KEY]: spec.serviceAccountName }),
    ...Object.fromEntries(inherited.map(([key, value]) => [NAMESPACE_LABEL_PREFIX + key, value])),
    ...labels,
    [NAMESPACE_KEY]: namespace,
  };
}

/** A Client stands for all the pods that no policy's selector tells apart. */
export interface Client {
  readonly labels: Labels;
  /** Other pods use the node's servers or their own, so no policy can keep them from the agent. */
  readonly usesClusterDns: boolean;
  readonly isOnHost?: boolean | undefined;
}

export async function readClients(
  reader: ClusterReader,
  policies: readonly Policy[],
  { namespaces, addresses }: { namespaces: Namespaces; addresses: readonly string[] },
): Promise<Client[]> {
  const keys = new Set([NAMESPACE_KEY, ...policies.flatMap(({ requirements }) => requirements.map(({ key }) => key))]);
  const clients = new Map<string, Client>();
  for await (const pod of reader.each<V1Pod>('/api/v1/pods')) {
    if (!isStaying(pod)) continue;
    const { hostNetwork, dnsPolicy = 'ClusterFirst', dnsConfig } = pod.spec ?? {};
    const namesUs = dnsConfig?.nameservers?.some((server) => addresses.includes(server)) ?? false;
    const client = {
      labels: Object.fromEntries(Object.entries(policyLabels(pod, namespaces)).filter(([key]) => keys.has(key))),
      // No policy applies to a pod on the host network.
      usesClusterDns: !hostNetwork && (dnsPolicy.startsWith('ClusterFirst') || namesUs),
      isOnHost: hostNetwork,
    };
    clients.set(JSON.stringify(client), client);
  }
  return [...clients.values()];
}

/** Makes up the plainest pod that a policy selects, for a policy that has none yet. */
export function imaginedClient({ requirements }: Policy, namespaces: Namespaces): Client {
  const labels = Object.fromEntries(
    requirements.filter(({ negated }) => !negated).map(({ key, values }) => [key, values?.[0] ?? '']),
  );
  const namespace = labels[NAMESPACE_KEY] ?? labels[NAMESPACE_LABEL_PREFIX + NAMESPACE_NAME_LABEL];
  return { labels: policyLabels({ metadata: { namespace, labels } }, namespaces), usesClusterDns: true };
}

/** Makes up a pod without labels, which stands for those that a namespace has yet to get. */
export function plainClient(namespace: string, namespaces: Namespaces): Client {
  return { labels: policyLabels({ metadata: { namespace } }, namespaces), usesClusterDns: true };
}

export interface Replica {
  readonly labels: Labels;
  readonly address: string | undefined;
  /** A policy sees a query after the Service's port has become the pod's. */
  readonly ports: readonly Port[];
}

/** A Service that has no pod yet gets one that has only its selector's labels. */
export function replicasOf({ namespace, selector, pods, object }: DnsService, namespaces: Namespaces): Replica[] {
  return (pods.length > 0 ? pods : [{ metadata: { namespace, labels: selector } }]).map((pod: V1Pod) => ({
    labels: policyLabels(pod, namespaces),
    address: pod.status?.podIP,
    ports: (['UDP', 'TCP'] as const).map((protocol) => {
      const served = object?.spec?.ports?.find((port) => port.port === DNS_PORT && port.protocol === protocol);
      const target = served?.targetPort ?? DNS_PORT;
      const declared = pod.spec?.containers
        .flatMap(({ ports }) => ports ?? [])
        .find((port) => port.protocol === protocol && [port.name, port.containerPort].includes(target));
      return { protocol, number: declared?.containerPort ?? (Number(target) || DNS_PORT), name: declared?.name };
    }),
  }));
}
