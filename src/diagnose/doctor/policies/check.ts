import { type Endpoint, formatEndpoint, isLoopback, isWildcard } from '../../../base/address.js';
import { pushTo } from '../../../base/lists.js';
import { gatedNamespaces, namespaceMatcher } from '../../../config/filters.js';
import type { Labels } from '../../../kube/cluster-reader.js';
import type { Report } from '../../report.js';
import type { DnsService } from '../dns-services.js';
import type { AgentInCluster, Cluster } from '../installed-agents.js';
import type { Kubectl } from '../kubectl.js';
import {
  ciliumEgressAllowance,
  type Destination,
  egressAllowance,
  ingressAllowance,
  portsOf,
  replicaPeer,
} from './allowances.js';
import { checkFilteredNamespaces } from './filtered-namespaces.js';
import {
  type Direction,
  type DnsRule,
  judge,
  NAMESPACE_KEY,
  type Peer,
  type Policy,
  ruleMatches,
  selects,
  titleOf,
  type Verdict,
} from './model.js';
import { imaginedClient, type Namespaces, plainClient, readClients, readNamespaces, replicasOf } from './pods.js';
import { readPolicies } from './read.js';

interface Scene {
  readonly onCilium: boolean;
  readonly listeners: readonly Endpoint[];
  /** Pods must reach the fallbacks while their node fails open. */
  readonly fallbacks: readonly Destination[];
  /** The servers are the fallbacks and kube-dns, which answers in their place. */
  readonly servers: readonly Destination[];
  readonly kubectl: Kubectl;
  readonly report: Report;
  /** The policies that may or may not let DNS pass. */
  readonly undecided: Set<string>;
}

const HOST: Peer = { kind: 'entity', entity: 'host' };
const EVERY_NAME = [{ matchPattern: '*' }];
const addressesOf = (listeners: readonly Endpoint[]): string => listeners.map(({ address }) => address).join(', ');

/** Returns a function that finds the policies of a pod, without trying those of other namespaces. */
function indexPolicies(policies: readonly Policy[], direction: Direction): (labels: Labels) => Policy[] {
  const byNamespace = new Map<string | undefined, Policy[]>();
  for (const policy of policies.filter((item) => item.direction === direction))
    pushTo(byNamespace, policy.namespace, policy);
  return (labels) =>
    [labels[NAMESPACE_KEY], undefined]
      .flatMap((namespace) => byNamespace.get(namespace) ?? [])
      .filter((policy) => selects(policy, labels));
}

function judgeReplicas(policies: readonly Policy[], { service, replicas }: Destination, onCilium: boolean): Verdict[] {
  return replicas.map((replica) => judge(policies, replicaPeer(replica, service, onCilium), replica.ports));
}

/** No allowance overrides a denial, and only its author knows what else it must go on denying. */
function reportDenial(verdicts: readonly Verdict[], what: string, { kubectl, report }: Scene): boolean {
  const denial = verdicts.find((verdict) => verdict.denial)?.denial;
  if (!denial) return false;
  const { policy, rule } = denial;
  const edit = kubectl.command(policy.namespace, 'edit', policy.kind.toLowerCase(), policy.name);
  report.find(
    'policy-denies-dns',
    `${titleOf(policy)} denies ${what}, in ${rule.path}`,
    `no other policy can override that; remove the rule, or give it toPorts that leave out port 53:\n${edit}`,
  );
  return true;
}

/** The policy that gives the pods DNS today is extended, or else a policy that isolates them. */
function policyToExtend(policies: readonly Policy[], { servers, onCilium }: Scene): Policy {
  const givesDns = (policy: Policy): boolean =>
    servers.some((server) => judgeReplicas([{ ...policy, isolates: true }], server, onCilium)[0].allowed === 'yes');
  const hasDnsRule = ({ allow }: Policy): boolean => allow.some(({ dns }) => dns.length > 0);
  const preferences = [hasDnsRule, ({ usesFqdns }: Policy) => usesFqdns, givesDns, ({ isolates }: Policy) => isolates];
  return preferences.map((test) => policies.find(test)).find(Boolean) ?? policies[0];
}

