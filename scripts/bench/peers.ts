// Each server, set up to do the same job as well as it can: one thread, a cache that holds the whole load, no query log.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { Cgroup } from '../lab/cgroups.js';
import { writeCniResult } from '../lab/cni-cache.js';
import { type Host, type Lab, type Process, until } from '../lab/lab.js';
import { startUpstream } from '../lab/load.js';
import { ADDRESS, buildNode, type NodeNetwork } from '../lab/netns.js';
import { BIN, cachedBeside } from '../setup.mjs';
import { pathOfTool } from '../tools.js';
import { LOAD_CPU, type Options, SERVER_CPU } from './report.js';
import { SHIPPED } from './shipped.js';

const UPSTREAM = ADDRESS.outside;
export const LISTENER = ADDRESS.clusterListener;
export const METRICS = '127.0.0.1:9253';

/** Every peer gets the NOTRACK rules that a node cache would have. */
const NOTRACK = `table ip bench
flush table ip bench
table ip bench {
  chain prerouting { type filter hook prerouting priority raw; ip daddr ${LISTENER} notrack; }
  chain output { type filter hook output priority raw; ip saddr ${LISTENER} notrack; }
}`;

/** The mix sends from thousands of ports and reads from one. Closed ports would cost the server's core an ICMP error each. */
const GATHER_PORTS =
  'table ip bench { chain prerouting { type filter hook prerouting priority raw; udp dport 2001-29999 udp dport set 2000; }; }';

/** An earlier commit may have no code cache. */
export const asInImage = (bin: string): string => (existsSync(cachedBeside(bin)) ? cachedBeside(bin) : bin);

export type Start = (node: Host, group: Cgroup) => Promise<Process>;

/**
 * The agent as installed: Node 24, the memory limit, host set-up, failing open, pod names and metrics. The limit for each
 * client is checked for every packet, but is set too high to be reached.
 */
export const agent = (bin: string, ...extra: string[]): Start => agentWith({}, bin, ...extra);

/** @param keys More keys for its configuration. */
export function agentWith(keys: object, bin: string, ...extra: string[]): Start {
  return (node, group) => {
    const { lab } = node;
    const config = lab.file(`${lab.directory()}/localdnsconfig.json`, {
      ...keys,
      mode: 'Required',
      kubeDNSOverrides: {
        '.': { forwardDestination: 'VnetDNS' },
        'cluster.local': {},
        'tcp.example': { forwardDestination: 'VnetDNS', protocol: 'ForceTCP' },
      },
    });
    group.limitMemory(SHIPPED.limitMib * 2 ** 20);
    const flags = ['--config', config, '--cluster-dns', UPSTREAM, '--upstream', UPSTREAM];
    const cniCache = lab.directory();
    writeCniResult(cniCache, 'demo/load', [ADDRESS.pod]);
    return node.serve(['agent', ...flags, '--client-rate-limit', 5_000_000, ...extra], {
      ...SERVER_CPU,
      bin: asInImage(bin),
      // A baseline that lacks the flag only warns of its variable.
      env: { NEARDNS_CNI_CACHE: cniCache },
      node: pathOfTool('node24'),
    });
  };
}

export function peer(start: (node: Host, address: string) => Process): Start {
  return async (node) => {
    await node.run(['ip', 'address', 'replace', `${LISTENER}/32`, 'dev', 'lo']);
    await node.run(['nft', '-f', '-'], { input: NOTRACK });
    return start(node, LISTENER);
  };
}

function coredns(binary: string, node: Host, address: string): Process {
  const block = (zone: string, transport: string) => `${zone}:53 {
  errors
  bind ${address}
  cache 3600 {
    success 400000
    denial 400000
  }
  forward . ${UPSTREAM} {
    ${transport}
    max_concurrent 1000
  }
  prometheus ${METRICS}
}\n`;
  const corefile = node.lab.file(
    'Corefile',
    block('.', 'prefer_udp') + block('cluster.local', 'force_tcp') + block('tcp.example', 'force_tcp'),
  );
  return node.start([binary, '-conf', corefile], SERVER_CPU);
}

function unbound(node: Host, address: string): Process {
  const config = `server:
  interface: ${address}
  access-control: 0.0.0.0/0 allow
  username: ""
  chroot: ""
  pidfile: ""
  use-syslog: no
  num-threads: 1
  module-config: "iterator"
  msg-cache-size: 128m
  rrset-cache-size: 256m
  so-rcvbuf: 2m
  so-sndbuf: 2m
  outgoing-range: 4096
  num-queries-per-thread: 1024
forward-zone:
  name: "."
  forward-addr: ${UPSTREAM}
`;
  return node.start(['unbound', '-d', '-c', node.lab.file('unbound.conf', config)], SERVER_CPU);
}

