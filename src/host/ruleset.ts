import { canonicalIp, type Endpoint, type Family, familyOf, formatEndpoint } from '../base/address.js';
import { quickHash } from '../base/digest.js';
import { type Claim, formatClaim } from './claims.js';

// The table, as a pure function of what is wanted. docs/reliability.md explains how it works.

export const TABLE = 'inet neardns';
/** A frozen agent must lose it within a second, and a throttled one must be able to miss several renewals. */
export const LEASE_MS = 850;
/** A query from this host whose name starts with this label always takes the fallback path. */
export const SELF_TEST_LABEL = 'neardns-selftest';

export interface RuleOptions {
  readonly notrack: boolean;
  /** Queries a second from one address; 0 for no limit. */
  readonly clientRate: number;
}

/** Just before the raw table, so that another agent's leftover NOTRACK rules see a diverted packet's new address. */
const PRIORITY = -310;
const FIRST_ZONE = 0x3500;
const ZONE_COUNT = 1024;
const PROTOCOLS = ['udp', 'tcp'] as const;
const FAMILIES = [4, 6] as const;
const NOT_SYN = 'tcp flags & syn == 0';

const BASE_CHAINS = {
  prerouting: `type filter hook prerouting priority ${PRIORITY}`,
  // A route chain, so that a rewritten packet is routed again.
  output: `type route hook output priority ${PRIORITY}`,
  source_nat: 'type nat hook postrouting priority 99',
  restore_forwarded: 'type filter hook postrouting priority 300',
  restore_local: 'type filter hook input priority 300',
};
export const CHAINS = [
  'keep',
  'divert',
  'rewrite',
  'throttle',
  'from_pod',
  'from_host',
  'restore',
  'claims',
  ...(Object.keys(BASE_CHAINS) as (keyof typeof BASE_CHAINS)[]),
] as const;
type Chains = Record<(typeof CHAINS)[number], string[]>;

const ipOf = (family: Family): string => (family === 4 ? 'ip' : 'ip6');

/** Nothing but checked addresses and numbers reaches nft. */
function checked({ address, port }: Endpoint): Endpoint & { ip: string } {
  if (canonicalIp(address) !== address || !Number.isInteger(port))
    throw new Error('an unchecked address reached the rules');
  return { address, port, ip: ipOf(familyOf(address)) };
}

function sets(family: Family): string[] {
  const address = `ipv${family}_addr`;
  const dynamic = 'flags dynamic,timeout; size 65535';
  return [
    `set lease${family} { type ${address} . inet_service; ${dynamic}; timeout ${LEASE_MS}ms; }`,
    `set held${family} { type ${address} . inet_service . ${address}; ${dynamic}; timeout 60s; }`,
    `set rate${family} { type ${address}; ${dynamic}; timeout 10s; }`,
  ];
}

/** Each listener's diverted flows have a conntrack zone, which tells the reply's rule what source to restore. */
function assignZones(claims: readonly Claim[]): number[] {
  const zones: number[] = [];
  for (const { listener } of claims) {
    let zone = FIRST_ZONE + (quickHash(formatEndpoint(listener)) % ZONE_COUNT);
    while (zones.includes(zone)) zone++;
    zones.push(zone);
  }
  return zones;
}

/** The rules that decide between agent and fallback, for one address family. */
function addDecisions(chains: Chains, family: Family, accept: string): void {
  const ip = ipOf(family);
  const connection = `${ip} saddr . tcp sport . ${ip} daddr`;
  const leased = `${ip} daddr . th dport @lease${family}`;
  chains.keep.push(`update @held${family} { ${connection} } ${accept}`);
  chains.divert.push(`tcp flags & syn == syn delete @held${family} { ${connection} }`);
  for (const [chain, alive] of [
    [chains.from_pod, `${leased} socket wildcard 0`],
    // In the output hook `socket` means the sender's, so host clients go by the lease alone.
    [chains.from_host, leased],
  ] as const) {
    chain.push(
      `meta l4proto udp ${alive} ${accept}`,
      // `socket` does not match a half-open connection, so TCP is decided on the SYN and remembered.
      `${NOT_SYN} ${connection} @held${family} jump keep`,
      `tcp flags & syn == syn ${alive} jump keep`,
    );
  }
}

function addLimit(chains: Chains, family: Family, rate: number): void {
  const burst = Math.max(Math.ceil(rate / 25), Math.min(rate, 200));
  chains.throttle.push(
    `add @rate${family} { ${ipOf(family)} saddr limit rate over ${rate}/second burst ${burst} packets } counter name limited drop`,
  );
}

/** Matches the byte that a listener sends to itself. */
function renewalOf(listener: Endpoint): string {
  const { ip, address, port } = checked(listener);
  return `${ip} saddr ${address} ${ip} daddr ${address} udp sport ${port} udp dport ${port}`;
}

