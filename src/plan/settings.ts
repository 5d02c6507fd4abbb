import type { Endpoint } from '../base/address.js';
import type { LogFormat } from '../base/log.js';
import type { Loaded } from '../config/load.js';
import type { ApiAccess, ListenerRole, PodMode, Server } from '../config/model.js';
import type { Sources } from '../config/sources.js';
import type { AuditSpec } from '../history/audit.js';
import type { HostOptions } from '../host/keeper.js';
import type { Name } from '../wire/name.js';

export interface ConfigOrigin {
  /** The file's path; undefined for a built-in configuration. */
  readonly file: string | undefined;
  load(sources: Sources): Promise<Loaded>;
}

/** What the resolver tries, in this order, when it has no last good copy of the files that it follows. */
export const SUBSTITUTES = ['with what can be read', 'without the Corefile'] as const;

/** The files of other programs whose answers we must keep. */
export interface FollowSettings {
  readonly corefile: string | undefined;
  /** CoreDNS's pod has other content at these paths than ours. */
  readonly privatePaths: readonly string[];
  /** The operator accepts what changes for these directives. */
  readonly accepted: readonly string[];
  /** The agents' localdnsconfig.json. Only the resolver uses this field and those below. */
  readonly agentConfig?: string | undefined;
  /** CoreDNS is at these addresses. With none it is retired, and the resolver runs its Corefile. */
  readonly kubeDns: readonly Endpoint[];
  /** The pod mode and the TTL override the Corefile's own. */
  readonly pods?: PodMode | undefined;
  readonly ttl?: number | undefined;
  readonly substitute?: (typeof SUBSTITUTES)[number];
  /** The agents' servers for the root zone are left out, because they have failed their trial. */
  readonly withoutAgentRoot?: boolean;
}

/** What the command line and the environment say. Unlike the configuration, it is fixed for the life of the process. */
export interface Settings {
  readonly role: 'agent' | 'resolver';
  readonly origin: ConfigOrigin;
  /** The resolver's addresses count as `cluster`. */
  readonly listen: Readonly<Record<ListenerRole, readonly Endpoint[]>>;
  /** The addresses in `listen` were asked for, and are not defaults. */
  readonly listenGiven: boolean;
  readonly clusterDns: readonly Endpoint[];
  /** The address of kube-dns, and then a second way to its pods if the agent holds that address. */
  readonly kubeDns?: readonly string[] | undefined;
  /** How to supply `clusterDns`, where that is not by the agent's own flags. */
  readonly clusterDnsHint?: string;
  /** Without these upstreams, those in `resolvConf` are used. */
  readonly upstreams: readonly Server[] | undefined;
  readonly resolvConf: string;
  readonly upstreamTimeoutMs: number;
  readonly clusterDomain: Name;
  /** Nobody has named the cluster domain, and the Corefile may show that it is not the default. */
  readonly guessClusterDomain?: boolean;
  /** The record engine answers for `ClusterCoreDNS`, in this process. */
  readonly embedded: boolean;
  readonly records: string | undefined;
  readonly api: ApiAccess;
  readonly follow: FollowSettings;
  readonly metricsListen: Endpoint;
  /** `metricsListen` was asked for, so it is served even beside a Corefile's own endpoints. */
  readonly metricsGiven: boolean;
  readonly stateDir: string;
  /** Without a size, the cache takes a share of the memory that the limit leaves. */
  readonly cacheBytes: number | undefined;
  readonly lameduckMs: number | undefined;
  readonly logFormat: LogFormat;
  readonly useAddon: boolean;
  /** An edit that changes a zone's servers is tried before it is served. */
  readonly triesEdits: boolean;
  /** The node pool whose agent this is. */
  readonly pool?: string | undefined;
  /** The container runtime keeps its CNI results in this directory. Without it, clients are only addresses. */
  readonly cniCache?: string | undefined;
  readonly audit?: AuditSpec | undefined;
  /** Without these options, no interface and no rule is touched. */
  readonly host: HostOptions | undefined;
  /** The process is neardns.service: it reports to systemd, and shares the node with no other agent. */
  readonly nodeService?: boolean | undefined;
  readonly iptables?: { readonly periodMs: number } | undefined;
  readonly pidFile?: string | undefined;
  readonly notices: readonly string[];
}

/** The alerts group agents by this label. */
export const poolLabel = ({ pool }: Settings): Record<string, string> => (pool === undefined ? {} : { pool });
