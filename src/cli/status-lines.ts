import { describeSilentServer } from '../admin/silent-servers.js';
import type { SilentServer, Status } from '../admin/status.js';
import { shortHash } from '../base/digest.js';
import { groupBy } from '../base/lists.js';
import { listSome, plural } from '../base/text.js';
import { table } from './layout.js';
import { describeUpstream, mebibytes, paint, section } from './output.js';

type Host = NonNullable<Status['host']>;

function zoneRow({ name, routedBy, records, forwards, cache }: Status['zones'][number]): string[] {
  const destinations = forwards.map(
    ({ from, to, transport }) =>
      `${from === '.' ? '' : `${from} to `}${to.join(', ')}${transport === 'tcp' ? ' over TCP' : ''}`,
  );
  const stale =
    cache?.staleAfterMs === undefined ? '' : `, an expired answer if no new one comes in ${cache.staleAfterMs} ms`;
  return [
    routedBy ? `${name} (followed names)` : name,
    [...(records ? ['cluster records'] : []), ...destinations].join(', then ') || 'answered here',
    cache ? `cache ${cache.maxTtlSeconds}s${stale}` : 'no cache',
  ];
}

function describeProtection({ listener, fallback, fallbacks, obstacle }: Host['listeners'][number]): string {
  if (!fallback) return `${listener} CANNOT fail open: ${obstacle}`;
  return `${listener} to ${fallbacks.map(({ address, selfTest }) => `${address} (${selfTest})`).join(', then ')}`;
}

function hostRows(host: Host | undefined): string[][] {
  if (!host) return [['Host', 'not set up: no link, no rules, no failing open']];
  const faults = [
    host.rulesFault,
    host.linkFault,
    host.podsBlocked &&
      `a firewall or a route keeps some pods from the agent: ${plural(host.blockedPackets, 'packet')} diverted`,
    host.overflowPackets > 0 && `full nftables sets could not record ${plural(host.overflowPackets, 'packet')}`,
  ];
  return [
    [
      'Lease',
      `${host.leaseHeld ? 'held' : 'not held'}; ${host.divertedPackets} packets took the fallback, ${host.limitedPackets} were over a client's limit`,
    ],
    ...host.listeners.map((protection) => ['Fail open', describeProtection(protection)]),
    ...host.missingFeatures.map(({ description }) => ['Kernel', description]),
    ...faults.flatMap((fault) => (fault ? [['Host fault', fault]] : [])),
  ];
}

function recordingRows({ podNames, auditLog }: Status): string[][] {
  const known = podNames && `${plural(podNames.pods, 'pod')} known from ${podNames.directory}`;
  return [
    ['Pod names', podNames?.fault ? `MISSING: ${podNames.fault}` : (known ?? 'off')],
    ...(auditLog ? [['Audit log', 'on']] : []),
  ];
}

const MAX_NAMES_SHOWN = 12;

function filterRow({ name, action, namespaces, failOpen, domains }: NonNullable<Status['filters']>[number]): string[] {
  const clients = namespaces ? `for ${listSome(namespaces, MAX_NAMES_SHOWN)}` : 'for every client';
  const waits = namespaces && action === 'Enforce' && !failOpen ? 'its pods wait while no agent answers' : '';
  return [name, action, clients, plural(domains, 'domain'), waits];
}

type Route = { readonly [Key in keyof Status['routes'][number]]: Readonly<Status['routes'][number][Key]> };

export function routeLines(routes: readonly Route[]): string[] {
  const rowsOf = (isShortcut: boolean): string[][] =>
    routes
      .filter(({ shortcut }) => shortcut === isShortcut)
      .map(({ zones, names, to, from }) => [
        listSome([...zones, ...names], MAX_NAMES_SHOWN),
        `to ${to}`,
        `from ${from}`,
      ]);
  return [
    ...section('Shortcuts', table(rowsOf(true), '  ')),
    ...section('Followed routes', table(rowsOf(false), '  ')),
  ];
}

export const silentServerLines = (servers: readonly SilentServer[]): string[] =>
  servers.map((server) => `  ${paint('red', describeSilentServer(server))}`);

export function statusLines(status: Status): string[] {
  const { configuration, cache, io, subscription } = status;
  const lag = subscription?.lagSeconds === undefined ? '' : `, lag ${subscription.lagSeconds.toFixed(1)}s`;
  const { corefileError } = configuration;
  const upstreams = status.upstreams.map((upstream) => `${describeUpstream(upstream)}: ${upstream.role}`);
  const rows = [
    ...(status.pool ? [['Pool', status.pool]] : []),
    [
      'Configuration',
      `${configuration.file ?? 'built in'}, mode ${configuration.mode}, hash ${shortHash(configuration.hash)}${configuration.usingSaved ? ' (THE SAVED COPY)' : ''}`,
    ],
    ...(configuration.rejection?.split('\n').map((fault) => ['REFUSED', fault]) ?? []),
    ...(corefileError === undefined ? [] : [['INVALID', corefileError]]),
    ...(status.listFaults ?? []).map((fault) => ['OLD LIST', fault]),
    ...status.objections.map((objection) => ['Corefile', objection]),
    [
      'Listeners',
      status.listeners
        .map(({ address, role }) => (status.role === 'agent' ? `${address} (${role})` : address))
        .join(', ') || 'none',
    ],
    ...status.takenPorts.map((address) => ['Metrics', `${address} is held by another program, and is tried again`]),
    ['I/O path', io.path === 'batched' ? 'batched add-on' : `node:dgram (no add-on: ${io.reason})`],
    [
      'Cache',
      `${plural(cache.entries, 'entry', 'entries')}, ${mebibytes(cache.bytes)} of ${mebibytes(cache.maxBytes)}`,
    ],
    ...(upstreams.length > 0 ? upstreams : ['none']).map((text, index) => [index === 0 ? 'Upstreams' : '', text]),
    ...status.records.map(({ state, live, ageSeconds, services }) => [
      'Records',
      `${plural(services, 'Service')}, ${live ? 'current' : `${state}, ${Math.round(ageSeconds)}s old`}`,
    ]),
    ...(subscription
      ? [['Subscription', `${subscription.state}${lag}, local denials ${subscription.localDenials ? 'on' : 'off'}`]]
      : []),
    ...(status.role === 'resolver'
      ? [['Subscribers', String(status.subscribers)]]
      : [...recordingRows(status), ...hostRows(status.host)]),
  ];
  const readiness = status.ready
    ? paint('green', 'ready')
    : paint('red', `not ready: ${status.whyNotReady.join('; ')}`);
  return [
    `${paint(undefined, `neardns ${status.version} ${status.role}`)}, ${readiness}, up ${status.uptimeSeconds}s, ${mebibytes(status.residentBytes)}`,
    ...table(rows),
    ...groupBy(status.zones, ({ listeners }) => listeners.join()).flatMap((zones) =>
      section(`Zones on ${zones[0].listeners.join(', ')}`, table(zones.map(zoneRow), '  ')),
    ),
    ...section('Filters', table((status.filters ?? []).map(filterRow), '  ')),
    ...routeLines(status.routes),
  ];
}
