import { UsageError } from '../base/errors.js';
import { LOG_FORMATS } from '../base/log.js';
import { POD_MODES } from '../config/model.js';
import * as read from './values.js';

/** A flag with a reader takes a value; one without is a switch. */
export interface Flag<T = unknown> {
  readonly usage: string;
  readonly short?: string;
  readonly help: string;
  readonly read?: read.Reader<T>;
  /** kubectl's spelling of the same setting, which has no variable. */
  readonly alias?: Flag<T>;
}

export type FlagTable = Readonly<Record<string, Flag>>;

/** A flag that was not given stays undefined, because defaults are applied where the values are used. */
export type Values<Table extends FlagTable> = {
  readonly [Key in keyof Table]?: Table[Key] extends { read: read.Reader<infer T> } ? T : boolean;
};

const value = <T>(usage: string, reader: read.Reader<T>, help: string) => ({ usage, help, read: reader });
const toggle = (usage: string, help: string) => ({ usage, help });

export const json = {
  ...toggle('--json', 'the same as -o json'),
  alias: { ...value('--output <FORMAT>', read.isJsonFormat, 'text or json (default: text)'), short: '-o' },
};
const namespace = (help: string) => ({ ...value('--namespace <NS>', read.label, help), short: '-n' });
export const stateDir = value(
  '--state-dir <DIR>',
  read.path,
  "admin socket and saved state (default: /var/lib/neardns for root, else the user's state directory)",
);
const clusterDomain = value('--cluster-domain <NAME>', read.domain, 'the cluster domain (default: cluster.local)');
const kubeconfig = value('--kubeconfig <FILE>', read.path, 'reach the API server with this kubeconfig');
const clusterCorefile = value(
  '--cluster-corefile <FILE>',
  read.path,
  'keep the answers that this Corefile of the cluster defines, or "none" (default: none)',
);
export const FOLLOW_FLAGS = {
  clusterCorefile,
  clusterCorefilePrivate: value(
    '--cluster-corefile-private <PATHS>',
    read.paths,
    "where CoreDNS's pod has other files than ours, such as /etc/resolv.conf; / for anywhere (default: nowhere)",
  ),
  clusterCorefileAccept: value(
    '--cluster-corefile-accept <NAMES>',
    read.directives,
    'directives, such as view, whose change of meaning you accept (default: none)',
  ),
};
const link = value('--interface <NAME>', read.linkName, 'the link that holds our addresses (default: nodelocaldns)');
const nodeResolvConf = value(
  '--node-resolv-conf <FILE>',
  // Kubelet takes an empty name for no file.
  (text) => text && read.input(text),
  "the file that kubelet's --resolv-conf names",
);

const context = value('--context <NAME>', read.contextName, "use this context (default: the kubeconfig's current one)");

const replaces = value('--replaces <FILE>', read.path, 'with --dry-run, try the edit from this file to --config');

const untilEof = toggle('--until-eof', 'end when standard input does');

const ACCESS_FLAGS = {
  context,
  agentNamespace: value(
    '--agent-namespace <NS>',
    read.label,
    'look for agents only here (default: in every namespace)',
  ),
  requestTimeout: value(
    '--request-timeout <TIME>',
    read.duration(100, 600_000),
    'how long one node may take to answer (default: 15s)',
  ),
};

export const FLEET_FLAGS = {
  allNodes: { ...toggle('--all-nodes', 'ask the agent of every node, through the API server'), short: '-A' },
  node: value('--node <NAMES>', read.nodeNames, 'ask the agents of these nodes, through the API server'),
  kubeconfig: value('--kubeconfig <FILE>', read.path, 'use this kubeconfig (default: $KUBECONFIG, or ~/.kube/config)'),
  ...ACCESS_FLAGS,
};

/** In a command that chooses no pods, `-n` names the namespace of the agents. */
const NODE_FLAGS = {
  ...FLEET_FLAGS,
  agentNamespace: { ...ACCESS_FLAGS.agentNamespace, alias: namespace('the same as --agent-namespace') },
};

