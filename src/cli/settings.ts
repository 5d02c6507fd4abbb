import {
  canonicalIp,
  DNS_PORT,
  type Endpoint,
  formatEndpoint,
  isLinkLocal,
  isWildcard,
  localAddresses,
} from '../base/address.js';
import { UsageError } from '../base/errors.js';
import { builtInResolverConfig, DEFAULT_CLUSTER_DOMAIN, DEFAULT_LISTENERS } from '../config/defaults.js';
import { loadBuiltInAgentConfig, loadConfig, refusal } from '../config/load.js';
import { SYSTEM_RESOLV_CONF } from '../config/resolv-conf.js';
import type { HostOptions } from '../host/keeper.js';
import { DEFAULT_LINK } from '../host/link.js';
import type { ConfigOrigin, Settings } from '../plan/settings.js';
import {
  type AGENT_FLAGS,
  type FlagsOf,
  type FOLLOW_FLAGS,
  type HOST_FLAGS,
  readValue,
  type SERVER_FLAGS,
  unknownVariables,
  type Values,
} from './flags.js';
import { stateDirOf } from './state-dir.js';
import * as read from './values.js';

/** Kubelet sets these variables for the Services of the pod's namespace. The first that is set counts. */
const CLUSTER_DNS_VARIABLES = [
  'NODE_LOCAL_DNS_RESOLVER_SERVICE_HOST',
  'KUBE_DNS_UPSTREAM_SERVICE_HOST',
  'KUBE_DNS_SERVICE_HOST',
];
/** Our own Service is a second way to CoreDNS, because an agent may hold the kube-dns address. */
const COREDNS_VARIABLE = 'NODE_LOCAL_DNS_COREDNS_SERVICE_HOST';
/** The default rate limit is far above what one pod really asks, and well below what we can answer. */
const CLIENT_RATE = 25_000;
/** The timeout is longer than the 1.8 s that `Verify` waits, and shorter than the 5 s after which glibc gives up. */
const UPSTREAM_TIMEOUT_MS = 3000;
/** A full node whose pods each use 40 outside names stays within the limit. */
const AUDIT = { intervalMs: 300_000, limit: 5000 };

export function clusterDnsFromVariables(variables: readonly string[] = CLUSTER_DNS_VARIABLES): Endpoint[] {
  const variable = variables.find((name) => process.env[name]);
  return variable ? [readValue(read.server, process.env[variable] ?? '', variable)] : [];
}

function kubeDnsFromVariables(listeners: readonly Endpoint[]): string[] | undefined {
  const kubeDns = canonicalIp(process.env.KUBE_DNS_SERVICE_HOST ?? '');
  const second = canonicalIp(process.env[COREDNS_VARIABLE] ?? '');
  if (!kubeDns) return undefined;
  return second && listeners.some(({ address }) => address === kubeDns) ? [kubeDns, second] : [kubeDns];
}

const unlessNone = (file: string | undefined): string | undefined =>
  file?.toLowerCase() === 'none' ? undefined : file;

function followed(flags: Values<typeof FOLLOW_FLAGS>) {
  return {
    corefile: unlessNone(flags.clusterCorefile),
    privatePaths: flags.clusterCorefilePrivate ?? [],
    accepted: flags.clusterCorefileAccept ?? [],
  };
}

/** Our own Service leads nowhere if CoreDNS has another port or other labels, so the cluster's own comes after it. */
function coreDnsFromVariables(): Endpoint[] {
  const own = clusterDnsFromVariables([COREDNS_VARIABLE]);
  return own.length > 0 ? [...own, ...clusterDnsFromVariables(['KUBE_DNS_SERVICE_HOST', 'COREDNS_SERVICE_HOST'])] : [];
}

function common(flags: Values<typeof SERVER_FLAGS>, otherFlagNames?: readonly string[]) {
  if (flags.records !== undefined && flags.kubeconfig !== undefined) {
    throw new UsageError('--records and --kubeconfig are two sources of cluster records: give one');
  }
  const notices = unknownVariables(otherFlagNames).map(
    (variable) => `the variable ${variable} matches no flag, and has no effect`,
  );
  return {
    upstreams: flags.upstream,
    resolvConf: flags.resolvConf ?? SYSTEM_RESOLV_CONF,
    upstreamTimeoutMs: flags.upstreamTimeout ?? UPSTREAM_TIMEOUT_MS,
    clusterDomain: flags.clusterDomain ?? DEFAULT_CLUSTER_DOMAIN,
    records: flags.records,
    api: flags.kubeconfig === undefined ? {} : { kubeconfig: flags.kubeconfig },
    stateDir: stateDirOf(flags),
    cacheBytes: flags.cacheSize,
    lameduckMs: flags.lameduck,
    logFormat: flags.logFormat ?? 'text',
    useAddon: !flags.noAddon,
    triesEdits: !flags.noTrial,
    notices,
  };
}

function hostOptions(flags: Values<typeof HOST_FLAGS>, link: string, listeners: readonly Endpoint[]): HostOptions {
  const scoped = listeners.find(({ address }) => address.includes(':') && isLinkLocal(address));
  if (scoped)
    throw new UsageError(
      `pods cannot reach ${scoped.address}, which is valid on one link only: use a unique local address, such as fd00::a`,
    );
  return {
    link,
    manageLink: true,
    manageRules: true,
    notrack: !flags.noNotrack,
    clientRate: flags.clientRateLimit ?? CLIENT_RATE,
  };
}

