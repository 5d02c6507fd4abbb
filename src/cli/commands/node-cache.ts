import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { DNS_PORT } from '../../base/address.js';
import { UsageError } from '../../base/errors.js';
import { quote } from '../../base/text.js';
import { parseDuration } from '../../base/units.js';
import { loadNodeCacheConfig } from '../../config/node-cache.js';
import type { Settings } from '../../plan/settings.js';
import { HOST_FLAGS, longName, RECORDING_FLAGS, SERVER_FLAGS, type Values } from '../flags.js';
import { COREDNS_FLAGS, parseGoFlags, printedInformation } from '../go-flags.js';
import { agentSettings, clusterDnsFromVariables } from '../settings.js';
import { startServer } from '../start-server.js';
import * as read from '../values.js';

const DEFAULT_TEMPLATE = '/etc/coredns/Corefile.base';
const DEFAULT_COREFILE = '/etc/Corefile';
const MAX_SYNC_MS = 3_600_000;
const NO_TEARDOWN =
  '-skipteardown=false has no effect: the link and rules stay, so that pods keep resolving. "neardns teardown" removes them';

/** NodeLocal DNSCache multiplies this duration by 10^9, so its users write `60ns` for a minute. */
function readSyncInterval(value: string): number {
  const ms = parseDuration(value);
  if (!ms)
    throw new UsageError(`${quote(value)} is not a duration: write 60ns, which NodeLocal DNSCache reads as 60 s`);
  return Math.min(Math.max(ms < 1 ? Math.round(ms * 1e9) : ms, 1000), MAX_SYNC_MS);
}

const TABLE = {
  localip: {
    usage: '-localip IPS',
    read: (list: string) =>
      list
        .split(',')
        .filter((item) => item.trim() !== '')
        .map(read.address),
    help: 'the addresses to serve, separated by commas (required)',
  },
  setupinterface: { usage: '-setupinterface', help: 'make the link and its addresses (default: true)' },
  setupiptables: { usage: '-setupiptables', help: 'keep the firewall rules (default: true)' },
  interfacename: { usage: '-interfacename NAME', read: read.linkName, help: 'the link (default: nodelocaldns)' },
  syncinterval: {
    usage: '-syncinterval TIME',
    read: readSyncInterval,
    help: 'how often iptables is checked (default: 60ns, meaning 60 s)',
  },
  metricsListenAddress: {
    usage: '-metrics-listen-address ADDR',
    read: read.endpoint,
    help: 'a further /metrics (default: :9353)',
  },
  basecorefile: {
    usage: '-basecorefile FILE',
    read: read.path,
    help: `the Corefile's template (default: ${DEFAULT_TEMPLATE}; without it, -conf is read)`,
  },
  corefile: { usage: '-corefile FILE', read: read.path, help: 'the same as -conf' },
  kubednscm: { usage: '-kubednscm DIR', read: read.text, help: 'the kube-dns ConfigMap (default: /etc/kube-dns)' },
  upstreamsvc: { usage: '-upstreamsvc NAME', read: read.text, help: 'the Service of cluster DNS (default: kube-dns)' },
  healthPort: { usage: '-health-port PORT', read: read.whole(1, 65535), help: 'accepted; probes need no rule' },
  skipteardown: { usage: '-skipteardown', help: 'accepted; the link and rules always stay, for failing open' },
  reloadwithsignal: { usage: '-reloadwithsignal', help: 'accepted; changes are always applied' },
  setupebtables: { usage: '-setupebtables', help: 'accepted; no ebtables rule is made' },
  ...COREDNS_FLAGS,
  ...SERVER_FLAGS,
  ...HOST_FLAGS,
  ...RECORDING_FLAGS,
};

function notices(flags: Values<typeof TABLE>): string[] {
  const idle = (['healthPort', 'reloadwithsignal', 'setupebtables', 'quiet'] as const).filter(
    (key) => flags[key] !== undefined,
  );
  const all = idle.map((key) => `${longName(TABLE[key])} has no effect here`);
  return flags.skipteardown === false ? [...all, NO_TEARDOWN] : all;
}

function nodeCacheSettings(flags: Values<typeof TABLE>): Settings {
  const { localip: localAddresses, setupinterface = true, setupiptables = true } = flags;
  if (!localAddresses?.length)
    throw new UsageError('-localip is required: give the addresses to serve, such as -localip 169.254.20.10');
  const serviceVariable = `${(flags.upstreamsvc || 'kube-dns').toUpperCase().replaceAll('-', '_')}_SERVICE_HOST`;
  const settings = agentSettings(
    {
      ...flags,
      nodeListen: [],
      clusterListen: localAddresses.map((address) => ({ address, port: DNS_PORT })),
      clusterDns: clusterDnsFromVariables([serviceVariable]),
      metricsListen: flags.metricsListenAddress ?? { address: '', port: 9353 },
      noHostSetup: !setupinterface && !setupiptables,
      interface: flags.interfacename,
    },
    Object.values(TABLE).map(longName),
  );
  const base = flags.basecorefile ?? DEFAULT_TEMPLATE;
  const template = flags.basecorefile || existsSync(base) ? base : (flags.conf ?? flags.corefile ?? base);
  const files = { template, kubeDnsDirectory: flags.kubednscm || '/etc/kube-dns', localAddresses };
  // NodeLocal DNSCache writes the filled template to -conf, and reads it there.
  const importDirectory = dirname(flags.conf ?? flags.corefile ?? DEFAULT_COREFILE);
  const options = { clusterDomain: settings.clusterDomain, importDirectory, defaultPort: flags.dnsPort ?? flags.p };
  return {
    ...settings,
    origin: { file: template, load: (sources) => loadNodeCacheConfig(files, { ...options, sources }) },
    host: settings.host && { ...settings.host, manageLink: setupinterface, manageRules: setupiptables },
    iptables: setupiptables ? { periodMs: flags.syncinterval ?? 60_000 } : undefined,
    clusterDnsHint: `the variable ${serviceVariable}, which -upstreamsvc names, is not set: create that Service in this namespace, then restart the pod`,
    guessClusterDomain: flags.clusterDomain === undefined,
    pidFile: flags.pidfile,
    notices: [...settings.notices, ...notices(flags)],
  };
}

/** The agent takes NodeLocal DNSCache's flags, so that its DaemonSet needs only another image. */
export async function nodeCache(args: readonly string[]): Promise<number> {
  const flags = parseGoFlags(TABLE, args);
  if (printedInformation(flags, TABLE, "The neardns agent, under NodeLocal DNSCache's flags.")) return 0;
  return startServer(nodeCacheSettings(flags));
}
