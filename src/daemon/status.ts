import type { Status } from '../admin/status.js';
import { formatEndpoint } from '../base/address.js';
import { groupBy } from '../base/lists.js';
import { VERSION } from '../base/package.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import type { Target, ZoneConfig } from '../config/model.js';
import { formatServer } from '../config/server-address.js';
import type { HostStatus } from '../host/status.js';
import { isAllRecords } from '../plan/cluster-dns.js';
import { listenersToServe } from '../plan/routing.js';
import type { Settings } from '../plan/settings.js';
import { overlapsAny } from '../wire/name.js';
import type { Applier } from './apply.js';
import type { Platform } from './platform.js';
import type { Reloader } from './reloader.js';
import { upstreamRoles } from './upstream-roles.js';

// Every field is copied by name, so that a new internal field cannot leak into `status --json`.

function describeTarget(target: Target): string {
  if (target.kind === 'server') return formatServer(target);
  if (target.kind === 'resolvConf') return target.path;
  return target.kind === 'node' ? "the node's upstreams" : 'cluster DNS';
}

function zoneStatus(zone: ZoneConfig, listeners: string[]): Status['zones'][0] {
  const { name, only, kubernetes, forwards, cache } = zone;
  const reached = isAllRecords(zone) ? [] : forwards;
  return {
    name,
    listeners,
    routedBy: only?.file,
    records: overlapsAny(name, kubernetes?.zones ?? []),
    forwards: reached.map(({ from, to, transport }) => ({ from, to: to.map(describeTarget), transport })),
    cache: cache && { maxTtlSeconds: cache.success.maxTtl, staleAfterMs: cache.stale?.waitMs },
  };
}

function served({ serving, dnsSockets }: Applier): Pick<Status, 'listeners' | 'zones' | 'routes' | 'objections'> {
  const open = dnsSockets.all.map(({ endpoint }) => formatEndpoint(endpoint));
  // A relay has no socket if another program holds its port.
  const listeners = (serving ? listenersToServe(serving.plan) : [])
    .map(({ endpoint, role, zones }) => ({ address: formatEndpoint(endpoint), role, zones }))
    .filter(({ address }) => open.includes(address));
  const uses = listeners.flatMap(({ address, zones }) => zones.map(({ config }) => ({ config, address })));
  const routes = serving?.plan.config.mode === 'Required' ? serving.plan.routes : [];
  return {
    listeners: listeners.map(({ address, role, zones }) => ({
      address,
      role,
      zones: [...new Set(zones.map(({ config }) => config.name))],
    })),
    zones: groupBy(uses, ({ config }) => config).map((same) => {
      const addresses = same.map(({ address }) => address);
      return zoneStatus(same[0].config, addresses);
    }),
    routes: routes.map(({ zones, names, to, from, shortcut, servers }) => ({
      zones: [...zones],
      names: [...names],
      to,
      from,
      shortcut,
      servers: servers && [...servers],
    })),
    objections: [...(serving?.plan.objections ?? [])],
  };
}

function hostStatus(host: HostStatus): Status['host'] {
  return {
    leaseHeld: host.leaseHeld,
    notrack: host.notrack,
    rulesFault: host.rulesFault,
    linkFault: host.linkFault,
    missingFeatures: host.missingFeatures.map(({ feature, description }) => ({ feature, description })),
    podsBlocked: host.podsBlocked,
    limitedPackets: host.limitedPackets,
    divertedPackets: host.divertedPackets,
    blockedPackets: host.blockedPackets,
    overflowPackets: host.overflowPackets,
    listeners: host.listeners.map(({ listener, fallback, fallbacks, obstacle, selfTest, sources }) => ({
      listener,
      fallback,
      fallbacks: fallbacks.map(({ address, selfTest }) => ({ address, selfTest })),
      obstacle,
      selfTest,
      sources,
    })),
  };
}

function filterStatus({ serving }: Applier): Pick<Status, 'filters' | 'listFaults'> {
  return {
    filters: serving?.filters?.rules.map(
      ({ filter: { name, action, namespaces, failOpen }, denied, allowed = [] }) => ({
        name,
        action,
        namespaces: namespaces && [...namespaces],
        failOpen,
        domains: [...denied, ...allowed].reduce((sum, { domains }) => sum + domains.size, 0),
      }),
    ),
    listFaults: serving?.plan.filters?.lists.flatMap(({ fault }) => (fault ? formatDiagnostic(fault) : [])),
  };
}

type Parts = { readonly settings: Settings; readonly platform: Platform; readonly applier: Applier };

export function statusOf({ settings, platform, applier }: Parts, reloader: Reloader, whyNotReady: string[]): Status {
  const { store, subscription, pods } = applier;
  const host = platform.host?.status();
  const survey = reloader.plan?.survey;
  const roleOf = upstreamRoles(applier, settings);
  return {
    version: VERSION,
    role: settings.role,
    pool: settings.pool,
    pid: process.pid,
    uptimeSeconds: Math.round(process.uptime()),
    residentBytes: process.memoryUsage.rss(),
    ready: whyNotReady.length === 0,
    whyNotReady,
    io: { path: platform.io.path, reason: platform.io.reason },
    configuration: {
      file: settings.origin.file,
      mode: applier.serving?.plan.config.mode,
      hash: reloader.hash,
      usingSaved: reloader.usingSaved,
      rejection: reloader.rejection,
      corefileError: survey?.isInvalid ? survey.fault : undefined,
      files: reloader.judged.files,
      directories: reloader.judged.directories,
    },
    flags: { clusterDomain: settings.clusterDomain, resolvConf: settings.resolvConf },
    ...served(applier),
    cache: { entries: store.size, bytes: store.bytes, maxBytes: store.maxBytes },
    upstreams: applier.upstreams.map(({ address, healthy, looping, latencyMs }) => ({
      address,
      role: roleOf(address),
      healthy,
      looping,
      latencyMs: latencyMs && { p50: latencyMs.p50, p99: latencyMs.p99 },
    })),
    clusterDns: applier.clusterDns?.map(({ address, port, spare }) => ({ address, port, spare })),
    records: applier.sources.map(({ state, live, ageSeconds, store }) => ({
      state,
      live,
      ageSeconds,
      services: store.ofKind('Service').size,
    })),
    subscription: subscription && {
      state: subscription.state,
      lagSeconds: subscription.lagSeconds,
      localDenials: subscription.mayDeny,
    },
    subscribers: applier.subscriberCount,
    takenPorts: applier.httpSockets.unopened.map(formatEndpoint),
    podNames: pods && { directory: pods.directory, pods: pods.count, fault: pods.fault },
    auditLog: settings.audit !== undefined,
    ...filterStatus(applier),
    host: host && hostStatus(host),
  };
}