function dnsRulesOf({ allow, usesFqdns }: Policy): DnsRule[] {
  const rules = new Map(allow.flatMap(({ dns }) => dns).map((rule) => [JSON.stringify(rule), rule]));
  return rules.size === 0 && usesFqdns ? EVERY_NAME : [...rules.values()];
}

/** `toFQDNs` learns addresses only from the answers that a DNS rule sends through Cilium's proxy. */
function lacksDnsRule(policies: readonly Policy[], { listeners }: Scene): boolean {
  const proxied = policies.flatMap(({ allow }) => allow).filter(({ dns }) => dns.length > 0);
  const isSeen = (listener: Endpoint): boolean =>
    proxied.some((rule) => ruleMatches(rule, HOST, portsOf(listener)[0]) === 'yes');
  const needsAnswers = policies.some(({ usesFqdns }) => usesFqdns) && policies.some(({ isolates }) => isolates);
  return needsAnswers && !listeners.every(isSeen);
}

function leaveUndecided(title: string, reason: string, { report, undecided }: Scene): void {
  report.skip(title, reason);
  undecided.add(title);
}

/** Checks the egress of the pods that exactly these policies select. */
function checkEgress(policies: readonly Policy[], scene: Scene): void {
  const { onCilium, listeners, fallbacks, servers, kubectl, report } = scene;
  const byAddress = listeners.map((to) => judge(policies, { kind: 'address', address: to.address }, portsOf(to)));
  const toAgent = onCilium ? listeners.map((to) => judge(policies, HOST, portsOf(to))) : byAddress;
  const toFallback = fallbacks.flatMap((fallback) => judgeReplicas(policies, fallback, onCilium));
  const fallback = `the fallback, ${fallbacks.map(({ service }) => `${service.namespace}/${service.name}`).join(' and ')}`;
  if (reportDenial(toAgent, `DNS to ${addressesOf(listeners)}`, scene)) return;
  if (reportDenial(toFallback, `DNS to ${fallback}`, scene)) return;

  const policy = policyToExtend(policies, scene);
  const title = titleOf(policy);
  const find = (code: string, message: string): void => {
    const allowance = onCilium
      ? ciliumEgressAllowance(policy, listeners, servers, dnsRulesOf(policy))
      : egressAllowance(policy, listeners, servers);
    report.find(code, message, `let its pods reach the agent and cluster DNS:\n${kubectl.apply(allowance)}`);
  };
  const blocked = listeners.filter((_, index) => toAgent[index].allowed === 'no');
  if (blocked.length > 0) {
    const asHost = onCilium ? ', which Cilium 1.17 and later count as the entity host' : '';
    find('network-policy', `${title} blocks DNS to ${addressesOf(blocked)}${asHost}`);
  } else if (lacksDnsRule(policies, scene))
    find('policy-lacks-dns-rule', `${title} has no DNS rule for the agent, so its pods' toFQDNs rules match nothing`);
  else if (toFallback.some(({ allowed }) => allowed === 'no'))
    find('policy-blocks-fallback', `${title} blocks DNS to ${fallback}, which its pods need when a node fails open`);
  else if ([...toAgent, ...toFallback].some(({ allowed }) => allowed === 'unknown'))
    leaveUndecided(title, 'it has a rule that doctor cannot judge, such as toRequires', scene);
  else if (byAddress.some(({ allowed }) => allowed !== 'yes'))
    report.skip(`${title} on Cilium before 1.17`, 'it allows the agent as the entity host, but not by its address');
}

/** Agents are on the host network, and a diverted query is masqueraded if pods are barred, so nodes must be let in. */
function checkIngress(policiesOf: (labels: Labels) => Policy[], destination: Destination, scene: Scene): void {
  const { onCilium, kubectl, report } = scene;
  const source: Peer = onCilium ? { kind: 'entity', entity: 'remote-node' } : { kind: 'node' };
  const what = `DNS from nodes to ${destination.service.namespace}/${destination.service.name}`;
  for (const { labels, ports } of destination.replicas) {
    const policies = policiesOf(labels);
    const verdict = judge(policies, source, ports);
    if (verdict.allowed === 'yes' || reportDenial([verdict], what, scene)) continue;
    const title = titleOf(policies.find(({ isolates }) => isolates) ?? policies[0]);
    if (verdict.allowed === 'unknown')
      leaveUndecided(title, `whether it allows ${what} depends on the nodes' addresses or labels`, scene);
    else
      report.find(
        'policy-blocks-nodes',
        `${title} blocks ${what}, which both the agents and failing open need`,
        `open its DNS ports:\n${kubectl.apply(ingressAllowance(destination))}`,
      );
  }
}

