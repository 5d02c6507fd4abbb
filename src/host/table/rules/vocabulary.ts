import { canonicalIp, type Endpoint, familyOf, type Network } from '../../../base/address.js';
import {
  type DesiredRule,
  type Findings,
  gatedBy,
  holdsService,
  isOwnFallback,
  NO_FINDINGS,
  sameListener,
  sourcesIn,
} from '../installed-rules.js';
import type { Feature } from './features.js';
import { type Counter, ipOf, type SetName } from './state.js';

export interface RuleOptions {
  readonly notrack: boolean;
  /** One address may send this many queries a second; 0 sets no limit. */
  readonly clientRate: number;
  readonly findings?: Findings;
  readonly missing?: readonly Feature[];
}

/** Each chain's rules, by the chain's name. A rule that is `false` is left out. */
export type Chains = Record<string, (string | false)[]>;

export const PROTOCOLS = ['udp', 'tcp'] as const;
/** This test matches each packet of a TCP connection after its first. */
export const MID_CONNECTION = 'tcp flags & syn == 0';
/** A connection that its client has closed is remembered only for its last packets, or short ones would fill the set. */
const CLOSED_MS = 3000;

/** Nothing but checked addresses and numbers reaches nft. */
export function checked<Place extends Endpoint | Network>(place: Place): Place {
  if (canonicalIp(place.address) !== place.address || !Number.isInteger('port' in place ? place.port : place.bits))
    throw new Error('an unchecked address reached the rules');
  return place;
}

/** The phrases from which one listener's rules are made. */
export function vocabulary(rules: readonly DesiredRule[], index: number, zone: number, options: RuleOptions) {
  const rule = rules[index];
  const { address, port } = checked(rule.listener);
  const family = familyOf(address);
  const ip = ipOf(family);
  const [source, destination] = [`${ip} saddr`, `${ip} daddr`];
  const has = (feature: Feature): boolean => !options.missing?.includes(feature);
  const findings = options.findings ?? NO_FINDINGS;
  const fallbacks = rule.fallbacks.map(checked);
  const isDemoted = ({ address }: Endpoint): boolean => rule.demoted?.includes(address) ?? false;
  const answering = fallbacks.filter((fallback) => !isDemoted(fallback));
  const set = (name: SetName): string => `@${name}${family}`;
  return {
    address,
    port,
    zone,
    has,
    ip,
    source,
    destination,
    fallbacks,
    /** The fallbacks in the order that the kernel tries them. */
    choices: [...answering, ...fallbacks.filter(isDemoted)],
    /** This is the last fallback that is known to answer, which is kube-dns where there is one. */
    lastResort: answering[answering.length - 1],
    differentViews: rule.differentViews ?? false,
    holdsService: holdsService(rule),
    /** These held addresses divert like any other listener, and have kube-dns itself as a later fallback. */
    divertedServices: rules.flatMap((it) => (isOwnFallback(it) && !holdsService(it) ? it.listener.address : [])),
    hasGate: gatedBy(rules).length > 0,
    heldServices: rules.flatMap((it) =>
      holdsService(it) && familyOf(it.listener.address) === family ? it.listener : [],
    ),
    /** The fallbacks that are also our listeners, as the kube-dns address can be. */
    ownFallbacks: fallbacks.filter((listener) => rules.some((other) => sameListener(other, { listener }))),
    aclNetworks: (rule.aclNetworks ?? []).map(checked).filter((network) => familyOf(network.address) === family),
    sources: sourcesIn(findings, family),
    clientRate: has('limit') ? options.clientRate : 0,
    untracked: options.notrack && has('notrack') && findings.trackedFor.length === 0,
    /** This test matches a query to a listener whose lease the agent holds. */
    leased: `${destination} . th dport ${set('lease')}`,
    /** The key of a query's TCP connection. */
    connection: `${source} . th sport . ${destination}`,
    /** The keys of a query's path, and of the query itself. */
    path: `${source} . meta l4proto . ${destination}`,
    query: `${source} . th sport . @th,64,16 . ${destination}`,
    /** After SERVFAIL or REFUSED, glibc asks its next server from a new port, so this key has the server's port. */
    refusedQuery: `${source} . th dport . @th,64,16 . ${destination}`,
    /** The same keys, as a reply has them. */
    pathBack: `${destination} . meta l4proto . ${source}`,
    queryBack: `${destination} . th dport . @th,64,16 . ${source}`,
    refusedQueryBack: `${destination} . th sport . @th,64,16 . ${source}`,
    /** A listener's own chain ends in its number. */
    chain: (name: string): string => `${name}_${index}`,
    /** A chain or a set that all listeners of one family share ends in that family. */
    shared: (name: string): string => `${name}${family}`,
    set,
    count: (counter: Counter): string => (has('counters') ? `counter name ${counter}` : ''),
  };
}

export type Vocabulary = ReturnType<typeof vocabulary>;

/** This test matches a path that is to be skipped. Grace comes last, because another CPU may just have begun a round. */
export function isSilent({ path, set }: Vocabulary): string {
  return `${path} ${set('silent')} ${path} != ${set('grace')}`;
}

/** Gives a diverted packet the listener's conntrack zone, and the port of its fallbacks. */
export function leaveRules({ port, zone, fallbacks }: Vocabulary, protocols: readonly string[]): string[] {
  const ports = fallbacks[0].port === port ? [] : protocols.map((name) => `${name} dport set ${fallbacks[0].port}`);
  return [`ct original zone set ${zone}`, ...ports];
}

/** The rules that remember which server has a TCP connection. Each ends in `verdict`, and none matches if the set is full. */
export function holdRules({ connection, set }: Vocabulary, verdict: string): string[] {
  return [
    `tcp flags & (fin | rst) != 0 update ${set('held')} { ${connection} timeout ${CLOSED_MS}ms } ${verdict}`,
    // A bare acknowledgement follows the FIN, so it must not lengthen the connection's time again.
    `tcp flags & (syn | psh) == 0 add ${set('held')} { ${connection} } ${verdict}`,
    `update ${set('held')} { ${connection} } ${verdict}`,
  ];
}
