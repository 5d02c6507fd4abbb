import type { V1Pod, V1Service } from '@kubernetes/client-node';
import { RESOLVER_LABEL, RESOLVER_NAME } from '../../fleet/agents.js';
import { isStaying } from '../../fleet/pod-directory.js';
import type { ClusterReader, Labels } from '../../kube/cluster-reader.js';

export const SYSTEM_NAMESPACE = 'kube-system';
export const KUBE_DNS_LABELS = { 'k8s-app': 'kube-dns' };

/** A Service that is only planned has no `object`. */
export interface DnsService {
  readonly namespace: string;
  readonly name: string;
  readonly selector: Labels;
  readonly pods: readonly V1Pod[];
  readonly object?: V1Service;
  readonly address?: string;
  readonly isResolver?: boolean;
  /** A Service is missing if the agents name it, but it does not exist. */
  readonly missing?: boolean;
}

/** Finds the Services of cluster DNS, whatever a distribution or a Helm release has named them. */
export class Services {
  constructor(private readonly reader: ClusterReader) {}

  async named(namespace: string, name: string): Promise<DnsService | undefined> {
    const object = await this.reader.get<V1Service>(`/api/v1/namespaces/${namespace}/services/${name}`);
    return object && this.withPods(namespace, name, object.spec?.selector, object);
  }

  async at(address: string, nearNamespace: string): Promise<DnsService> {
    for (const scope of new Set([`/namespaces/${nearNamespace}`, `/namespaces/${SYSTEM_NAMESPACE}`, ''])) {
      for await (const object of this.reader.each<V1Service>(`/api/v1${scope}/services`)) {
        const { namespace = '', name = '' } = object.metadata ?? {};
        if (object.spec?.clusterIPs?.includes(address))
          return this.withPods(namespace, name, object.spec.selector, object);
      }
    }
    throw new Error(`no Service has the address ${address}`);
  }

  /** RKE2 and others give the Service another name, and keep its label. */
  async kubeDns(): Promise<DnsService> {
    const usual = await this.named(SYSTEM_NAMESPACE, 'kube-dns');
    if (usual) return usual;
    const labelled = await this.reader.list<V1Service>(
      `/api/v1/namespaces/${SYSTEM_NAMESPACE}/services`,
      KUBE_DNS_LABELS,
    );
    const object = labelled.find(({ spec }) => spec?.clusterIP !== 'None');
    const selector = object ? object.spec?.selector : KUBE_DNS_LABELS;
    return this.withPods(SYSTEM_NAMESPACE, object?.metadata?.name ?? 'kube-dns', selector, object);
  }

  /** The default manifests install this resolver, which may be there already. */
  async plannedResolver(): Promise<DnsService> {
    const found = await this.named(SYSTEM_NAMESPACE, RESOLVER_NAME);
    return found ?? this.withPods(SYSTEM_NAMESPACE, RESOLVER_NAME, { [RESOLVER_LABEL]: RESOLVER_NAME });
  }

  private async withPods(namespace: string, name: string, selector?: Labels, object?: V1Service): Promise<DnsService> {
    if (!selector) throw new Error(`the Service ${namespace}/${name} has no selector, so its pods are not known`);
    const pods = (await this.reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, selector)).filter(isStaying);
    const isResolver = selector[RESOLVER_LABEL] === RESOLVER_NAME;
    return { namespace, name, selector, pods, object, address: object?.spec?.clusterIP, isResolver };
  }
}
