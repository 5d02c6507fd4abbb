import { UsageError } from '../base/errors.js';
import { POD_MODES } from '../config/model.js';
import * as read from './values.js';

/** A flag with a reader takes a value; one without is a switch. */
export interface Flag<T = unknown> {
  readonly usage: string;
  readonly help: string;
  readonly read?: read.Reader<T>;
}

export type FlagTable = Readonly<Record<string, Flag>>;

/** What was given, on the command line or in the environment. Defaults are applied where the values are used. */
export type Values<Table extends FlagTable> = {
  readonly [Key in keyof Table]?: Table[Key] extends { read: read.Reader<infer T> } ? T : boolean;
};

const value = <T>(usage: string, reader: read.Reader<T>, help: string) => ({ usage, help, read: reader });
const toggle = (usage: string, help: string) => ({ usage, help });

const json = toggle('--json', 'print JSON');
const stateDir = value(
  '--state-dir <DIR>',
  read.path,
  "admin socket and saved state (default: /var/lib/neardns for root, else the user's state directory)",
);
const clusterDomain = value('--cluster-domain <NAME>', read.domain, 'the cluster domain (default: cluster.local)');
const kubeconfig = value('--kubeconfig <FILE>', read.path, 'reach the API server with this kubeconfig');
const link = value('--interface <NAME>', read.linkName, 'the link that holds our addresses (default: nodelocaldns)');
const pod = value('--pod <FILE>', read.path, 'a Pod, as YAML or JSON');
const nodeResolvConf = value(
  '--node-resolv-conf <FILE>',
  (text) => text,
  "the file that kubelet's --resolv-conf names",
);

export const SERVER_FLAGS = {
  upstream: value(
    '--upstream <ADDRS>',
    read.upstreams,
    'where outside names go (default: the nameservers in --resolv-conf)',
  ),
  resolvConf: value('--resolv-conf <FILE>', read.path, 'followed as it changes (default: /etc/resolv.conf)'),
  upstreamTimeout: value(
    '--upstream-timeout <TIME>',
    read.duration(50, 30_000),
    'when to give up on all upstreams (default: 3s)',
  ),
  clusterDomain,
  records: value('--records <FILE>', read.path, 'take cluster records from a YAML or JSON file of Kubernetes objects'),
  kubeconfig,
  stateDir,
  cacheSize: value(
    '--cache-size <SIZE>',
    read.cacheSize,
    'one budget for all zones, such as 32Mi (default: from the memory limit)',
  ),
  lameduck: value(
    '--lameduck <TIME>',
    read.duration(0, 300_000),
    "keep answering this long after SIGTERM (default: a Corefile's own; else 5s for the resolver)",
  ),
  noAddon: toggle('--no-addon', 'serve UDP with node:dgram even if the add-on is built'),
};

export const HOST_FLAGS = {
  noNotrack: toggle('--no-notrack', 'keep connection tracking on, for CNIs whose policies need it'),
  clientRateLimit: value(
    '--client-rate-limit <N>',
    read.whole(0, 10_000_000),
    'queries a second from one address; the kernel drops the rest; 0 for no limit (default: 25000)',
  ),
};

export const AGENT_FLAGS = {
  config: value('--config <FILE>', read.path, 'a localdnsconfig.json or a Corefile (default: built in)'),
  nodeListen: value(
    '--node-listen <ADDRS>',
    read.endpoints,
    'serves vnetDNSOverrides, or "none" (default: 169.254.10.10)',
  ),
  clusterListen: value(
    '--cluster-listen <ADDRS>',
    read.endpoints,
    'serves kubeDNSOverrides, or "none" (default: 169.254.10.11)',
  ),
  clusterDns: value(
    '--cluster-dns <ADDRS>',
    read.servers,
    "where ClusterCoreDNS goes (default: from the pod's Service variables)",
  ),
  watchCluster: toggle(
    '--watch-cluster',
    "answer cluster names in this process, watching the API server with the pod's service account",
  ),
  metricsListen: value('--metrics-listen <ADDR>', read.endpoint, '/metrics, /health and /ready (default: :9253)'),
  ...SERVER_FLAGS,
  noHostSetup: toggle('--no-host-setup', 'touch no interface and no rules'),
  interface: link,
  ...HOST_FLAGS,
};

