import type { Endpoint } from '../base/address.js';
import type { Level } from '../base/log.js';
import type { Name } from '../wire/name.js';

// The one model that localdnsconfig.json and the Corefile both become. It is plain data, without places in any file.

export const MODES = ['Required', 'Preferred', 'Disabled'] as const;
export type Mode = (typeof MODES)[number];

export interface Config {
  readonly mode: Mode;
  readonly zones: readonly ZoneConfig[];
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

export interface ZoneConfig {
  readonly name: Name;
  readonly listener: ListenerRole | Binding;
  readonly metrics: boolean;
  readonly errors?: readonly ConsolidateRule[];
  readonly log: readonly LogRule[];
  readonly nsid?: string;
  readonly maxUdpSize?: number;
  readonly rotate: boolean;
  readonly rewrites: readonly RewriteRule[];
  readonly autopath?: AutopathConfig;
  readonly cache?: CacheConfig;
  readonly templates: readonly TemplateConfig[];
  readonly hosts?: HostsConfig;
  readonly kubernetes?: KubernetesConfig;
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
);

export interface AutopathConfig {
  readonly zones: readonly Name[];
  /** A fixed search list, or that of the asking pod. */
  readonly search: readonly Name[] | 'kubernetes';
}

export interface TtlLimits {
  /** 0 stores nothing. */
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
  /** Pass on a known name's other types too, instead of answering that it has none. */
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
  /** With none, every namespace. */
  readonly namespaces: readonly string[];
  readonly namespaceLabels: readonly LabelRequirement[];
  readonly labels: readonly LabelRequirement[];
  readonly endpoints: boolean;
  readonly endpointPodNames: boolean;
  readonly ignoreEmptyServices: boolean;
  readonly api: ApiAccess;
}

export interface Server extends Endpoint {
  readonly tls?: { readonly serverName?: string };
}

export type Target =
  | { readonly kind: 'node' }
  | { readonly kind: 'cluster' }
  | { readonly kind: 'resolvConf'; readonly path: string }
  | ({ readonly kind: 'server' } & Server);

export type Policy = 'sequential' | 'round_robin' | 'random';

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
  /** 0 leaves only the built-in ceiling. */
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
