import { canonicalIp } from '../../base/address.js';
import { quote } from '../../base/text.js';
import { isWithin, type Name, parseName, withoutDot } from '../../wire/name.js';
import { MAX_TTL, RCODE_MASK, Rcode, rcodes, Type } from '../../wire/protocol.js';
import {
  bareZone,
  COMMON_LOG_FORMAT,
  DEFAULT_PREFETCH,
  defaultCache,
  defaultForward,
  STALE_WAIT_MS,
} from '../defaults.js';
import type { SourcePosition } from '../diagnostics.js';
import {
  type AclPolicy,
  type CacheConfig,
  type ForwardConfig,
  type HealthCheck,
  type HostEntry,
  type HostsConfig,
  type Inheritable,
  type ListenerRole,
  LOG_CLASSES,
  type Target,
  type ZoneConfig,
} from '../model.js';
import { writtenAt } from '../places.js';
import { parseServer, SERVER_FORMS } from '../server-address.js';
import type { Value } from './document.js';

export const ZONE_KEYS = [
  'queryLogging',
  'protocol',
  'forwardDestination',
  'forwardPolicy',
  'maxConcurrent',
  'cacheDurationInSeconds',
  'serveStaleDurationInSeconds',
  'serveStale',
  'staleAfterMilliseconds',
  'negativeCacheDurationInSeconds',
  'defaultCacheDurationInSeconds',
  'keepOrder',
  'forwardTo',
  'failover',
  'hosts',
  'filterAAAA',
  'healthCheck',
  'failfastAllUnhealthyUpstreams',
  'cacheDuration',
  'serveStaleDuration',
] as const;

export type ZoneFields = Partial<Record<(typeof ZONE_KEYS)[number], Value>>;

interface ZoneSetting {
  readonly name: Name;
  readonly role: ListenerRole;
  readonly clusterDomain: Name;
  readonly position: SourcePosition;
}

const POLICIES = { Sequential: 'sequential', RoundRobin: 'round_robin', Random: 'random' } as const;
const DEFAULT_SECONDS = 3600;
const MAX_STALE_WAIT_MS = 5000;
const MAX_SERVERS = 15;
const HOSTS_TTL = 30;
const FILTER_AAAA: AclPolicy = { action: 'filter', types: [Type.AAAA], networks: [] };
export const NAME_FIX =
  'use letters, digits, hyphens and dots, such as "corp.example"; international names go in their xn-- form';

/** AKS gives seconds; Karpenter gives the same setting as a duration. */
function readSeconds(inSeconds: Value | undefined, asDuration: Value | undefined, fallback = DEFAULT_SECONDS): number {
  if (inSeconds && asDuration) asDuration.fail(`it repeats the setting on line ${inSeconds.position.line}`, 'keep one');
  if (inSeconds) return inSeconds.whole(MAX_TTL) ?? DEFAULT_SECONDS;
  const seconds = (asDuration?.duration() ?? fallback * 1000) / 1000;
  if (!Number.isInteger(seconds) || seconds > MAX_TTL)
    asDuration?.fail('it is no usable number of whole seconds', 'round it');
  return seconds;
}

