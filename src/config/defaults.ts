import { type Name, REVERSE_ZONES, withoutDot } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import {
  type CacheConfig,
  type Config,
  type ForwardConfig,
  INHERITABLE,
  type KubernetesConfig,
  type PodMode,
  type Target,
  type ZoneConfig,
} from './model.js';

export const COMMON_LOG_FORMAT =
  '{remote}:{port} - {>id} "{type} {class} {name} {proto} {size} {>do} {>bufsize}" {rcode} {>rflags} {rsize} {duration}';

/** A client waits this long for a fresh answer before it gets a stale one, as RFC 8767 recommends. */
export const STALE_WAIT_MS = 1800;
export const DEFAULT_PREFETCH = { hits: 3, percent: 10 } as const;
/** The stock Corefiles of CoreDNS and NodeLocal DNSCache hold an answer for this long at most. */
const STOCK_CACHE_SECONDS = 30;
export const HEALTH_CHECK_NAME: Name = 'health-check.localdns.local.';
/** The addresses of AKS LocalDNS. */
export const DEFAULT_LISTENERS = {
  node: { address: '169.254.10.10', port: 53 },
  cluster: { address: '169.254.10.11', port: 53 },
} as const;
export const DEFAULT_CLUSTER_DOMAIN: Name = 'cluster.local.';

/** A zone with no stage switched on. */
export function bareZone(name: Name, listener: ZoneConfig['listener']): ZoneConfig {
  return {
    name,
    listener,
    metrics: false,
    log: [],
    rotate: false,
    rewrites: [],
    templates: [],
    detectLoops: false,
    forwards: [],
    whoami: false,
  };
}

export function defaultForward(to: readonly Target[]): ForwardConfig {
  return {
    from: '.',
    except: [],
    to,
    transport: 'udp',
    policy: 'sequential',
    maxConcurrent: 1000,
    health: { intervalMs: 500, domain: '.', recursion: true, maxFails: 2 },
    failFast: false,
    // The C libraries go on to their next server after these rcodes.
    failover: [Rcode.SERVFAIL, Rcode.REFUSED],
    next: [],
    nextOnNodata: false,
    tls: {},
    idleMs: 10_000,
    // Connections through a Service address stay with one pod, so they must end for the load to even out.
    maxAgeMs: 10_000,
  };
}

export function defaultCache(successTtl: number, denialTtl: number): CacheConfig {
  return {
    zones: ['.'],
    success: { maxTtl: successTtl, minTtl: 0, except: [] },
    denial: { maxTtl: denialTtl, minTtl: 0, except: [] },
    failureSeconds: 0,
    uniformTtl: false,
    keepTtl: false,
  };
}

export function defaultKubernetes(domain: Name, pods: PodMode, ttl: number): KubernetesConfig {
  return {
    zones: [domain, ...REVERSE_ZONES],
    pods,
    ttl,
    fallthrough: REVERSE_ZONES,
    namespaces: [],
    namespaceLabels: [],
    labels: [],
    endpoints: true,
    endpointPodNames: false,
    ignoreEmptyServices: false,
    api: {},
  };
}

/** The agent's configuration when it is given none, as the localdnsconfig.json that the manifests ship. */
export function builtInAgentFile(domain: Name): object {
  const stale = { serveStale: 'IfSlow', serveStaleDurationInSeconds: 3600 };
  const node = {
    forwardDestination: 'VnetDNS',
    protocol: 'PreferUDP',
    defaultCacheDurationInSeconds: STOCK_CACHE_SECONDS,
    ...stale,
  };
  const cluster = {
    forwardDestination: 'ClusterCoreDNS',
    protocol: 'ForceTCP',
    defaultCacheDurationInSeconds: STOCK_CACHE_SECONDS,
    negativeCacheDurationInSeconds: 5,
    ...stale,
  };
  const section = (reverse: object): object => ({
    '.': node,
    [withoutDot(domain)]: cluster,
    'in-addr.arpa': reverse,
    'ip6.arpa': reverse,
  });
  // CoreDNS passes a reverse name on over the transport that it was asked over, and some servers lack TCP.
  const reverse = { ...cluster, protocol: 'PreferUDP' };
  return { mode: 'Required', vnetDNSOverrides: section(node), kubeDNSOverrides: section(reverse) };
}

/** The resolver's configuration when it is given no Corefile. Cluster names are not cached: they are in memory. */
export function builtInResolverConfig(domain: Name, pods: PodMode, ttl: number): Config {
  const base: ZoneConfig = {
    ...bareZone('.', 'cluster'),
    metrics: true,
    errors: [],
    inherits: INHERITABLE,
    rotate: true,
    kubernetes: defaultKubernetes(domain, pods, ttl),
  };
  const stale = { windowSeconds: 3600, waitMs: STALE_WAIT_MS };
  const outside: ZoneConfig = {
    ...base,
    cache: { ...defaultCache(STOCK_CACHE_SECONDS, STOCK_CACHE_SECONDS), stale, prefetch: DEFAULT_PREFETCH },
    detectLoops: true,
    forwards: [defaultForward([{ kind: 'node' }])],
  };
  return { format: 'built-in', mode: 'Required', zones: [outside, { ...base, name: domain }], http: [] };
}