export const FLAGS = {
  agent: {
    ...AGENT_FLAGS,
    dryRun: toggle('--dry-run', 'print the ip commands and nftables rules, and change nothing'),
  },
  resolver: {
    config: value('--config <FILE>', read.path, 'a Corefile (default: built in)'),
    listen: value('--listen <ADDRS>', read.endpoints, 'where to serve DNS (default: :53)'),
    pods: value(
      '--pods <MODE>',
      read.choice(POD_MODES),
      'pod records: disabled, insecure or verified (default: insecure)',
    ),
    ttl: value('--ttl <SECONDS>', read.whole(0, 3600), 'TTL of cluster records (default: 30)'),
    metricsListen: value('--metrics-listen <ADDR>', read.endpoint, '/metrics, /health and /ready (default: :9153)'),
    ...SERVER_FLAGS,
  },
  validate: { clusterDomain, json },
  teardown: { interface: link, json },
  probe: { stateDir, live: toggle('--live', 'ask only whether the agent responds, for liveness probes') },
  status: { stateDir, json },
  top: { stateDir, limit: value('--limit <N>', read.whole(1, 200), 'rows in each list (default: 10)'), json },
  tail: {
    stateDir,
    client: value('--client <IP>', read.address, 'only this client'),
    name: value('--name <NAME>', read.name, 'only this name and those below it'),
    rcode: value('--rcode <RCODE>', read.rcode, 'only this result, such as SERVFAIL'),
    json,
  },
  flush: { stateDir, zone: toggle('--zone', 'drop the names below NAME too'), json },
  explain: {
    namespace: value('--namespace <NS>', read.label, 'ask as an ordinary pod in this namespace (default: default)'),
    pod,
    resolvConf: value('--resolv-conf <FILE>', read.path, 'ask as a client with this resolv.conf'),
    nodeResolvConf,
    resolver: value(
      '--resolver <KIND>',
      read.choice(['glibc', 'musl', 'go'] as const),
      'whose rules to follow: glibc, musl or go (default: glibc)',
    ),
    type: value('--type <TYPE>', read.recordType, 'ask for this type (default: A and AAAA)'),
    server: value(
      '--server <ADDR>',
      read.server,
      "ask this server (default: the running agent, or the client's nameserver)",
    ),
    clusterDomain,
    kubeconfig,
    stateDir,
    json,
  },
  doctor: {
    ...AGENT_FLAGS,
    only: value('--only <PART>', read.choice(['node', 'cluster'] as const), 'check only the node, or only the cluster'),
    json,
  },
  'resolv-conf': {
    pod,
    nodeResolvConf,
    clusterDns: value('--cluster-dns <ADDRS>', read.servers, "kubelet's clusterDNS"),
    clusterDomain,
    json,
  },
} satisfies Record<string, FlagTable>;

export type CommandName = keyof typeof FLAGS;
export type FlagsOf<Name extends CommandName> = Values<(typeof FLAGS)[Name]>;

export const longName = ({ usage }: Flag): string => usage.split(' ')[0];

export function variableOf(flagName: string): string {
  return `NEARDNS_${flagName.replace(/^-+/, '').replace(/[-.]/g, '_').toUpperCase()}`;
}

/** Runs a reader, and puts the name of the flag or variable before its complaint. */
export function readValue<T>(reader: read.Reader<T>, text: string, origin: string): T {
  try {
    return reader(text);
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${origin}: ${error.message}`) : error;
  }
}

/** `NEARDNS_NO_HOST_SETUP=true` may also be written `NEARDNS_HOST_SETUP=false`. An empty variable counts as unset. */
export function fromEnvironment<Table extends FlagTable>(table: Table, environment = process.env): Values<Table> {
  const entries = Object.entries(table).flatMap(([key, flag]) => {
    const variable = variableOf(longName(flag));
    const opposite = variable.replace('NEARDNS_NO_', 'NEARDNS_');
    const [text, oppositeText] = [environment[variable], environment[opposite]];
    if (text) return [[key, readValue(flag.read ?? read.flag, text, variable)]];
    return oppositeText ? [[key, !readValue(read.flag, oppositeText, opposite)]] : [];
  });
  return Object.fromEntries(entries);
}

/** Variables that look like ours but set nothing. Kubernetes makes the `_PORT` and `_SERVICE_` ones for each Service. */
export function unknownVariables(otherFlagNames: readonly string[] = []): string[] {
  const names = [
    ...Object.values<FlagTable>(FLAGS).flatMap((table) => Object.values(table).map(longName)),
    ...otherFlagNames,
  ];
  const known = names.map(variableOf).flatMap((variable) => [variable, variable.replace('NEARDNS_NO_', 'NEARDNS_')]);
  return Object.keys(process.env).filter(
    (variable) => variable.startsWith('NEARDNS_') && !known.includes(variable) && !/_PORT|_SERVICE_/.test(variable),
  );
}
