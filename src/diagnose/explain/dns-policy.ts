import type { ResolvConf } from '../../config/resolv-conf.js';
import type { ClusterReader } from '../../kube/cluster-reader.js';
import { type Name, withoutDot } from '../../wire/name.js';
import type { PodDns } from '../kubelet.js';
import type { Report } from '../report.js';
import { findService } from './cluster-reasons.js';
import { candidatesFor } from './search.js';

/** Returns undefined for a pod to which kubelet gives cluster DNS. */
function withoutClusterDns({ policy, hostNetwork }: PodDns): { cause: string; fix: string } | undefined {
  const fix = `set "dnsPolicy: ${hostNetwork ? 'ClusterFirstWithHostNet' : 'ClusterFirst'}"`;
  if (policy === 'Default') return { cause: `"dnsPolicy: Default" gives it the node's resolv.conf`, fix };
  if (policy === 'None')
    return {
      cause: '"dnsPolicy: None" gives it only its own dnsConfig',
      fix: `${fix}, or put cluster DNS and its search domains into dnsConfig`,
    };
  return policy === 'ClusterFirst' && hostNetwork
    ? { cause: `on the host network, "dnsPolicy: ClusterFirst" gives it the node's resolv.conf`, fix }
    : undefined;
}

/** Reports a pod's DNS policy if that keeps it from a Service which its neighbours would find, and tells whether it does. */
export async function explainDnsPolicy(
  reader: ClusterReader,
  name: string,
  pod: PodDns,
  conf: ResolvConf,
  domain: Name,
  report: Report,
): Promise<boolean> {
  const reason = withoutClusterDns(pod);
  const services = `svc.${withoutDot(domain)}`;
  // A pod that searches the Services' domain by its own dnsConfig has been set up for the cluster.
  if (!reason || conf.searches.some((search) => `.${search.replace(/\.$/, '')}`.endsWith(`.${services}`))) return false;
  const usual = { ...conf, searches: [`${pod.namespace}.${services}`, services, domain] };
  const service = await findService(reader, candidatesFor(name, usual, 'glibc'), domain);
  if (service)
    report.find(
      'dns-policy',
      `the Service ${service.id} exists, but this pod is not set up for the cluster's names: ${reason.cause}`,
      reason.fix,
    );
  return service !== undefined;
}
