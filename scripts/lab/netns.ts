// Network namespaces with no link to this machine's network, and a resolv.conf of their own.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { requireEnclosure } from './enclosure.js';
import { Host, type Lab, type Process, until } from './lab.js';

export class Namespace extends Host {
  readonly name: string;
  readonly resolvConf: string;

  constructor(lab: Lab, role: string) {
    requireEnclosure();
    const name = `neardns-${role}-${randomBytes(3).toString('hex')}`;
    const resolvConf = lab.file(`${name}.resolv.conf`, 'nameserver 127.0.0.1\n');
    // Each program in turn replaces itself with the next, so the process that we start is the one that we signal.
    // The enclosure covers the network's settings, which here are the namespace's own.
    const uncover = '[ -w /proc/sys/net/ipv4/ip_forward ] || /bin/umount /proc/sys/net';
    const script = `${uncover} && mount --bind "$0" /etc/resolv.conf && exec "$@"`;
    super(lab, ['nsenter', `--net=/run/netns/${name}`, 'unshare', '--mount', 'sh', '-c', script, resolvConf]);
    this.name = name;
    this.resolvConf = resolvConf;
    execFileSync('ip', ['netns', 'add', name]);
    lab.defer(() => execFileSync('ip', ['netns', 'delete', name]));
    this.ip('link set lo up');
  }

  ip(...commands: string[]): void {
    execFileSync('ip', ['-n', this.name, '-batch', '-'], { input: commands.join('\n') });
  }

  /** The file is rewritten in place, so that running programs see the change. */
  setResolvConf(text: string): void {
    writeFileSync(this.resolvConf, text);
  }

  nft(script: string): Promise<string> {
    return this.run(['nft', '-f', '-'], { input: script });
  }

  async dig(server: string, name: string, ...options: string[]): Promise<string[]> {
    const { stdout } = await this.attempt(['dig', '+short', '+tries=1', '+time=2', `@${server}`, name, ...options]);
    return stdout.split('\n').filter((line) => line !== '' && !line.startsWith(';'));
  }

  metric(server: string, name: string, labels?: Record<string, string>): Promise<number> {
    return this.call('client.ts', 'metric', server, name, labels);
  }
}

/** Joins a namespace to the node by a veth pair: the node is .1 and ::1 of the two networks, the other side `host`. */
function attach(node: Namespace, other: Namespace, link: string, v4: string, v6: string, host: number): void {
  node.ip(
    `link add ${link} type veth peer name eth0 netns ${other.name}`,
    `address add ${v4}.1/24 dev ${link}`,
    `address add ${v6}::1/64 dev ${link} nodad`,
    `link set ${link} up`,
  );
  other.ip(
    `address add ${v4}.${host}/24 dev eth0`,
    `address add ${v6}::${host}/64 dev eth0 nodad`,
    'link set eth0 up',
    `route add default via ${v4}.1`,
    `route add default via ${v6}::1`,
  );
}

export const ADDRESS = {
  nodeListener: '169.254.10.10',
  clusterListener: '169.254.10.11',
  nodeListener6: 'fd00:10::a',
  clusterListener6: 'fd00:10::b',
  pod: '10.244.0.2',
  neighbour: '10.244.2.2',
  resolver: '10.244.1.2',
  resolver6: 'fd00:244:1::2',
  clusterDns: '10.96.0.53',
  clusterDns6: 'fd00:96::53',
  kubeDns: '10.96.0.10',
  outside: '192.0.2.53',
  outside6: '2001:db8::53',
};

export const POD_RESOLV_CONF = `search demo.svc.cluster.local svc.cluster.local cluster.local\nnameserver ${ADDRESS.clusterListener}\noptions ndots:5\n`;

/** What kube-proxy does for two Services in front of cluster DNS. These rules also turn connection tracking on. */
const SERVICES = `table inet services {
  chain services {
    ip daddr { ${ADDRESS.clusterDns}, ${ADDRESS.kubeDns} } dnat ip to ${ADDRESS.resolver}
    ip6 daddr ${ADDRESS.clusterDns6} dnat ip6 to ${ADDRESS.resolver6}
  }
  chain prerouting { type nat hook prerouting priority -100; jump services; }
  chain output { type nat hook output priority -100; jump services; }
}`;

/** A node with two pods, a namespace for cluster DNS behind a Service address, and an outside network. */
export async function buildNode(lab: Lab) {
  const [node, pod, neighbour, cluster, outside] = ['node', 'pod', 'neighbour', 'cluster', 'outside'].map(
    (role) => new Namespace(lab, role),
  );
  const noDuplicateCheck = 'net.ipv6.conf.default.accept_dad=0';
  await Promise.all([pod, neighbour, cluster, outside].map((place) => place.run(['sysctl', '-qw', noDuplicateCheck])));
  await node.run(['sysctl', '-qw', 'net.ipv4.ip_forward=1', 'net.ipv6.conf.all.forwarding=1', noDuplicateCheck]);
  attach(node, pod, 'pod', '10.244.0', 'fd00:244', 2);
  attach(node, cluster, 'cluster', '10.244.1', 'fd00:244:1', 2);
  attach(node, neighbour, 'neighbour', '10.244.2', 'fd00:244:2', 2);
  attach(node, outside, 'outside', '192.0.2', '2001:db8', 53);
  node.ip(`route add 10.96.0.0/16 via ${ADDRESS.resolver}`, `route add fd00:96::/64 via ${ADDRESS.resolver6}`);
  await node.nft(SERVICES);
  node.setResolvConf(`nameserver ${ADDRESS.outside}\nnameserver ${ADDRESS.outside6}\n`);
  cluster.setResolvConf(`nameserver ${ADDRESS.outside}\n`);
  for (const place of [pod, neighbour]) place.setResolvConf(POD_RESOLV_CONF);
  return { node, pod, neighbour, cluster, outside };
}

export type NodeNetwork = Awaited<ReturnType<typeof buildNode>>;

/** nsd, serving one root zone. */
export async function startNsd(place: Namespace, zoneText: string, addresses: string[]): Promise<Process> {
  const { lab } = place;
  const directory = lab.directory();
  const config = `server:
${addresses.map((address) => `  ip-address: ${address}`).join('\n')}
  username: ""
  chroot: ""
  database: ""
  pidfile: ""
  zonelistfile: "${directory}/zones"
  xfrdfile: ""
  xfrdir: "${directory}"
  minimal-responses: yes
  rrl-ratelimit: 0
remote-control:
  control-enable: no
zone:
  name: "."
  zonefile: "${lab.file(`${directory}/root.zone`, zoneText)}"
`;
  const nsd = place.start(['nsd', '-d', '-c', lab.file(`${directory}/nsd.conf`, config)]);
  await until('nsd', async () => (await place.dig(addresses[0], '.', 'SOA')).length > 0);
  return nsd;
}