function dnsdist(node: Host, address: string): Process {
  const config = `setSecurityPollSuffix("")
setLocal("${address}:53", {maxInFlight=1000})
setACL("0.0.0.0/0")
setUDPMultipleMessagesVectorSize(64)
setMaxTCPClientThreads(1)
newServer({address="${UPSTREAM}:53"}):setUp()
getPool(""):setCache(newPacketCache(1000000))
`;
  return node.start(
    ['dnsdist', '--supervised', '--disable-syslog', '-C', node.lab.file('dnsdist.conf', config)],
    SERVER_CPU,
  );
}

function dnsmasq(node: Host, address: string): Process {
  const flags = [
    '--keep-in-foreground',
    '--conf-file=/dev/null',
    '--pid-file=',
    '--no-resolv',
    '--no-hosts',
    '--bind-interfaces',
    '--user=root',
    '--log-facility=-',
  ];
  return node.start(
    [
      'dnsmasq',
      ...flags,
      `--listen-address=${address}`,
      `--server=${UPSTREAM}`,
      '--cache-size=200000',
      '--dns-forward-max=1000',
    ],
    SERVER_CPU,
  );
}

export const US = 'neardns';
/** The agent of the commit that `--baseline` names. */
export const BASELINE = 'neardns, baseline';
export const WITHOUT_ADDON = 'neardns, no add-on';
/** A C program that answers without a cache or a lookup: what the load generator and the kernel can carry. */
export const LIMIT = 'limit';

export const COREDNS = 'CoreDNS';

/** The tables name CoreDNS with its version, because a flag chooses the binary. */
export function coreDnsName({ coredns }: Options): string {
  return execFileSync(coredns, ['-version'], { encoding: 'utf8' }).split('\n')[0].replace('-', ' ');
}

export const serversFor = (options: Options): Record<string, Start> => ({
  [US]: agent(BIN),
  [WITHOUT_ADDON]: agent(BIN, '--no-addon'),
  ...(options.baseline && { [BASELINE]: agent(options.baseline) }),
  [COREDNS]: peer((node, address) => coredns(options.coredns, node, address)),
  Unbound: peer(unbound),
  dnsdist: peer(dnsdist),
  dnsmasq: peer(dnsmasq),
  [LIMIT]: peer((node, address) => node.start([node.lab.compile('upstream.c'), address, 53], SERVER_CPU)),
});

export interface Running extends NodeNetwork {
  /** Only an agent has a state directory. */
  process: Process & { stateDir?: string };
  cpuGroup: Cgroup;
}

export type Servers = Record<string, Running>;

/** Each round starts with another server, so that none always follows the same one. */
export function* inTurns(names: string[], rounds: number): Generator<{ name: string; round: number }> {
  for (let round = 0; round < rounds; round++)
    for (const index of names.keys()) yield { name: names[(round + index) % names.length], round };
}

/** Starts each server on a node of its own, so that no packet passes through another's rules. */
export async function startEach(
  lab: Lab,
  starts: Record<string, Start>,
  prepare?: (network: NodeNetwork) => Promise<void>,
): Promise<Servers> {
  const servers: Servers = {};
  for (const [name, start] of Object.entries(starts)) {
    const network = await buildNode(lab);
    await network.pod.nft(GATHER_PORTS);
    await startUpstream(network.outside, UPSTREAM, LOAD_CPU);
    await prepare?.(network);
    const cpuGroup = new Cgroup(lab);
    const process = await start(cpuGroup.around(network.node), cpuGroup);
    servers[name] = { ...network, process, cpuGroup };
    await until(name, async () => (await network.pod.dig(LISTENER, 'up.example')).length > 0);
  }
  return servers;
}

export const nameInTables = (server: string, options: Options): string =>
  server === COREDNS ? coreDnsName(options) : server;

export function startServers(lab: Lab, options: Options): Promise<Servers> {
  const chosen = Object.entries(serversFor(options)).filter(([name]) => options.only?.includes(name) ?? true);
  return startEach(lab, Object.fromEntries(chosen.map(([name, start]) => [nameInTables(name, options), start])));
}