export const SERVER_FLAGS = {
  upstream: value(
    '--upstream <ADDRS>',
    read.upstreams,
    'where outside names go (default: the nameservers in --resolv-conf)',
  ),
  resolvConf: value('--resolv-conf <FILE>', read.path, 'read again when it changes (default: /etc/resolv.conf)'),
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
  logFormat: value('--log-format <FORMAT>', read.choice(LOG_FORMATS), 'text or json (default: text)'),
  noTrial: toggle('--no-trial', "serve an edit without first asking the zones' new servers"),
  noAddon: toggle('--no-addon', 'serve UDP with node:dgram even if the add-on is built'),
};

export const HOST_FLAGS = {
  noNotrack: toggle('--no-notrack', 'keep connection tracking on, even where no firewall needs it'),
  clientRateLimit: value(
    '--client-rate-limit <N>',
    read.whole(0, 10_000_000),
    'queries a second from one address; the kernel drops the rest; 0 for no limit (default: 25000)',
  ),
};

export const RECORDING_FLAGS = {
  cniCache: value(
    '--cni-cache <DIR>',
    read.path,
    'name pods from the results of CNI, usually in /var/lib/cni/results, or "none" (default: none)',
  ),
  auditLog: toggle('--audit-log', 'log which outside names each pod looks up'),
  auditInterval: value(
    '--audit-interval <TIME>',
    read.duration(1000, 3_600_000),
    'the time that one line of the audit log sums up (default: 5m)',
  ),
  auditLimit: value('--audit-limit <N>', read.whole(10, 20_000), 'audit lines in one interval (default: 5000)'),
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
  ...FOLLOW_FLAGS,
  watchCluster: toggle(
    '--watch-cluster',
    "answer cluster names in this process, watching the API server with the pod's service account",
  ),
  metricsListen: value('--metrics-listen <ADDR>', read.endpoint, '/metrics, /health and /ready (default: :9253)'),
  ...SERVER_FLAGS,
  noHostSetup: toggle('--no-host-setup', 'touch no interface and no rules'),
  interface: link,
  ...HOST_FLAGS,
  ...RECORDING_FLAGS,
  pool: value('--pool <NAME>', read.poolName, 'the node pool, which status and the metrics show (default: none)'),
};

