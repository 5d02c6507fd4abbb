import { canonicalIp, type Endpoint, familyOf, type Network } from '../../../base/address.js';
import { type DesiredRule, sameListener } from '../installed-rules.js';
import type { Feature } from './features.js';
import { CLOSED_MS, type Counter, ipOf } from './state.js';

export interface RuleOptions {
  readonly notrack: boolean;
  /** One address may send this many queries a second; 0 sets no limit. */
  readonly clientRate: number;
  readonly missing?: readonly Feature[];
}

/** Each chain's rules, by the chain's name. A rule that is `false` is left out. */
export type Chains = Record<string, (string | false)[]>;

export const PROTOCOLS = ['udp', 'tcp'] as const;
/** This test matches each packet of a TCP connection after its first. */
export const MID_CONNECTION = 'tcp flags & syn == 0';

/** Nothing but checked addresses and numbers reaches nft. */
function checked<Place extends Endpoint | Network>(place: Place): Place {
  if (canonicalIp(place.address) !== place.address || !Number.isInteger('port' in place ? place.port : place.bits))
    throw new Error('an unchecked address reached the rules');
  return place;
}

/** The phrases from which one listener's rules are made. Its chains end in `index`, and its sets in its family. */
export function vocabulary(rules: readonly DesiredRule[], index: number, zone: number, options: RuleOptions) {
  const rule = rules[index];
  const { address, port } = checked(rule.listener);
  const family = familyOf(address);
  const ip = ipOf(family);
  const has = (feature: Feature): boolean => !options.missing?.includes(feature);
  const untracked = options.notrack && has('notrack');
  return {
    address,
    port,
    zone,
    has,
    fallbacks: rule.fallbacks.map(checked),
    /** The fallbacks that are also our listeners, as the kube-dns address can be. */
    ownFallbacks: rule.fallbacks.filter((listener) => rules.some((other) => sameListener(other, { listener }))),
    aclNetworks: (rule.aclNetworks ?? []).map(checked).filter((network) => familyOf(network.address) === family),
    clientRate: has('limit') ? options.clientRate : 0,
    source: `${ip} saddr`,
    destination: `${ip} daddr`,
    connection: `${ip} saddr . tcp sport . ${ip} daddr`,
    untracked,
    accept: untracked ? 'notrack accept' : 'accept',
    chain: (name: string): string => `${name}_${index}`,
    set: (name: string): string => `@${name}${family}`,
    count: (counter: Counter): string => (has('counters') ? `counter name ${counter}` : ''),
  };
}

export type Vocabulary = ReturnType<typeof vocabulary>;

/** The rules that remember which server has a TCP connection. Each ends in `verdict`, and stops short at a full set. */
export function holdRules({ connection, set, count }: Vocabulary, verdict: string): string[] {
  return [
    `tcp flags & (fin | rst) != 0 update ${set('held')} { ${connection} timeout ${CLOSED_MS}ms } ${verdict}`,
    // A bare acknowledgement follows the FIN, so it must not lengthen the connection's time again.
    `tcp flags & (syn | psh) == 0 add ${set('held')} { ${connection} } ${verdict}`,
    `update ${set('held')} { ${connection} } ${verdict}`,
    `${count('overflow')} ${verdict}`,
  ];
}
