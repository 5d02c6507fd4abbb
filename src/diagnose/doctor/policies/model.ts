import type { V1LabelSelector, V1Service } from '@kubernetes/client-node';
import { inNetwork } from '../../../base/address.js';
import { matchesLabels } from '../../../config/label-selector.js';
import type { LabelRequirement } from '../../../config/model.js';
import type { Labels } from '../../../kube/cluster-reader.js';

// Kubernetes's and Cilium's policies are both read into one model, which holds just enough to trace a DNS query.

/** As in Cilium, a pod's namespace, that namespace's labels and its service account count as labels of the pod. */
export const NAMESPACE_KEY = 'io.kubernetes.pod.namespace';
export const NAMESPACE_LABEL_PREFIX = 'io.cilium.k8s.namespace.labels.';
export const SERVICE_ACCOUNT_KEY = 'io.cilium.k8s.policy.serviceaccount';

export const inNamespace = (namespace: string): LabelRequirement => ({
  key: NAMESPACE_KEY,
  values: [namespace],
  negated: false,
});

export type Answer = 'yes' | 'no' | 'unknown';
export const answer = (holds: boolean): Answer => (holds ? 'yes' : 'no');

export function anyOf(answers: readonly Answer[]): Answer {
  if (answers.includes('yes')) return 'yes';
  return answers.includes('unknown') ? 'unknown' : 'no';
}

/** A Peer is the other end of a query. A `node` has an unknown address, and an `entity` is how Cilium sees a node. */
export type Peer =
  | { readonly kind: 'pod'; readonly labels: Labels; readonly address?: string; readonly service?: V1Service }
  | { readonly kind: 'address'; readonly address: string }
  | { readonly kind: 'node' }
  | { readonly kind: 'entity'; readonly entity: 'host' | 'remote-node' };

export interface Port {
  readonly protocol: 'UDP' | 'TCP';
  readonly number: number;
  readonly name?: string;
}

/** Cilium's DNS rules limit the names that a pod may ask for. */
export interface DnsRule {
  readonly matchName?: string;
  readonly matchPattern?: string;
}

export interface Rule {
  /** The path says where the rule stands in its object, such as `spec.egressDeny[0]`. */
  readonly path: string;
  readonly reaches: (peer: Peer) => Answer;
  readonly opens: (port: Port) => boolean;
  /** A rule that has DNS rules sends queries through Cilium's DNS proxy. */
  readonly dns: readonly DnsRule[];
}

export type Direction = 'egress' | 'ingress';

/** An object with rules for both directions becomes two Policies. */
export interface Policy {
  readonly kind: 'NetworkPolicy' | 'CiliumNetworkPolicy' | 'CiliumClusterwideNetworkPolicy';
  readonly namespace: string | undefined;
  readonly name: string;
  /** `part` is an index into a Cilium policy's `specs`. */
  readonly part?: number;
  readonly direction: Direction;
  /** The selector is kept as it was written, so that a fix can repeat it. */
  readonly selector: V1LabelSelector;
  readonly requirements: readonly LabelRequirement[];
  /** An isolated pod may do only what some policy allows. */
  readonly isolates: boolean;
  readonly allow: readonly Rule[];
  readonly deny: readonly Rule[];
  readonly usesFqdns: boolean;
}

export const titleOf = ({ kind, namespace, name }: Policy): string =>
  `the ${kind} ${namespace ? `${namespace}/` : ''}${name}`;

export const selects = ({ requirements }: Policy, labels: Labels): boolean => matchesLabels(requirements, labels);

export function inBlock(peer: Peer, cidr: string, except: readonly string[] = []): Answer {
  if (peer.kind === 'node') return cidr.endsWith('/0') && except.length === 0 ? 'yes' : 'unknown';
  const address = peer.kind === 'entity' ? undefined : peer.address;
  const holds = (network: string): boolean => address !== undefined && inNetwork(address, network);
  return answer(holds(cidr) && !except.some(holds));
}

/** `port` is a number or the name of a container's port. A rule without a port is for every port. */
export function inRange({ number, name }: Port, port: number | string | undefined, endPort?: number): boolean {
  if (!port || port === '0') return true;
  return port === name || (Number(port) <= number && number <= (endPort || Number(port)));
}

export const ruleMatches = (rule: Rule, peer: Peer, port: Port): Answer =>
  rule.opens(port) ? rule.reaches(peer) : 'no';

export interface Verdict {
  readonly allowed: Answer;
  readonly denial?: { readonly policy: Policy; readonly rule: Rule };
}

/** Judges a query by the policies that select one pod. Allowances add up, and any denial wins over them. */
export function judge(policies: readonly Policy[], peer: Peer, ports: readonly Port[]): Verdict {
  const answers: Answer[] = [];
  for (const port of ports) {
    for (const policy of policies) {
      for (const rule of policy.deny) {
        const denies = ruleMatches(rule, peer, port);
        if (denies === 'yes') return { allowed: 'no', denial: { policy, rule } };
        if (denies === 'unknown') answers.push('unknown');
      }
    }
    if (policies.some(({ isolates }) => isolates))
      answers.push(anyOf(policies.flatMap(({ allow }) => allow.map((rule) => ruleMatches(rule, peer, port)))));
  }
  return { allowed: (['no', 'unknown'] as const).find((worst) => answers.includes(worst)) ?? 'yes' };
}