export const FLAGS = {
  agent: {
    ...AGENT_FLAGS,
    dryRun: toggle('--dry-run', 'print the ip commands and nftables rules, and change nothing'),
    replaces,
    nodeService: toggle('--node-service', 'run as neardns.service: report to systemd, and allow no other agent'),
  },
  'node-dns': { nodeListen: AGENT_FLAGS.nodeListen, interface: link },
  resolver: {
    config: value('--config <FILE>', read.path, 'a Corefile (default: built in)'),
    listen: value('--listen <ADDRS>', read.endpoints, 'where to serve DNS (default: :53)'),
    ...FOLLOW_FLAGS,
    agentConfig: value(
      '--agent-config <FILE>',
      read.path,
      'also serve the zones and hosts of this localdnsconfig.json, or "none" (default: none)',
    ),
    kubeDns: value(
      '--kube-dns <ADDRS>',
      read.servers,
      'CoreDNS, which answers what its Corefile defines, or "none" if it is retired (default: from the pod\'s Service variables)',
    ),
    pods: value(
      '--pods <MODE>',
      read.choice(POD_MODES),
      'pod records: disabled, insecure or verified (default: as in the Corefile, else insecure)',
    ),
    ttl: value('--ttl <SECONDS>', read.whole(0, 3600), 'TTL of cluster records (default: as in the Corefile, else 30)'),
    metricsListen: value('--metrics-listen <ADDR>', read.endpoint, '/metrics, /health and /ready (default: :9153)'),
    ...SERVER_FLAGS,
    dryRun: toggle('--dry-run', "check that every line of the cluster's Corefile can be served, and serve nothing"),
    replaces,
  },
  validate: {
    clusterDomain,
    records: toggle('--records', 'the file holds Kubernetes objects, for the --records of a server'),
    json,
  },
  teardown: {
    interface: link,
    whenUnused: toggle(
      '--when-unused',
      'first wait until no agent runs and no pod names our addresses, and list those pods',
    ),
    force: toggle('--force', 'remove our address even if the node has no other name server'),
    resolvConf: value('--resolv-conf <FILE>', read.path, "the node's resolv.conf (default: /etc/resolv.conf)"),
    purge: toggle('--purge', 'also empty the state directory'),
    stateDir,
    json,
  },
  probe: {
    stateDir,
    live: toggle('--live', 'ask only whether the agent responds, for liveness probes'),
    send: value('--send <REQUEST>', read.text, "pass a request to the agent's socket, as the cluster-wide commands do"),
    timeout: value('--timeout <TIME>', read.duration(100, 86_400_000), 'how long the agent may take (default: 2s)'),
    untilEof,
  },
  status: {
    ...NODE_FLAGS,
    wait: toggle('--wait', "wait until the configuration's present content is served, and fail if it is refused"),
    timeout: value('--timeout <TIME>', read.duration(100, 86_400_000), 'how long --wait waits (default: 5m)'),
    stateDir,
    json,
  },
  top: {
    ...NODE_FLAGS,
    limit: value('--limit <N>', read.whole(1, 200), 'rows in each list (default: 10)'),
    stateDir,
    json,
  },
  tail: {
    ...FLEET_FLAGS,
    pod: value('--pod <NAMESPACE/NAME>', read.text, 'only this pod'),
    namespace: namespace('only the pods of this namespace'),
    client: value('--client <IP>', read.address, 'only this client'),
    name: value('--name <NAME>', read.name, 'only this name and those below it'),
    rcode: value('--rcode <RCODE>', read.rcode, 'only this result, such as SERVFAIL'),
    untilEof,
    stateDir,
    json,
  },
  history: {
    ...FLEET_FLAGS,
    since: value('--since <TIME>', read.since, 'start this long ago, such as 90m, or at this time (default: 24h)'),
    name: value('--name <NAME>', read.name, 'only this name and those below it'),
    pod: value('--pod <NAMESPACE/NAME>', read.text, 'only this pod; a final * matches any ending'),
    namespace: namespace('only the pods of this namespace'),
    audit: toggle('--audit', 'show the audit log, in place of what went wrong'),
    allowList: toggle('--allow-list', "print the filter's allow list that --namespace has needed, from the audit log"),
    limit: value('--limit <N>', read.whole(1, 100_000), 'rows in each list; --json has all (default: 20)'),
    stateDir,
    json,
  },
  flush: { ...NODE_FLAGS, zone: toggle('--zone', 'drop the names below NAME too'), stateDir, json },
  explain: {
    pod: value('--pod <POD>', read.input, 'ask as this pod: NAMESPACE/NAME, on its own node, or a YAML or JSON file'),
    namespace: namespace('ask as a pod of this namespace (default: default)'),
    node: value('--node <NAME>', read.nodeName, 'make the lookup on this node, through the API server'),
    resolvConf: value('--resolv-conf <FILE>', read.input, 'ask as a client with this resolv.conf'),
    nodeResolvConf,
    resolver: value(
      '--resolver <KIND>',
      read.choice(['glibc', 'musl', 'go'] as const),
      'whose rules apply: glibc, musl or go (default: glibc)',
    ),
    type: value('--type <TYPE>', read.recordType, 'ask for this type (default: A and AAAA)'),
    server: value(
      '--server <ADDR>',
      read.server,
      "ask this server (default: the running agent, or the client's nameserver)",
    ),
    clusterDomain,
    kubeconfig: FLEET_FLAGS.kubeconfig,
    ...ACCESS_FLAGS,
    stateDir,
    json,
  },
  compare: {
    ...NODE_FLAGS,
    allNodes: { ...toggle('--all-nodes', 'compare on every node (default: on one node of each pool)'), short: '-A' },
    server: value('--server <ADDR>', read.server, "ask this server (default: the agent's listener for pods)"),
    against: value('--against <ADDR>', read.server, 'expect the answers of this server (default: kube-dns)'),
    names: value('--names <FILE>', read.input, 'also ask for the names in this list, or in this query log of CoreDNS'),
    ignore: value(
      '--ignore <NAMES>',
      read.names,
      'leave out these names and those below them, which are meant to differ',
    ),
    records: value(
      '--records <FILE>',
      read.input,
      "take the cluster's objects from this file (default: the API server's)",
    ),
    clusterCorefile: value(
      '--cluster-corefile <FILE>',
      read.input,
      'take names from this Corefile, or "none" (default: the cluster\'s)',
    ),
    clusterDomain,
    rate: value('--rate <N>', read.whole(1, 5000), 'queries a second to each server (default: 500)'),
    settle: value(
      '--settle <TIME>',
      read.duration(0, 3_600_000),
      'the longest wait for cached answers to expire, where some differ (default: 35s)',
    ),
    stateDir,
    json,
  },
  doctor: {
    ...AGENT_FLAGS,
    config: { ...AGENT_FLAGS.config, read: read.input },
    ...NODE_FLAGS,
    only: value('--only <PART>', read.choice(['node', 'cluster'] as const), 'check only the node, or only the cluster'),
    json,
  },
  'resolv-conf': {
    pod: value('--pod <FILE>', read.input, 'a Pod, as YAML or JSON'),
    namespace: namespace('the namespace of a Pod that names none (default: default)'),
    nodeResolvConf,
    clusterDns: value('--cluster-dns <ADDRS>', read.servers, "kubelet's clusterDNS"),
    clusterDomain,
    json,
  },
  version: { json },
  completion: {},
} satisfies Record<string, FlagTable>;