function destinationsOf(services: readonly (DnsService | undefined)[], namespaces: Namespaces): Destination[] {
  const known = services.flatMap((service) => (service && !service.missing ? [service] : []));
  const unique = new Map(known.map((service) => [`${service.namespace}/${service.name}`, service]));
  return [...unique.values()].map((service) => ({ service, replicas: replicasOf(service, namespaces) }));
}

export async function checkPolicies(
  cluster: Cluster,
  agents: readonly AgentInCluster[],
  report: Report,
): Promise<void> {
  const { reader, services, kubectl } = cluster;
  const endpoints = new Map(agents.flatMap((agent) => agent.listeners).map((item) => [formatEndpoint(item), item]));
  const listeners = [...endpoints.values()].filter(({ address }) => !isWildcard(address) && !isLoopback(address));
  if (listeners.length === 0) throw new Error('the agent holds no address of its own on the node');
  const { policies, onCilium } = await readPolicies(reader, report);
  const restricting = policies.filter(({ isolates, deny }) => isolates || deny.length > 0);
  const filters = agents.flatMap(({ config }) => config?.filters?.filter(({ namespaces }) => namespaces) ?? []);
  const namespaces = restricting.length + filters.length > 0 ? await readNamespaces(reader) : new Map();
  const known = agents.map(({ fallback }) => fallback);
  const fallbacks = destinationsOf(known, namespaces);
  const kubeDns = await report.attempt('policies for kube-dns', () => services.kubeDns());
  const servers = destinationsOf([...known, kubeDns], namespaces);
  const scene = { onCilium, listeners, fallbacks, servers, kubectl, report, undecided: new Set<string>() };
  if (fallbacks.length === 0) report.skip('policies for the fallback', "the agents' cluster DNS is not known");

  const before = report.findings.length;
  const outbound = restricting.filter(({ direction }) => direction === 'egress');
  const addresses = listeners.map(({ address }) => address);
  const clients = await report.attempt('the pods that policies select, so each policy is judged by its selector', () =>
    outbound.length + filters.length > 0 ? readClients(reader, policies, { namespaces, addresses }) : [],
  );
  const egressOf = indexPolicies(policies, 'egress');
  const inUse = new Set(clients?.flatMap(({ labels }) => egressOf(labels)));
  const imagined = outbound.filter((policy) => !inUse.has(policy)).map((policy) => imaginedClient(policy, namespaces));
  const isGated = namespaceMatcher(gatedNamespaces(filters));
  for (const { labels, usesClusterDns } of [...(clients ?? []), ...imagined]) {
    const applied = egressOf(labels);
    // The pods at the gate are never diverted, and a way to cluster DNS would be a way round their filter.
    const isWaiting = isGated(labels[NAMESPACE_KEY] ?? '');
    if (usesClusterDns && applied.length > 0)
      checkEgress(applied, isWaiting ? { ...scene, fallbacks: [], servers: [] } : scene);
  }
  const ingressOf = indexPolicies(policies, 'ingress');
  for (const destination of fallbacks) checkIngress(ingressOf, destination, scene);

  const kinds = onCilium ? 'NetworkPolicy or Cilium policy' : 'NetworkPolicy';
  if (report.findings.length === before && scene.undecided.size === 0)
    report.pass(`no ${kinds} blocks ${addressesOf(listeners)}${fallbacks.length > 0 ? ' or the fallback' : ''}`);
  const plain = Array.from(namespaces.keys(), (namespace) => plainClient(namespace, namespaces));
  checkFilteredNamespaces(filters, [...(clients ?? []), ...plain], egressOf, scene);
}
