import type { HostStatus } from '../../app/host-control.js';
import type { Status } from '../../app/status.js';
import { formatEndpoint } from '../../base/address.js';
import { plural } from '../../base/text.js';
import type { Target, ZoneConfig } from '../../config/model.js';
import { askAgent } from '../../server/admin-client.js';
import type { FlagsOf } from '../flags.js';
import { describeUpstream, mebibytes, paint, printJson, printLines, table } from '../output.js';
import { stateDirOf } from '../state-dir.js';

function describeTarget(target: Target): string {
  if (target.kind === 'server') return `${target.tls ? 'tls://' : ''}${formatEndpoint(target)}`;
  if (target.kind === 'resolvConf') return target.path;
  return target.kind === 'node' ? "the node's upstreams" : 'cluster DNS';
}

function zoneRow({ name, listener, forwards, kubernetes, cache }: ZoneConfig): string[] {
  const where = typeof listener === 'string' ? listener : `${listener.bind.join(',')}:${listener.port}`;
  const destinations = [
    ...(kubernetes ? ['cluster records'] : []),
    ...forwards.map(
      ({ to, transport }) => `${to.map(describeTarget).join(', ')}${transport === 'tcp' ? ' over TCP' : ''}`,
    ),
  ];
  const stale = cache?.stale ? `, stale after ${cache.stale.waitMs} ms` : '';
  return [
    where,
    name,
    destinations.join(', then ') || 'answered here',
    cache ? `cache ${cache.success.maxTtl}s${stale}` : 'no cache',
  ];
}

function hostRows(host: HostStatus | undefined): string[][] {
  if (!host) return [['Host', 'not set up: no link, no rules, no failing open']];
  return [
    [
      'Lease',
      `${host.leaseHeld ? 'held' : 'not held'}; ${host.divertedPackets} packets took the fallback, ${host.limitedPackets} were over a client's limit`,
    ],
    ...host.listeners.map(({ listener, fallback, obstacle, selfTest }) => [
      'Fail open',
      fallback ? `${listener} to ${fallback} (${selfTest})` : `${listener} CANNOT fail open: ${obstacle}`,
    ]),
    ...[host.rulesFault, host.linkFault].flatMap((fault) => (fault ? [['Host fault', fault]] : [])),
  ];
}

function describe(status: Status): string[] {
  const { configuration, cache, io, subscription } = status;
  const lag = subscription?.lagSeconds === undefined ? '' : `, lag ${subscription.lagSeconds.toFixed(1)}s`;
  const rows = [
    [
      'Configuration',
      `${configuration.file ?? 'built in'}, mode ${configuration.active?.mode}, hash ${configuration.hash.slice(0, 12)}${configuration.usingSaved ? ' (THE SAVED COPY)' : ''}`,
    ],
    ...(configuration.rejection?.split('\n').map((fault) => ['REFUSED', fault]) ?? []),
    [
      'Listeners',
      status.listeners
        .map(({ address, role }) => (status.role === 'agent' ? `${address} (${role})` : address))
        .join(', '),
    ],
    ['I/O path', io.path === 'batched' ? 'batched add-on' : `node:dgram (no add-on: ${io.reason})`],
    [
      'Cache',
      `${plural(cache.entries, 'entry', 'entries')}, ${mebibytes(cache.bytes)} of ${mebibytes(cache.maxBytes)}`,
    ],
    ['Upstreams', status.upstreams.map(describeUpstream).join(', ') || 'none'],
    ...status.records.map(({ state, live, ageSeconds, services }) => [
      'Records',
      `${plural(services, 'Service')}, ${live ? 'current' : `${state}, ${Math.round(ageSeconds)}s old`}`,
    ]),
    ...(subscription
      ? [['Subscription', `${subscription.state}${lag}, local denials ${subscription.localDenials ? 'on' : 'off'}`]]
      : []),
    ...(status.role === 'resolver' ? [['Subscribers', String(status.subscribers)]] : hostRows(status.host)),
  ];
  const readiness = status.ready
    ? paint('green', 'ready')
    : paint('red', `not ready: ${status.whyNotReady.join('; ')}`);
  return [
    `neardns ${status.version} ${status.role}, ${readiness}, up ${status.uptimeSeconds}s, ${mebibytes(status.residentBytes)}`,
    ...table(rows),
    '',
    paint('bold', 'Zones'),
    ...table(configuration.active?.zones.map(zoneRow) ?? [], '  '),
  ];
}

export async function run(flags: FlagsOf<'status'>): Promise<number> {
  const status = await askAgent<Status>({ stateDir: stateDirOf(flags) }, { command: 'status' });
  if (flags.json) printJson(status);
  else printLines(describe(status));
  return 0;
}