function addFallback(chains: Chains, claim: Claim, target: Endpoint, zone: number): void {
  const { ip, address, port } = checked(claim.listener);
  const fallback = checked(target);
  const label = Buffer.from(String.fromCharCode(SELF_TEST_LABEL.length) + SELF_TEST_LABEL).toString('hex', 0, 16);
  chains.output.push(
    `${renewalOf(claim.listener)} update @lease${familyOf(address)} { ${ip} saddr . udp sport }`,
    `${ip} daddr ${address} udp dport ${port} @th,160,128 0x${label} goto rewrite`,
  );
  for (const protocol of PROTOCOLS) {
    const setPort = (field: string, to: number): string =>
      port === fallback.port ? '' : ` ${protocol} ${field} set ${to}`;
    // Two DNATs do not chain. So this is no NAT: it happens before conntrack, and kube-proxy then translates as usual.
    chains.rewrite.push(
      `${ip} daddr ${address} ${protocol} dport ${port} ${ip} daddr set ${fallback.address}${setPort('dport', fallback.port)} ct original zone set ${zone} accept`,
    );
    chains.restore.push(
      `ct original zone ${zone} meta l4proto ${protocol} ${ip} saddr set ${address}${setPort('sport', port)}`,
    );
  }
  // A host client's source is the listener's own address, which means nothing off this node.
  chains.source_nat.push(
    `ct original zone ${zone} oif != lo ${claim.masquerade ? '' : `${ip} saddr ${address} `}masquerade`,
  );
}

function addListener(chains: Chains, claim: Claim, options: RuleOptions, accept: string): void {
  const { ip, address, port } = checked(claim.listener);
  chains.claims.push(`return comment "${formatClaim(claim)}"`);
  for (const protocol of PROTOCOLS) chains.output.push(`${ip} saddr ${address} ${protocol} sport ${port} ${accept}`);
  for (const protocol of PROTOCOLS) {
    const inbound = `${ip} daddr ${address} ${protocol} dport ${port}`;
    const counted = protocol === 'udp' ? inbound : `${inbound} tcp flags & syn == syn`;
    for (const [chain, guard, decide] of [
      // A host client's packet has already been through the output hook.
      [chains.prerouting, 'iif != lo ', 'from_pod'],
      [chains.output, '', 'from_host'],
    ] as const) {
      if (options.clientRate > 0) chain.push(`${guard}${counted} jump throttle`);
      chain.push(`${guard}${inbound} ${claim.fallback ? `goto ${decide}` : accept}`);
    }
  }
}

/**
 * A script for `nft -f`, which applies it in one transaction. It keeps the sets, and so the lease and the open
 * connections, unless `recreate` is set.
 */
export function renderRuleset(claims: readonly Claim[], options: RuleOptions, recreate = false): string {
  const chains = Object.fromEntries(CHAINS.map((name) => [name, [] as string[]])) as Chains;
  const accept = options.notrack ? 'notrack accept' : 'accept';
  const zones = assignZones(claims);
  const diverting = claims.filter(({ fallback }) => fallback);
  const uses = (list: readonly Claim[], family: Family): boolean =>
    list.some(({ listener }) => familyOf(listener.address) === family);
  for (const [index, claim] of claims.entries())
    if (claim.fallback) addFallback(chains, claim, claim.fallback, zones[index]);
  for (const claim of claims) addListener(chains, claim, options, accept);
  // Delivered, it would only wake the agent again. Dropped in the output hook, its send would fail.
  for (const { listener } of diverting) chains.prerouting.push(`iif lo ${renewalOf(listener)} drop`);
  for (const family of FAMILIES) {
    if (uses(diverting, family)) addDecisions(chains, family, accept);
    if (uses(claims, family) && options.clientRate > 0) addLimit(chains, family, options.clientRate);
  }
  if (diverting.length > 0) {
    for (const chain of [chains.from_pod, chains.from_host]) chain.push('goto divert');
    chains.divert.push('counter name diverted goto rewrite');
    for (const chain of [chains.restore_forwarded, chains.restore_local]) chain.push('ct direction reply jump restore');
  }

  const body = CHAINS.flatMap((name) => {
    const hook = name in BASE_CHAINS ? [`${BASE_CHAINS[name as keyof typeof BASE_CHAINS]}; policy accept;`] : [];
    return chains[name].length === 0
      ? []
      : [`chain ${name} {`, ...[...hook, ...chains[name]].map((line) => `  ${line}`), '}'];
  });
  const needsState = diverting.length > 0 || options.clientRate > 0;
  const state = needsState
    ? [...FAMILIES.filter((family) => uses(claims, family)).flatMap(sets), 'counter limited {}', 'counter diverted {}']
    : [];
  const lines = [...state, ...body].map((line) => `  ${line}`);
  return [
    `table ${TABLE}`,
    `${recreate ? 'delete' : 'flush'} table ${TABLE}`,
    `table ${TABLE} {`,
    ...lines,
    '}',
    '',
  ].join('\n');
}
