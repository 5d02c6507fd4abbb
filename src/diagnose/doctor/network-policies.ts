import type { V1LabelSelector, V1NetworkPolicy, V1NetworkPolicyEgressRule } from '@kubernetes/client-node';
import { DNS_PORT, familyOf } from '../../base/address.js';
import type { ClusterReader } from '../cluster-reader.js';
import type { Report } from '../report.js';
import { inNetwork } from './firewall-model.js';

function allows({ to = [], ports = [] }: V1NetworkPolicyEgressRule, address: string, protocol: string): boolean {
  const reaches =
    to.length === 0 ||
    to.some(
      ({ ipBlock }) =>
        ipBlock && inNetwork(address, ipBlock.cidr) && !ipBlock.except?.some((cidr) => inNetwork(address, cidr)),
    );
  const opens =
    ports.length === 0 ||
    ports.some(
      ({ port, endPort, protocol: given = 'TCP' }) =>
        given === protocol &&
        (port === undefined || (Number(port) <= DNS_PORT && DNS_PORT <= (endPort ?? Number(port)))),
    );
  return reaches && opens;
}

function requirementsOf({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}): string[] {
  return [...Object.entries(matchLabels), ...matchExpressions].map((requirement) => JSON.stringify(requirement));
}

/** Policies add up, so one that isolates pods does no harm if another lets all of those pods through. */
function isLetThrough(
  isolating: V1NetworkPolicy,
  all: readonly V1NetworkPolicy[],
  address: string,
  protocol: string,
): boolean {
  const required = requirementsOf(isolating.spec?.podSelector);
  return all.some(({ metadata, spec }) => {
    const covers =
      metadata?.namespace === isolating.metadata?.namespace &&
      requirementsOf(spec?.podSelector).every((requirement) => required.includes(requirement));
    return covers && spec?.egress?.some((rule) => allows(rule, address, protocol));
  });
}

export async function checkNetworkPolicies(
  reader: ClusterReader,
  addresses: readonly string[],
  report: Report,
): Promise<void> {
  const listed = await reader.list<V1NetworkPolicy>('/apis/networking.k8s.io/v1/networkpolicies');
  const policies = listed.filter(({ spec }) => spec?.policyTypes?.includes('Egress'));
  const before = report.findings.length;
  for (const policy of policies) {
    const blocked = addresses.filter((address) =>
      ['UDP', 'TCP'].some((protocol) => !isLetThrough(policy, policies, address, protocol)),
    );
    if (blocked.length === 0) continue;
    const { namespace, name } = policy.metadata ?? {};
    const blocks = blocked.map((address) => `{ipBlock: {cidr: ${address}/${familyOf(address) === 4 ? 32 : 128}}}`);
    const rule = `- to: [${blocks.join(', ')}]\n  ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]`;
    report.find(
      'network-policy',
      `the NetworkPolicy ${namespace}/${name} blocks DNS to ${blocked.join(', ')}`,
      `add this to its egress, and keep cluster DNS's pods allowed, for failing open:\n${rule}`,
    );
  }
  if (report.findings.length === before) report.pass(`no NetworkPolicy blocks ${addresses.join(', ')}`);
}
