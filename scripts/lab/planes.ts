// Two nodes in network namespaces, with an imitation of one of six Kubernetes data planes. No eBPF and no CNI is
// involved: nftables and routes stand in for them, to reproduce the few things about them that matter to our rules.
import { type Family, familyOf } from '../../src/base/address.js';
import type { Lab } from './lab.js';
import { ADDRESS, Namespace } from './netns.js';

interface Plane {
  /** Netfilter translates Service addresses, as under kube-proxy. */
  netfilter: boolean;
  /** The sender's socket translates them, and so never sees an address that a netfilter rule writes later. */
  socket: boolean;
  /** A packet for a pod skips the node's netfilter, unless the node itself sent or forwarded it. */
  direct: boolean;
  /** The client pods' queries go to a transparent proxy on the node, as under a Cilium policy with DNS rules. */
  proxied?: boolean;
  /** One pod is routed by its address over a link of its own, as a pod with a security group is on EKS. */
  branched?: boolean;
}

export const PLANES = {
  netfilter: { netfilter: true, socket: false, direct: false },
  socket: { netfilter: false, socket: true, direct: false },
  'socket-direct': { netfilter: false, socket: true, direct: true },
  'both-direct': { netfilter: true, socket: true, direct: true },
  'dns-proxy': { netfilter: true, socket: false, direct: false, proxied: true },
  'source-routed': { netfilter: true, socket: false, direct: false, branched: true },
} satisfies Record<string, Plane>;
export type PlaneName = keyof typeof PLANES;

export const FAMILIES = [4, 6] as const;
export type DualStack = Record<Family, string>;

/** A namespace with an address in each family. */
export type Machine = Namespace & { address: DualStack };

const ipOf = (address: string) => (familyOf(address) === 4 ? 'ip' : 'ip6');
const both = (address: DualStack) => [address[4], address[6]];
const podAddress = (node: number, host: number): DualStack => ({
  4: `10.244.${node}.${host}`,
  6: `fd00:244:${node}::${host}`,
});
const podRange = (node: number): DualStack => ({ 4: `10.244.${node}.0/24`, 6: `fd00:244:${node}::/64` });
const ROUTER = { 4: '169.254.1.1', 6: 'fe80::1' };

async function machine(lab: Lab, role: string, address: DualStack, ...sysctls: string[]): Promise<Machine> {
  const namespace = new Namespace(lab, role);
  await namespace.run(['sysctl', '-qw', 'net.ipv6.conf.default.accept_dad=0', ...sysctls]);
  return Object.assign(namespace, { address });
}

/** Joins `far` by a veth pair, and routes all of its packets to `near`. Each end knows the other's MAC address. */
function wire(near: Machine, link: string, far: Machine): void {
  const [nearMac, farMac] = ['02:00:00:00:00:01', '02:00:00:00:00:02'];
  near.ip(
    `link add ${link} address ${nearMac} type veth peer name eth0 address ${farMac} netns ${far.name}`,
    `link set ${link} up`,
    ...both(far.address).flatMap((to) => [
      `route add ${to} dev ${link}`,
      `neighbour add ${to} lladdr ${farMac} dev ${link}`,
    ]),
  );
  far.ip(
    'link set eth0 up',
    ...FAMILIES.flatMap((family) => [
      `address add ${far.address[family]} dev eth0`,
      `neighbour add ${ROUTER[family]} lladdr ${nearMac} dev eth0`,
      `route add default via ${ROUTER[family]} dev eth0 onlink`,
    ]),
  );
}

/** Hands packets for pods from link to link, before netfilter sees them. */
function routeDirectly(node: Machine, pods: Record<string, Machine>, others: { range: DualStack; via: DualStack }) {
  const forward = (to: string, via: string, link: string) =>
    `${ipOf(to)} daddr ${to} fwd ${ipOf(to)} to ${via} device "${link}"`;
  const rules = [
    ...FAMILIES.map((family) => forward(others.range[family], others.via[family], 'eth0')),
    ...Object.entries(pods).flatMap(([link, { address }]) => both(address).map((to) => forward(to, to, link))),
  ];
  const chains = ['eth0', ...Object.keys(pods)].map(
    (link) => `chain ${link} { type filter hook ingress device "${link}" priority 0; ${rules.join('; ')}; }`,
  );
  return node.nft(`table netdev direct {\n${chains.join('\n')}\n}`);
}

