import type { V1APIGroupList, V1NetworkPolicy } from '@kubernetes/client-node';
import { ApiError } from '../../../kube/client.js';
import type { ClusterReader } from '../../../kube/cluster-reader.js';
import type { Report } from '../../report.js';
import { type CiliumPolicy, isHostPolicy, readCiliumPolicy } from './cilium.js';
import { readNetworkPolicy } from './kubernetes.js';
import type { Policy } from './model.js';

const CILIUM_RESOURCES = ['ciliumnetworkpolicies', 'ciliumclusterwidenetworkpolicies'];

/** These API groups hold policies that doctor cannot read, so it reports them as skipped. */
const OTHER_GROUPS = new Map([
  ['crd.projectcalico.org', "Calico's own policies"],
  ['policy.networking.k8s.io', 'AdminNetworkPolicies and ClusterNetworkPolicies'],
  ['crd.antrea.io', "Antrea's own policies"],
  ['k8s.ovn.org', "OVN-Kubernetes's EgressFirewalls"],
  ['networking.k8s.aws', "Amazon's own policies"],
  ['networking.gke.io', "GKE's FQDNNetworkPolicies"],
]);

interface Policies {
  readonly policies: readonly Policy[];
  /** The API server has one of Cilium's kinds of policy, so Cilium is taken to enforce them all. */
  readonly onCilium: boolean;
}

/** Throws if a kind cannot be listed: policies add up, so the rest would give no verdict. */
export async function readPolicies(reader: ClusterReader, report: Report): Promise<Policies> {
  const groups = (await reader.get<V1APIGroupList>('/apis'))?.groups.map(({ name }) => name) ?? [];
  for (const [group, title] of OTHER_GROUPS)
    if (groups.includes(group)) report.skip(title, `doctor does not read the API group ${group}`);
  const policies: Policy[] = [];
  for await (const policy of reader.each<V1NetworkPolicy>('/apis/networking.k8s.io/v1/networkpolicies'))
    policies.push(...readNetworkPolicy(policy));
  let onCilium = false;
  for (const resource of groups.includes('cilium.io') ? CILIUM_RESOURCES : []) {
    const listed = await reader.list<CiliumPolicy>(`/apis/cilium.io/v2/${resource}`).catch((error) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    onCilium ||= listed !== undefined;
    for (const policy of listed ?? []) {
      policies.push(...readCiliumPolicy(policy));
      if (isHostPolicy(policy))
        report.skip(`Cilium's host policy ${policy.metadata?.name}`, 'doctor reads only policies that select pods');
    }
  }
  return { policies, onCilium };
}