function readTargets(fields: ZoneFields, { name, role, clusterDomain }: ZoneSetting): Target[] {
  const { forwardTo, forwardDestination } = fields;
  const written = forwardDestination?.choice(['ClusterCoreDNS', 'VnetDNS']);
  if (forwardTo) {
    forwardDestination?.fail('forwardTo and forwardDestination both say where queries go', 'keep one');
    const items = forwardTo.items();
    if (items.length === 0 || items.length > MAX_SERVERS)
      forwardTo.fail(`it lists ${items.length} servers`, `list 1 to ${MAX_SERVERS}`);
    const servers = items.flatMap((item) => item.parsed(parseServer, 'a server address', SERVER_FORMS) ?? []);
    return servers.map((server) => ({ kind: 'server', ...server }));
  }
  if (written === 'ClusterCoreDNS' && role === 'node' && name === '.') {
    forwardDestination?.fail(
      "the root zone of vnetDNSOverrides cannot go to ClusterCoreDNS, which needs the node's DNS itself",
      'use "VnetDNS"',
    );
  }
  if (written === 'VnetDNS' && name === clusterDomain) {
    forwardDestination?.fail(
      `${withoutDot(name)} cannot go to VnetDNS, which knows no cluster names`,
      'use "ClusterCoreDNS"',
    );
  }
  // AKS compares the text, not the labels.
  if (name.endsWith(clusterDomain)) {
    if (written !== 'ClusterCoreDNS' && name !== clusterDomain && (written || !isWithin(name, clusterDomain))) {
      forwardDestination?.warn(
        `as in AKS, a zone that ends in ${withoutDot(clusterDomain)} goes to ClusterCoreDNS`,
        'name its servers in forwardTo',
      );
    }
    return [{ kind: 'cluster' }];
  }
  if (written) return [{ kind: written === 'VnetDNS' ? 'node' : 'cluster' }];
  return [{ kind: role }];
}

function readHealthCheck(value: Value | undefined, defaults: HealthCheck): HealthCheck {
  const fields = value?.fields(['duration', 'noRec', 'domain']) ?? {};
  const intervalMs = fields.duration?.duration() ?? defaults.intervalMs;
  if (intervalMs > DEFAULT_SECONDS * 1000) fields.duration?.fail('it is longer than an hour', 'shorten it');
  return {
    ...defaults,
    intervalMs,
    recursion: !fields.noRec?.flag(),
    domain: fields.domain?.parsed(parseName, 'a domain name', NAME_FIX) ?? defaults.domain,
  };
}

function readFailover(value: Value): number[] {
  const parse = (text: string): number | undefined => {
    const rcode = rcodes.parse(text);
    return rcode !== undefined && rcode !== Rcode.NOERROR && rcode <= RCODE_MASK ? rcode : undefined;
  };
  const fix = 'list codes such as "SERVFAIL", "REFUSED" or "NXDOMAIN", or write [] for none';
  return [...new Set(value.items().flatMap((item) => item.parsed(parse, 'an rcode to fail over on', fix) ?? []))];
}

function readForward(fields: ZoneFields, setting: ZoneSetting): ForwardConfig {
  const defaults = defaultForward(readTargets(fields, setting));
  const byDefault = setting.name === setting.clusterDomain && !fields.protocol ? 'ForceTCP' : 'PreferUDP';
  const protocol = fields.protocol?.choice(['PreferUDP', 'ForceTCP']) ?? byDefault;
  return {
    ...defaults,
    transport: protocol === 'ForceTCP' ? 'tcp' : 'udp',
    policy: POLICIES[fields.forwardPolicy?.choice(['Sequential', 'RoundRobin', 'Random']) ?? 'Sequential'],
    maxConcurrent: fields.maxConcurrent?.whole(MAX_TTL) ?? defaults.maxConcurrent,
    health: readHealthCheck(fields.healthCheck, defaults.health),
    failover: fields.failover ? readFailover(fields.failover) : defaults.failover,
    failFast: fields.failfastAllUnhealthyUpstreams?.flag() ?? false,
  };
}

function readStale(fields: ZoneFields, forward: ForwardConfig): CacheConfig['stale'] {
  const { serveStale, staleAfterMilliseconds } = fields;
  const mode = serveStale
    ? serveStale.choice(['Immediate', 'Verify', 'Disable', 'IfSlow'], { Disabled: 'Disable' })
    : 'IfSlow';
  const windowSeconds = readSeconds(fields.serveStaleDurationInSeconds, fields.serveStaleDuration);
  const waitMs = staleAfterMilliseconds?.whole(MAX_STALE_WAIT_MS);
  if (mode === 'Verify' && forward.transport === 'tcp') {
    const origin = fields.protocol ? '' : ", which is this zone's default";
    serveStale?.fail(
      `serveStale Verify cannot be combined with protocol ForceTCP${origin}`,
      'use "IfSlow", which also asks the upstream first, or "protocol": "PreferUDP"',
    );
  }
  if (mode && mode !== 'IfSlow') {
    staleAfterMilliseconds?.fail(
      `it has no effect with serveStale ${mode}`,
      'set "serveStale": "IfSlow", or remove it',
    );
  }
  if (!mode || mode === 'Disable' || windowSeconds === 0) return undefined;
  return { windowSeconds, waitMs: mode === 'Immediate' ? 0 : (waitMs ?? STALE_WAIT_MS) };
}

