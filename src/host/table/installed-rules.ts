import { type Endpoint, formatEndpoint, type Network, parseEndpoint } from '../../base/address.js';

/** What the kernel is to do for one listener. */
export interface DesiredRule {
  readonly listener: Endpoint;
  /**
   * The listener's traffic goes to these servers, best first, while no agent answers. They have its address family, and
   * share one port.
   */
  readonly fallbacks: readonly Endpoint[];
  /** An `acl` names these networks, so the fallback must see their clients' own addresses. */
  readonly aclNetworks?: readonly Network[];
}

/** A rule in the table, with the agent that asked for it. */
export interface InstalledRule extends DesiredRule {
  readonly agent: string;
}

// Each rule is written into the table as comments, from which an agent learns what another one left or needs.

export function formatRuleComments({ agent, listener, fallbacks }: InstalledRule): string[] {
  const targets = fallbacks.length > 0 ? fallbacks.map(formatEndpoint) : ['none'];
  return targets.map((target) => `${agent} ${formatEndpoint(listener)} > ${target}`);
}

/** The tables that earlier releases leave have `>>` and `+` in place of `>`. */
export function parseInstalledRules(listing: string): InstalledRule[] {
  const rules = new Map<string, InstalledRule>();
  for (const [, agent, listenerText, fallbackText] of listing.matchAll(
    /comment "(\w{1,20}) (\S+) (?:>>?|\+) (\S+)"/g,
  )) {
    const listener = parseEndpoint(listenerText);
    const fallback = parseEndpoint(fallbackText);
    const earlier = rules.get(listenerText)?.fallbacks ?? [];
    if (listener?.address)
      rules.set(listenerText, { agent, listener, fallbacks: fallback?.address ? [...earlier, fallback] : earlier });
  }
  return [...rules.values()];
}

export function sameListener(left: Pick<DesiredRule, 'listener'>, right: Pick<DesiredRule, 'listener'>): boolean {
  return left.listener.address === right.listener.address && left.listener.port === right.listener.port;
}

/** Keeps the first rule for each listener. */
export function withoutRepeats<Rule extends DesiredRule>(rules: readonly Rule[]): Rule[] {
  return rules.filter((rule, index) => rules.findIndex((other) => sameListener(other, rule)) === index);
}

export function addressesOf(rules: readonly DesiredRule[]): string[] {
  return [...new Set(rules.map(({ listener }) => listener.address))];
}