/** The marks and their rules follow Cilium's. Its eBPF program marks a packet before netfilter sees it. */
async function proxyDns(node: Machine, links: string[]): Promise<void> {
  const [port, toProxy, fromProxy] = [5353, '0x200', '0xb00'];
  await node.start([node.lab.compile('proxy.c'), port, fromProxy]).waitFor(/listening.*listening/s);
  for (const family of FAMILIES) {
    await node.run(['ip', `-${family}`, 'rule', 'add', 'fwmark', toProxy, 'lookup', 2004]);
    await node.run(['ip', `-${family}`, 'route', 'add', 'local', 'default', 'dev', 'lo', 'table', 2004]);
  }
  const isQuery = 'meta l4proto { tcp, udp } th dport 53';
  await node.nft(`table inet dns_proxy {
    chain marking { type filter hook prerouting priority -450; iifname { ${links} } ${isQuery} meta mark set ${toProxy}; }
    chain raw_in { type filter hook prerouting priority -300; meta mark ${toProxy} notrack; }
    chain mangle_in { type filter hook prerouting priority -150; meta mark ${toProxy} ${isQuery} tproxy to :${port}; }
    chain raw_out { type filter hook output priority -300; meta mark ${fromProxy} notrack; }
  }`);
}

/** The pod's packets leave over a link with no address, whose far end drops every other source. Replies return over it. */
async function routeBySource(node: Machine, far: Machine, pod: Machine, otherLinks: string[]): Promise<void> {
  const [nearMac, farMac] = ['02:00:00:00:00:03', '02:00:00:00:00:04'];
  node.ip(`link add branch address ${nearMac} type veth peer name branch address ${farMac} netns ${far.name}`);
  for (const end of [node, far]) end.ip('link set branch up');
  for (const family of FAMILIES) {
    const address = pod.address[family];
    node.ip(
      `neighbour add ${ROUTER[family]} lladdr ${farMac} dev branch`,
      `route add default via ${ROUTER[family]} dev branch onlink table 101`,
      `route add ${address} via ${far.address[family]} dev eth0 onlink table 102`,
    );
    far.ip(`route add ${address} dev branch`, `neighbour add ${address} lladdr ${nearMac} dev branch`);
    const addRule = (rule: string) => node.run(['ip', `-${family}`, 'rule', 'add', ...rule.split(' ')]);
    await addRule(`from ${address} iif pod lookup 101`);
    for (const link of otherLinks) await addRule(`to ${address} iif ${link} lookup 102`);
  }
  const drops = both(pod.address).map((address) => `iifname branch ${ipOf(address)} saddr != ${address} drop`);
  await far.nft(`table inet branch { chain c { type filter hook prerouting priority 0; ${drops.join('; ')}; }; }`);
}

function serviceTable(services: ReadonlyMap<string, readonly string[]>, translator: 'netfilter' | 'socket'): string {
  const rules = [...services].map(([address, pods]) => {
    const match = `${ipOf(address)} daddr ${address} meta l4proto { tcp, udp } th dport 53`;
    const choices = pods.map((pod, index) => `${index} : ${pod}`).join(', ');
    return {
      match,
      translate: `${match} dnat ${ipOf(address)} to numgen random mod ${pods.length} map { ${choices} }`,
    };
  });
  // The mark is set before any other rule runs, so it stands for the address that the program gave.
  const chains =
    translator === 'netfilter'
      ? [
          ['nat hook prerouting priority -100', rules.map(({ translate }) => translate)],
          ['nat hook output priority -100', rules.map(({ translate }) => translate)],
        ]
      : [
          ['filter hook output priority -450', rules.map(({ match }) => `${match} meta mark set 0x53`)],
          ['nat hook output priority -100', rules.map(({ translate }) => `meta mark 0x53 ${translate}`)],
        ];
  const body = chains.map(
    ([hook, lines], index) => `chain c${index} {\ntype ${hook};\n${[lines].flat().join('\n')}\n}`,
  );
  return `table inet services\ndelete table inet services\ntable inet services {\n${body.join('\n')}\n}`;
}

