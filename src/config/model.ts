import type { Endpoint, Network } from '../base/address.js';
import type { Level } from '../base/log.js';
import type { Name } from '../wire/name.js';
import type { FlagEdit } from '../wire/protocol.js';
import type { Filter } from './filters.js';

// localdnsconfig.json and the Corefile both become this one model. It is plain data, without places in any file.

export const MODES = ['Required', 'Preferred', 'Disabled'] as const;
export type Mode = (typeof MODES)[number];

export interface Config {
  /** Only the resolver's default configuration is `built-in`. The agent's is written as JSON. */
  readonly format: 'json' | 'corefile' | 'built-in';
  readonly mode: Mode;
  readonly zones: readonly ZoneConfig[];
  readonly filters?: readonly Filter[];
  /** Endpoints that a Corefile asks for, beside `--metrics-listen`. */
  readonly http: readonly HttpConfig[];
  /** How long to keep answering after a request to stop. */
  readonly lameduckMs?: number;
}

export type HttpRoute = 'health' | 'ready' | 'metrics';

export interface HttpConfig extends Endpoint {
  readonly route: HttpRoute;
}

export type ListenerRole = 'node' | 'cluster';

/** A Corefile block's own addresses or interfaces. With none, it is served on the command's listeners. */
export interface Binding {
  readonly bind: readonly string[];
  readonly except: readonly string[];
  readonly port: number;
}

/** A set lists its names in whichever way suits them. */
export interface NameSet {
  readonly names?: readonly Name[];
  /** Each zone stands for itself and for every name below it. */
  readonly zones?: readonly Name[];
  /** A pattern counts only within its zones. */
  readonly matches?: readonly (NameMatch & { readonly zones: readonly Name[] })[];
}

/** The names of a zone that the cluster's Corefile defines. */
export interface FollowedNames extends NameSet {
  readonly file: string;
  /** A digest of the Corefile and of the files that it names, so that an edit drops the cached answers. */
  readonly digest: string;
}

export const INHERITABLE = ['records', 'success', 'denial', 'rotate'] as const;
/** `success` and `denial` are the cache's two caps. */
export type Inheritable = (typeof INHERITABLE)[number];

export interface ZoneConfig {
  readonly name: Name;
  readonly listener: ListenerRole | Binding;
  /** A zone with this set serves only its names. The others go to the plain zone of the same name. */
  readonly only?: FollowedNames;
  /** The operator has left these settings open, so the cluster's Corefile decides them where there is one. */
  readonly inherits?: readonly Inheritable[];
  /** The zone gives CoreDNS's answers, so an alias is not followed from it into another such zone. */
  readonly isFollowed?: boolean;
  readonly metrics: boolean;
  readonly errors?: readonly ConsolidateRule[];
  readonly log: readonly LogRule[];
  readonly nsid?: string;
  readonly maxUdpSize?: number;
  readonly rotate: boolean;
  /** The zones in which `log` is given metadata. */
  readonly metadata?: readonly Name[];
  readonly cancelAfterMs?: number;
  readonly timeouts?: TcpTimeouts;
  readonly local?: boolean;
  readonly dns64?: Dns64Config;
  readonly any?: boolean;
  readonly chaos?: ChaosConfig;
  readonly rewrites: readonly RewriteRule[];
  readonly autopath?: AutopathConfig;
  readonly acl?: readonly AclRule[];
  readonly cache?: CacheConfig;
  readonly header?: HeaderConfig;
  readonly minimal?: boolean;
  readonly templates: readonly TemplateConfig[];
  /** The hosts of the agent's file, which the resolver serves ahead of its own. */
  readonly agentHosts?: HostsConfig;
  readonly hosts?: HostsConfig;
  readonly external?: ExternalConfig;
  readonly kubernetes?: KubernetesConfig;
  readonly files?: readonly ZoneFileConfig[];
  readonly detectLoops: boolean;
  readonly forwards: readonly ForwardConfig[];
  readonly whoami: boolean;
}

/** Errors that match are counted, and reported once a period. */
export interface ConsolidateRule {
  readonly periodMs: number;
  readonly pattern: string;
  readonly level: Level;
  readonly showFirst: boolean;
}

