// Each server, set up to do the same job as well as it can: one thread, a cache that holds the whole load, no query log.
import { ADDRESS } from '../lab/netns.mjs';
import { SERVER_CPU } from './report.mjs';

const UPSTREAM = ADDRESS.outside;

/** Metrics, rotation and top talkers are always on. The cache has its default size. */
export function agentArguments(lab) {
  const config = lab.file('localdnsconfig.json', {
    mode: 'Required',
    kubeDNSOverrides: {
      '.': { forwardDestination: 'VnetDNS' },
      'cluster.local': {},
      'tcp.example': { forwardDestination: 'VnetDNS', protocol: 'ForceTCP' },
    },
  });
  return ['agent', '--config', config, '--cluster-dns', UPSTREAM, '--upstream', UPSTREAM];
}

function agent(...extra) {
  return (node, address) =>
    node.launch(
      [
        ...agentArguments(node.lab),
        '--no-host-setup',
        '--node-listen',
        'none',
        '--cluster-listen',
        address,
        '--metrics-listen',
        `${address}:9253`,
        ...extra,
      ],
      SERVER_CPU,
    );
}

function coredns(node, address) {
  const block = (zone, transport) => `${zone}:53 {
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
  prometheus ${address}:9253
}\n`;
  const corefile = node.lab.file(
    'Corefile',
    block('.', 'prefer_udp') + block('cluster.local', 'force_tcp') + block('tcp.example', 'force_tcp'),
  );
  return node.start(['coredns', '-conf', corefile], SERVER_CPU);
}

function unbound(node, address) {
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

function dnsdist(node, address) {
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

function dnsmasq(node, address) {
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
export const WITHOUT_ADDON = 'neardns, no add-on';
export const WITH_RULES = 'neardns, host set-up';
/** A C program that answers without a cache or a lookup: what the load generator and the kernel can carry. */
export const LIMIT = 'limit';

export const SERVERS = {
  [US]: agent(),
  [WITHOUT_ADDON]: agent('--no-addon'),
  CoreDNS: coredns,
  Unbound: unbound,
  dnsdist,
  dnsmasq,
  [LIMIT]: (node, address) => node.start([node.lab.compile('upstream.c'), address, 53], SERVER_CPU),
};