function readCache(fields: ZoneFields, forward: ForwardConfig): CacheConfig {
  const fallback = fields.defaultCacheDurationInSeconds?.whole(MAX_TTL);
  const seconds = readSeconds(fields.cacheDurationInSeconds, fields.cacheDuration, fallback);
  if (seconds === 0)
    (fields.cacheDurationInSeconds ?? fields.cacheDuration)?.notice('0 turns caching off for this zone');
  const cache = defaultCache(seconds, fields.negativeCacheDurationInSeconds?.whole(MAX_TTL) ?? seconds);
  const stale = readStale(fields, forward);
  return { ...cache, prefetch: DEFAULT_PREFETCH, ...(stale && { stale }) };
}

function readHosts(value: Value, zone: Name): HostsConfig {
  const entries: HostEntry[] = [];
  const seen = new Set<Name>();
  for (const [written, list] of value.entries() ?? []) {
    const name = parseName(written.trim());
    const addresses = list
      .items()
      .flatMap((item) => item.parsed(canonicalIp, 'an IP address', 'write one such as "192.0.2.32"') ?? []);
    if (!name) list.fail(`${quote(written)} is not a valid name`, NAME_FIX);
    else if (!isWithin(name, zone))
      list.fail(`it is outside the zone ${withoutDot(zone)}`, 'move it to the zone that holds it');
    else if (seen.has(name)) list.fail('this name is given twice', 'list all its addresses once');
    else if (list.items().length === 0) list.fail('it has no address', 'add one, or remove the name');
    else entries.push(...addresses.map((address) => writtenAt(list.position, { name, address })));
    if (name) seen.add(name);
  }
  entries.sort((a, b) => a.name.localeCompare(b.name, 'en'));
  return {
    zones: [zone],
    entries,
    ttl: HOSTS_TTL,
    reverse: true,
    reload: false,
    fallthrough: ['.'],
    passOtherTypes: false,
  };
}

function leftOpen(fields: ZoneFields): Inheritable[] {
  const cap = fields.cacheDurationInSeconds ?? fields.cacheDuration;
  const given = { success: cap, denial: fields.negativeCacheDurationInSeconds ?? cap, rotate: fields.keepOrder };
  return (['success', 'denial', 'rotate'] as const).filter((setting) => !given[setting]);
}

/** One zone's settings, with defaults for those left out and AKS's three validation rules. */
export function readZone(fields: ZoneFields, setting: ZoneSetting): ZoneConfig {
  const { position } = fields.forwardTo ?? fields.forwardDestination ?? setting;
  const forward = writtenAt(position, readForward(fields, setting));
  const logsAll = fields.queryLogging?.choice(['Error', 'Log']) === 'Log';
  return {
    ...bareZone(setting.name, setting.role),
    metrics: true,
    ...(logsAll ? { log: [{ zones: ['.'], classes: LOG_CLASSES, format: COMMON_LOG_FORMAT }] } : { errors: [] }),
    nsid: setting.role === 'node' ? 'localdns' : 'localdns-pod',
    inherits: leftOpen(fields),
    rotate: !fields.keepOrder?.flag(),
    ...(fields.filterAAAA?.flag() && {
      acl: [writtenAt(fields.filterAAAA.position, { zones: [setting.name], policies: [FILTER_AAAA] })],
    }),
    cache: readCache(fields, forward),
    ...(fields.hosts && { hosts: readHosts(fields.hosts, setting.name) }),
    detectLoops: true,
    forwards: [forward],
  };
}