/**
 * `node` has two client pods and a place for a DNS pod, and `node2` has places for two more. `outside` is the default
 * gateway and forwards nothing, so a Service address that nobody translates ends there.
 */
export async function buildPlane(lab: Lab, name: PlaneName) {
  const plane: Plane = PLANES[name];
  const forwarding = ['net.ipv4.ip_forward=1', 'net.ipv6.conf.all.forwarding=1'];
  const [node, node2, outside, pod, neighbour, dns1, dns2, dns3] = await Promise.all([
    machine(lab, 'node', { 4: '192.168.0.1', 6: 'fd00:192::1' }, ...forwarding),
    machine(lab, 'node2', { 4: '192.168.0.2', 6: 'fd00:192::2' }, ...forwarding),
    machine(lab, 'outside', { 4: ADDRESS.outside, 6: ADDRESS.outside6 }, 'net.ipv4.ip_forward=0'),
    machine(lab, 'pod', podAddress(1, 2)),
    machine(lab, 'neighbour', podAddress(1, 4)),
    machine(lab, 'dns1', podAddress(1, 3)),
    machine(lab, 'dns2', podAddress(2, 2)),
    machine(lab, 'dns3', podAddress(2, 3)),
  ]);
  const [here, there] = [
    { pod, neighbour, dns1 },
    { dns2, dns3 },
  ];
  wire(node, 'eth0', node2);
  wire(node, 'eth1', outside);
  for (const [link, each] of Object.entries(here)) wire(node, link, each);
  for (const [link, each] of Object.entries(there)) wire(node2, link, each);
  node.ip(
    ...FAMILIES.flatMap((family) => [
      `address add ${node.address[family]} dev eth0`,
      `route add ${podRange(2)[family]} via ${node2.address[family]} dev eth0 onlink`,
      `route add default via ${outside.address[family]} dev eth1 onlink`,
    ]),
    // The kernel masquerades an IPv6 packet only on a link that has an address.
    ...['eth1', ...Object.keys(here)].flatMap((link) =>
      both(node.address).map((own) => `address add ${own} dev ${link}`),
    ),
  );
  if (plane.direct) {
    await routeDirectly(node, here, { range: podRange(2), via: node2.address });
    await routeDirectly(node2, there, { range: podRange(1), via: ROUTER });
  }
  if (plane.proxied) await proxyDns(node, ['pod', 'neighbour']);
  if (plane.branched) await routeBySource(node, node2, pod, ['dns1', 'eth1']);
  for (const each of [node, dns1, dns2, dns3])
    each.setResolvConf(
      both(outside.address)
        .map((address) => `nameserver ${address}\n`)
        .join(''),
    );

  let services: ReadonlyMap<string, readonly string[]> = new Map();
  /** Replaces all Services. Each is an address, with its pods' addresses. */
  async function setServices(next: ReadonlyMap<string, readonly string[]>): Promise<void> {
    const changed = [...services].filter(([address, pods]) => pods.some((old) => !next.get(address)?.includes(old)));
    services = next;
    const translators = plane.socket ? [pod, neighbour] : [];
    await Promise.all([
      node.nft(serviceTable(next, plane.netfilter ? 'netfilter' : 'socket')),
      ...translators.map((each) => each.nft(serviceTable(next, 'socket'))),
    ]);
    // Real data planes also forget the UDP flows of a pod that has gone.
    for (const [address] of changed) await node.attempt(['conntrack', '-D', '-p', 'udp', '--orig-dst', address]);
  }
  return { node, node2, outside, pod, neighbour, dnsPods: [dns1, dns2, dns3], setServices };
}