export const LOG_CLASSES = ['success', 'denial', 'error'] as const;
export type LogClass = (typeof LOG_CLASSES)[number];

export interface LogRule {
  readonly zones: readonly Name[];
  readonly classes: readonly LogClass[];
  readonly format: string;
}

/** How long a client's TCP connection may stay quiet. */
export interface TcpTimeouts {
  /** The client must send its first query within this time. */
  readonly readMs?: number;
  /** The client may leave a reply unread for this long. */
  readonly writeMs?: number;
  /** The client may pause between queries for this long. */
  readonly idleMs?: number;
}

export interface Dns64Config {
  readonly prefix: Network;
  /** A name's own AAAA records are ignored. */
  readonly translateAll: boolean;
  /** Clients that ask over IPv4 get translated answers too. */
  readonly allowIpv4: boolean;
}

export interface ChaosConfig {
  readonly version: string;
  readonly authors: readonly string[];
}

export const ACL_ACTIONS = ['allow', 'block', 'filter', 'drop'] as const;

/** An empty list matches everything. */
export interface AclPolicy {
  readonly action: (typeof ACL_ACTIONS)[number];
  readonly types: readonly number[];
  readonly networks: readonly Network[];
}

export interface AclRule {
  readonly zones: readonly Name[];
  readonly policies: readonly AclPolicy[];
  /** An agent has applied the rule to its pod already, so the rule is not applied to the agent's own address. */
  readonly exemptsAgents?: boolean;
}

/** Whether the rules treat some addresses otherwise than others. */
export const namesNetworks = (rules: readonly AclRule[] = []): boolean =>
  rules.some(({ policies }) => policies.some(({ networks }) => networks.length > 0));

export interface HeaderConfig {
  readonly query: FlagEdit;
  readonly response: FlagEdit;
}

export interface ZoneFileConfig {
  readonly path: string;
  readonly origin: Name;
  readonly fallthrough: readonly Name[];
}

export interface ExternalConfig {
  readonly zones: readonly Name[];
  /** The label under which the zone's own name server is named. */
  readonly apex: string;
  readonly ttl: number;
  /** The endpoints of headless Services get names too. */
  readonly headless: boolean;
  readonly fallthrough: readonly Name[];
}

export const MATCH_KINDS = ['exact', 'prefix', 'suffix', 'substring', 'regex'] as const;

export interface NameMatch {
  readonly kind: (typeof MATCH_KINDS)[number];
  readonly text: string;
}

export interface AnswerRewrite {
  /** A record's owner, or the names in its data. */
  readonly part: 'name' | 'value';
  readonly pattern: string;
  readonly to: string;
}

export type RewriteRule = { readonly stop: boolean } & (
  | {
      readonly field: 'name';
      readonly match: NameMatch;
      readonly to: string;
      readonly restore: boolean;
      readonly answers: readonly AnswerRewrite[];
    }
  | { readonly field: 'type'; readonly from: number; readonly to: number }
  | { readonly field: 'ttl'; readonly match: NameMatch; readonly min: number; readonly max: number }
  | { readonly field: 'rcode'; readonly match: NameMatch; readonly from: number; readonly to: number }
  | { readonly field: 'cname'; readonly target: NameMatch; readonly to: string }
);

export const exactNameOf = (rule: RewriteRule): Name | undefined =>
  'match' in rule && rule.match.kind === 'exact' ? rule.match.text : undefined;

export interface AutopathConfig {
  readonly zones: readonly Name[];
  /** A fixed search list, or that of the asking pod. */
  readonly search: readonly Name[] | 'kubernetes';
}

export interface TtlLimits {
  /** A limit of 0 stores nothing. */
  readonly maxTtl: number;
  readonly minTtl: number;
  /** Zones in which this kind of answer is not stored. */
  readonly except: readonly Name[];
}

export interface CacheConfig {
  readonly zones: readonly Name[];
  readonly success: TtlLimits;
  readonly denial: TtlLimits;
  /** How long an upstream's SERVFAIL is remembered. */
  readonly failureSeconds: number;
  /** An expired answer is served within the window, if no good reply comes within the wait. */
  readonly stale?: { readonly windowSeconds: number; readonly waitMs: number };
  /** An entry with this many hits is refreshed when only this share of its life is left. */
  readonly prefetch?: { readonly hits: number; readonly percent: number };
  /** Every record gets the lowest TTL of its message, as in CoreDNS. */
  readonly uniformTtl: boolean;
  readonly keepTtl: boolean;
}

