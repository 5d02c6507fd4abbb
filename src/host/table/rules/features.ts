/** The parts of the rules that a kernel may lack. `probe` is a chain that uses nothing else that is optional. */
export const FEATURES = {
  socket: {
    module: 'nft_socket',
    loss: 'a killed agent is bypassed only when its lease ends',
    probe: 'type filter hook prerouting priority 0; socket wildcard 0',
  },
  limit: {
    module: 'nft_limit',
    loss: 'clients have no rate limit, and never stop trying a dead cluster DNS again',
    probe: 'limit rate 1/second',
  },
  counters: {
    module: 'nft_objref',
    loss: 'diverted, blocked and limited packets are not counted',
    probe: 'counter name probe',
  },
  notrack: {
    module: 'nft_ct',
    loss: 'queries do not skip connection tracking',
    probe: 'notrack',
  },
  zones: {
    module: 'nft_ct with CONFIG_NF_CONNTRACK_ZONES',
    loss: 'no query can be diverted to a fallback',
    probe: 'ct original zone set 1',
  },
  masquerade: {
    module: 'nft_masq or nft_chain_nat',
    loss: "diverted queries keep their source address, which fails for the node's own programs and under eBPF routing",
    probe: 'type nat hook postrouting priority 0; masquerade fully-random',
  },
  nat: {
    module: 'nft_nat',
    loss: "diverted queries always have the node's address, and a held Service address needs untracked queries",
    probe: 'type nat hook postrouting priority 0; snat ip to ip saddr',
  },
  fib: {
    module: 'nft_fib_inet',
    loss: "diverted queries get no reply behind a DNS proxy, or if the pods' addresses are exempt from connection tracking",
    probe: 'type filter hook prerouting priority 0; fib daddr type local',
  },
  tproxy: {
    module: 'nft_tproxy',
    loss: 'diverted TCP queries fail behind a DNS proxy',
    probe: 'type filter hook prerouting priority 0; meta l4proto tcp tproxy ip to :53',
  },
} as const;

export type Feature = keyof typeof FEATURES;

export function describeMissing(feature: Feature): string {
  return `the kernel lacks ${FEATURES[feature].module}, so ${FEATURES[feature].loss}`;
}

/** A script for `nft --check`, which has the kernel load and check the feature and then keeps nothing. */
export function probeScript(feature: Feature): string {
  const counter = feature === 'counters' ? 'counter probe {}\n' : '';
  return `table inet neardns_probe {\n${counter}chain probe { ${FEATURES[feature].probe}; }\n}\n`;
}
