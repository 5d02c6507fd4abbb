import {
  canonicalIp,
  type Endpoint,
  type Family,
  familyOf,
  formatEndpoint,
  type Network,
  parseEndpoint,
} from '../../base/address.js';
import { groupBy } from '../../base/lists.js';
import { isNamespacePattern } from '../../config/filters.js';

/** What the kernel is to do for one listener. */
export interface DesiredRule {
  readonly listener: Endpoint;
  /**
   * The listener's traffic goes to these servers, best first, while no agent answers. They have its address family, and
   * share one port.
   */
  readonly fallbacks: readonly Endpoint[];
  /** The fallbacks are name servers that may give different answers, and not members of one cluster DNS. */
  readonly differentViews?: boolean;
  /** These fallbacks' addresses have never answered a self-test, so the kernel tries them last. */
  readonly demoted?: readonly string[];
  /** An `acl` names these networks, so the fallback must see their clients' own addresses. */
  readonly aclNetworks?: readonly Network[];
  /** The pods of these namespaces must not be diverted. What one rule asks for holds on every listener. */
  readonly gated?: readonly string[] | undefined;
}

/** A rule in the table, with the agent that asked for it. */
export interface InstalledRule extends DesiredRule {
  readonly agent: string;
}

/** Whether diverted queries can keep their pods' addresses, in one address family. */
export interface SourceFinding {
  /** The test is made with these pods' addresses. There is at least one. */
  readonly pods: readonly string[];
  readonly result: 'untested' | 'kept' | 'masqueraded';
}

/** What an agent has found out about the node. */
export interface Findings {
  readonly sources: readonly SourceFinding[];
  /** A firewall drops untracked replies to these pods. While there is one, all queries are tracked. */
  readonly trackedFor: readonly string[];
}

export const NO_FINDINGS: Findings = { sources: [], trackedFor: [] };

export function sourcesIn({ sources }: Findings, family: Family): SourceFinding | undefined {
  return sources.find(({ pods }) => familyOf(pods[0]) === family);
}

// Rules and findings are written into the table as comments, from which an agent learns what another left or needs.

export function formatRuleComments({ agent, listener, fallbacks, differentViews }: InstalledRule): string[] {
  const targets = fallbacks.length > 0 ? fallbacks.map(formatEndpoint) : ['none'];
  const name = formatEndpoint(listener);
  return [...targets.map((target) => `${agent} ${name} > ${target}`), ...(differentViews ? [`views ${name}`] : [])];
}

export const gatedBy = (rules: readonly DesiredRule[]): string[] => [
  ...new Set(rules.flatMap(({ gated = [] }) => gated)),
];

export function formatGate(rules: readonly DesiredRule[]): string[] {
  return gatedBy(rules).flatMap((pattern) => (isNamespacePattern(pattern) ? `gated ${pattern}` : []));
}

export function formatFindings({ sources, trackedFor }: Findings): string[] {
  const found = [
    ...sources.flatMap(({ pods, result }) => pods.map((pod) => [result, pod])),
    ...trackedFor.map((pod) => ['tracked', pod]),
  ];
  return found.flatMap(([what, pod]) => (canonicalIp(pod) === pod ? `${what} ${pod}` : []));
}

export function parseFindings(listing: string): Findings {
  const podsAfter = (word: string): string[] =>
    [...listing.matchAll(new RegExp(`comment "${word} (\\S+)"`, 'g'))].flatMap(([, pod]) => canonicalIp(pod) ?? []);
  const results = ['untested', 'kept', 'masqueraded'] as const;
  return {
    sources: results.flatMap((result) => groupBy(podsAfter(result), familyOf).map((pods) => ({ pods, result }))),
    trackedFor: podsAfter('tracked'),
  };
}

/** The tables that earlier releases leave have `>>` and `+` in place of `>`. */
export function parseInstalledRules(listing: string): InstalledRule[] {
  const rules = new Map<string, InstalledRule>();
  const patterns = Array.from(listing.matchAll(/comment "gated (\S+)"/g), ([, pattern]) => pattern);
  const gated = patterns.length > 0 ? patterns : undefined;
  for (const [, agent, listenerText, fallbackText] of listing.matchAll(
    /comment "(\w{1,20}) (\S+) (?:>>?|\+) (\S+)"/g,
  )) {
    const listener = parseEndpoint(listenerText);
    const fallback = parseEndpoint(fallbackText);
    const earlier = rules.get(listenerText)?.fallbacks ?? [];
    const fallbacks = fallback?.address ? [...earlier, fallback] : earlier;
    const differentViews = listing.includes(`comment "views ${listenerText}"`);
    if (listener?.address) rules.set(listenerText, { agent, listener, fallbacks, differentViews, gated });
  }
  return [...rules.values()];
}

export function sameListener(left: Pick<DesiredRule, 'listener'>, right: Pick<DesiredRule, 'listener'>): boolean {
  return left.listener.address === right.listener.address && left.listener.port === right.listener.port;
}

/** The listener's address is also a member of cluster DNS. */
export function isOwnFallback({ listener, fallbacks }: DesiredRule): boolean {
  return fallbacks.some((fallback) => sameListener({ listener }, { listener: fallback }));
}

/** Such a listener holds a Service's address, so a packet that is left alone goes where it went before we came. */
export function holdsService({ listener, fallbacks }: DesiredRule): boolean {
  return fallbacks.length > 0 && sameListener({ listener }, { listener: fallbacks[0] });
}

/** Keeps the first rule for each listener. */
export function withoutRepeats<Rule extends DesiredRule>(rules: readonly Rule[]): Rule[] {
  return rules.filter((rule, index) => rules.findIndex((other) => sameListener(other, rule)) === index);
}

export function addressesOf(rules: readonly DesiredRule[]): string[] {
  return [...new Set(rules.map(({ listener }) => listener.address))];
}