export interface TemplateConfig {
  readonly zones: readonly Name[];
  readonly class: number;
  readonly type: number;
  readonly patterns: readonly string[];
  readonly rcode: number;
  readonly answers: readonly string[];
  readonly authority: readonly string[];
  readonly additional: readonly string[];
  readonly fallthrough: readonly Name[];
}

export interface HostsConfig {
  readonly zones: readonly Name[];
  readonly file?: string;
  readonly entries: readonly HostEntry[];
  readonly ttl: number;
  readonly reverse: boolean;
  readonly reload: boolean;
  readonly fallthrough: readonly Name[];
  /** Queries for a known name's other types are passed on, and not answered as empty. */
  readonly passOtherTypes: boolean;
}

export interface HostEntry {
  readonly name: Name;
  readonly address: string;
}

export const POD_MODES = ['disabled', 'insecure', 'verified'] as const;
export type PodMode = (typeof POD_MODES)[number];

export interface TlsFiles {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface ApiAccess {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly endpoint?: string;
  readonly tls?: TlsFiles;
}

export interface LabelRequirement {
  readonly key: string;
  /** With no values, the key only has to exist. */
  readonly values?: readonly string[];
  readonly negated: boolean;
}

export interface KubernetesConfig {
  readonly zones: readonly Name[];
  readonly pods: PodMode;
  readonly ttl: number;
  readonly fallthrough: readonly Name[];
  /** If this list is empty, every namespace is served. */
  readonly namespaces: readonly string[];
  readonly namespaceLabels: readonly LabelRequirement[];
  readonly labels: readonly LabelRequirement[];
  readonly endpoints: boolean;
  readonly endpointPodNames: boolean;
  readonly ignoreEmptyServices: boolean;
  /** Each Service's addresses outside the cluster are kept, for `k8s_external`. */
  readonly externalAddresses?: true;
  /** A cap on the TTL of denials. */
  readonly denialTtl?: number;
  /** An alias and the records behind it all get the lowest of their TTLs, as they do behind CoreDNS's cache. */
  readonly uniformTtl?: true;
  readonly api: ApiAccess;
}

export interface HttpsOptions {
  readonly path: string;
  readonly method: 'GET' | 'POST';
}

export interface Server extends Endpoint {
  /** DNS over HTTPS has this field too, so a server without it speaks plain DNS. */
  readonly tls?: { readonly serverName?: string; readonly https?: HttpsOptions };
  /** A spare member of cluster DNS is asked only after its Service, whatever the forward's policy. */
  readonly spare?: 'pod' | 'kube-dns';
}

export type Target =
  | { readonly kind: 'node' }
  | { readonly kind: 'cluster' }
  | { readonly kind: 'resolvConf'; readonly path: string }
  | ({ readonly kind: 'server' } & Server);

type Policy = 'sequential' | 'round_robin' | 'random';

export interface HealthCheck {
  readonly intervalMs: number;
  readonly domain: Name;
  readonly recursion: boolean;
  /** An upstream is down after more failed checks than this; 0 never takes it out. */
  readonly maxFails: number;
}

export interface ForwardConfig {
  readonly from: Name;
  readonly except: readonly Name[];
  readonly to: readonly Target[];
  /** 'udp' goes on to TCP when a reply is truncated; 'client' starts with what the client used. */
  readonly transport: 'udp' | 'tcp' | 'client';
  readonly policy: Policy;
  /** A limit of 0 leaves only the built-in ceiling. */
  readonly maxConcurrent: number;
  readonly health: HealthCheck;
  readonly failFast: boolean;
  /** Rcodes on which another upstream is tried. */
  readonly failover: readonly number[];
  /** Rcodes on which the zone's next forward is tried. */
  readonly next: readonly number[];
  readonly nextOnNodata: boolean;
  readonly tls: TlsFiles;
  readonly idleMs: number;
  readonly maxAgeMs: number;
  readonly timeoutMs?: number;
}
