import { familyOf, formatEndpoint } from '../../../base/address.js';
import { quickHash } from '../../../base/digest.js';
import {
  formatFindings,
  formatGate,
  formatRuleComments,
  gatedBy,
  type InstalledRule,
  NO_FINDINGS,
} from '../installed-rules.js';
import { declareGateSets } from './gate.js';
import { sourceChains } from './sources.js';
import { COUNTERS, declareSets, TABLE } from './state.js';
import { agentChains, entryChains } from './to-agent.js';
import { fallbackChains } from './to-fallback.js';
import { type Chains, type RuleOptions, vocabulary } from './vocabulary.js';

// The table is a pure function of what is desired. docs/internals/rules.md traces a packet through it.

/** This priority comes just before the raw table, so that leftover NOTRACK rules see a diverted packet's new address. */
const EARLY = -310;
/** This priority comes after every firewall, and after NAT has been undone. */
const LATE = 300;
const HOOKS: Record<string, string> = {
  prerouting: `type filter hook prerouting priority ${EARLY}`,
  // In a route chain, the kernel routes a rewritten packet again.
  output: `type route hook output priority ${EARLY}`,
  // These priorities come just before kube-proxy's.
  destination_nat: 'type nat hook prerouting priority -101',
  local_destination_nat: 'type nat hook output priority -101',
  source_nat: 'type nat hook postrouting priority 99',
  after_nat: 'type filter hook prerouting priority -99',
  postrouting: `type filter hook postrouting priority ${LATE}`,
  input: `type filter hook input priority ${LATE}`,
};
const FIRST_ZONE = 0x3500;
const ZONE_COUNT = 1024;

/** Each listener's diverted flows have a conntrack zone, which tells the reply's rule what source to restore. */
function assignZones(rules: readonly InstalledRule[]): number[] {
  const zones: number[] = [];
  for (const { listener } of rules) {
    let zone = FIRST_ZONE + (quickHash(formatEndpoint(listener)) % ZONE_COUNT);
    while (zones.includes(zone)) zone++;
    zones.push(zone);
  }
  return zones;
}

/** Joins the rules that different parts give for one chain, in the order of the parts, and without repeats. */
function mergeChains(parts: readonly Chains[]): Map<string, string[]> {
  const chains = new Map<string, string[]>();
  for (const [name, lines] of parts.flatMap((part) => Object.entries(part))) {
    const earlier = chains.get(name) ?? [];
    const rules = lines.flatMap((line) => (line ? line.replace(/ +/g, ' ').trim() : []));
    if (rules.length > 0) chains.set(name, [...earlier, ...rules.filter((rule) => !earlier.includes(rule))]);
  }
  return chains;
}

function chainsFor(rules: readonly InstalledRule[], options: RuleOptions): Map<string, string[]> {
  const zones = assignZones(rules);
  const listeners = rules.map((_, index) => vocabulary(rules, index, zones[index], options));
  const comments = [
    ...rules.flatMap(formatRuleComments),
    ...formatGate(rules),
    ...formatFindings(options.findings ?? NO_FINDINGS),
  ];
  return mergeChains([
    { listeners: comments.map((comment) => `return comment "${comment}"`) },
    ...listeners.map(entryChains),
    // The self-test's rule must come before the one that takes the node's other queries.
    ...listeners.flatMap(fallbackChains),
    ...listeners.flatMap(agentChains),
    ...listeners.map(sourceChains),
  ]);
}

/** How to clear the table first: by deleting it, or by emptying the one in this listing, which keeps the sets that stay. */
export type Clearing = 'recreate' | { readonly listing: string };

/** A name that is not a plain word cannot be ours, and is left out. */
function objectsIn(text: string): string[] {
  return Array.from(
    text.matchAll(/^\s*(chain|set|counter) (\w+) \{/gm),
    ([, kind, name]) => `${kind} ${TABLE} ${name}`,
  );
}

/** A script for `nft -f`, which applies it in one transaction. */
export function renderRuleset(
  desired: readonly InstalledRule[],
  options: RuleOptions,
  clearing: Clearing = { listing: '' },
): string {
  const rules = options.missing?.includes('zones') ? desired.map((rule) => ({ ...rule, fallbacks: [] })) : desired;
  const families = new Set(rules.map(({ listener }) => familyOf(listener.address)));
  const body = [
    ...[...families].flatMap(declareSets),
    ...(gatedBy(rules).length > 0 ? [...families].flatMap(declareGateSets) : []),
    ...(options.missing?.includes('counters') ? [] : COUNTERS.map((name) => `counter ${name} {}`)),
    ...[...chainsFor(rules, options)].flatMap(([name, lines]) => [
      `chain ${name} {`,
      ...(name in HOOKS ? [`${HOOKS[name]}; policy accept;`, ...lines] : lines).map((line) => `  ${line}`),
      '}',
    ]),
  ];
  const staying = objectsIn(body.join('\n')).filter((object) => !object.startsWith('chain'));
  const leaving = clearing === 'recreate' ? [] : objectsIn(clearing.listing).filter((it) => !staying.includes(it));
  const clear = [
    `${clearing === 'recreate' ? 'delete' : 'flush'} table ${TABLE}`,
    ...leaving.map((object) => `delete ${object}`),
  ];
  return [`table ${TABLE}`, ...clear, `table ${TABLE} {`, ...body.map((line) => `  ${line}`), '}', ''].join('\n');
}