function agentListeners(flags: Values<typeof AGENT_FLAGS>, notices: string[]): Settings['listen'] {
  const given = [...(flags.nodeListen ?? []), ...(flags.clusterListen ?? [])];
  // On a laptop, naming one listener is enough: the other's default address does not exist there.
  const orDefault = (endpoint: Endpoint, flag: string): Endpoint[] => {
    const isUsable =
      localAddresses().includes(endpoint.address) &&
      !given.some(({ address, port }) => isWildcard(address) && port === endpoint.port);
    if (!flags.noHostSetup || given.length === 0 || isUsable) return [endpoint];
    notices.push(
      `not listening on ${endpoint.address}, the default of ${flag}: with --no-host-setup it is not available`,
    );
    return [];
  };
  const node = flags.nodeListen ?? orDefault(DEFAULT_LISTENERS.node, '--node-listen');
  const cluster = flags.clusterListen ?? orDefault(DEFAULT_LISTENERS.cluster, '--cluster-listen');
  const shared = node.map(formatEndpoint).find((key) => cluster.map(formatEndpoint).includes(key));
  if (shared)
    throw new UsageError(
      `--node-listen and --cluster-listen both name ${shared}: give each its own address, or set one to "none"`,
    );
  return { node, cluster };
}

export function agentSettings(flags: Values<typeof AGENT_FLAGS>, otherFlagNames?: readonly string[]): Settings {
  const base = common(flags, otherFlagNames);
  const { clusterDomain, notices } = base;
  if (flags.records !== undefined && flags.watchCluster)
    throw new UsageError('--records and --watch-cluster are two sources of cluster records: give one');
  const listen = agentListeners(flags, notices);
  if (flags.noHostSetup && (flags.noNotrack || flags.clientRateLimit !== undefined || flags.interface)) {
    notices.push('--no-notrack, --client-rate-limit and --interface have no effect with --no-host-setup');
  }
  if (!flags.auditLog && (flags.auditInterval ?? flags.auditLimit) !== undefined)
    notices.push('--audit-interval and --audit-limit have no effect without --audit-log');
  const { config: file } = flags;
  return {
    ...base,
    role: 'agent',
    pool: flags.pool,
    cniCache: unlessNone(flags.cniCache),
    audit: flags.auditLog
      ? { intervalMs: flags.auditInterval ?? AUDIT.intervalMs, limit: flags.auditLimit ?? AUDIT.limit }
      : undefined,
    origin: {
      file,
      load: (sources) =>
        file === undefined ? loadBuiltInAgentConfig(clusterDomain) : loadConfig(file, { clusterDomain, sources }),
    },
    listen,
    listenGiven: flags.nodeListen !== undefined || flags.clusterListen !== undefined,
    clusterDns: flags.clusterDns ?? clusterDnsFromVariables(),
    kubeDns: kubeDnsFromVariables(listen.cluster),
    follow: { ...followed(flags), kubeDns: [] },
    embedded: flags.records !== undefined || flags.kubeconfig !== undefined || flags.watchCluster === true,
    metricsListen: flags.metricsListen ?? { address: '', port: 9253 },
    metricsGiven: flags.metricsListen !== undefined,
    host: flags.noHostSetup
      ? undefined
      : hostOptions(flags, flags.interface ?? DEFAULT_LINK, [...listen.node, ...listen.cluster]),
  };
}

export function resolverSettings(flags: FlagsOf<'resolver'>, defaultPort?: number): Settings {
  const base = common(flags);
  const { clusterDomain, notices } = base;
  const { config: file, pods, ttl } = flags;
  if (file !== undefined && (pods ?? ttl ?? flags.clusterDomain) !== undefined) {
    notices.push('--pods, --ttl and --cluster-domain have no effect with a Corefile: its kubernetes block sets them');
  }
  const corefile = unlessNone(flags.clusterCorefile);
  if (file !== undefined && corefile !== undefined)
    notices.push('--cluster-corefile has no effect with --config: the resolver runs that Corefile alone');
  const load: ConfigOrigin['load'] = async (sources) => {
    if (file === undefined)
      return { config: builtInResolverConfig(clusterDomain, pods ?? 'insecure', ttl ?? 30), diagnostics: [] };
    const loaded = await loadConfig(file, { clusterDomain, sources, defaultPort });
    return loaded.config?.format === 'json'
      ? refusal(file, 'a localdnsconfig.json configures the agent', 'give the resolver a Corefile, or no --config')
      : loaded;
  };
  return {
    ...base,
    role: 'resolver',
    origin: { file, load },
    listen: { node: [], cluster: flags.listen ?? [{ address: '', port: DNS_PORT }] },
    listenGiven: flags.listen !== undefined,
    clusterDns: [],
    follow: {
      ...followed(flags),
      corefile: file === undefined ? corefile : undefined,
      agentConfig: unlessNone(flags.agentConfig),
      kubeDns: flags.kubeDns ?? coreDnsFromVariables(),
      pods,
      ttl,
    },
    embedded: false,
    metricsListen: flags.metricsListen ?? { address: '', port: 9153 },
    metricsGiven: flags.metricsListen !== undefined,
    host: undefined,
  };
}

/** The settings of the server whose file `--replaces` names. */
export function replacedSettings<Flags extends { config?: string; dryRun?: boolean; replaces?: string }>(
  flags: Flags,
  settingsOf: (flags: Flags) => Settings,
): Settings | undefined {
  if (flags.replaces === undefined) return undefined;
  if (!flags.dryRun) throw new UsageError('--replaces is for --dry-run: a running server tries each edit by itself');
  return settingsOf({ ...flags, config: flags.replaces });
}