export type CommandName = keyof typeof FLAGS;
export type FlagsOf<Name extends CommandName> = Values<(typeof FLAGS)[Name]>;

/** Lists a flag and its alias. */
export const spellingsOf = (flag: Flag): Flag[] => (flag.alias ? [flag.alias, flag] : [flag]);

export const longName = ({ usage }: Flag): string => usage.split(' ')[0];

function variableOf(flagName: string): string {
  return `NEARDNS_${flagName.replace(/^-+/, '').replace(/[-.]/g, '_').toUpperCase()}`;
}

export function readValue<T>(reader: read.Reader<T>, text: string, origin: string): T {
  try {
    return reader(text);
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${origin}: ${error.message}`) : error;
  }
}

/** `NEARDNS_NO_HOST_SETUP=true` may also be written `NEARDNS_HOST_SETUP=false`. An empty variable counts as unset. */
export function withEnvironment<Table extends FlagTable>(table: Table, given: object = {}): Values<Table> {
  const entries = Object.entries(table).flatMap(([key, flag]) => {
    if (key in given) return [];
    const variable = variableOf(longName(flag));
    const opposite = variable.replace('NEARDNS_NO_', 'NEARDNS_');
    const [text, oppositeText] = [process.env[variable], process.env[opposite]];
    if (text) return [[key, readValue(flag.read ?? read.flag, text, variable)]];
    return oppositeText ? [[key, !readValue(read.flag, oppositeText, opposite)]] : [];
  });
  return { ...Object.fromEntries(entries), ...given };
}

/** Tells which flags were typed. A command that runs in an agent's container also inherits the agent's variables. */
export function typedIn<Table extends FlagTable>(table: Table, flags: Values<Table>): (key: keyof Table) => boolean {
  const inherited = withEnvironment(table);
  return (key) => flags[key] !== inherited[key];
}

/** Finds likely misspellings of our variables. Kubernetes itself makes the `_PORT` and `_SERVICE_` ones for each Service. */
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
