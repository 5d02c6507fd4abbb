import type { MaybeAsync } from '../../base/maybe-async.js';
import { pauseIfDue } from '../../base/slices.js';
import { isWithinAny, type Name, parseName, reverseName } from '../../wire/name.js';
import type { Files } from '../files.js';
import { hostsLines } from '../hosts-file.js';
import type { NameMatch, NameSet, ZoneConfig } from '../model.js';
import { textOf } from './cluster-corefile.js';
import type { Statement } from './syntax.js';

// These lists are the proof behind both shortcuts. Whatever is not on them sends its names to CoreDNS, so a new plugin
// or option needs no entry here to be answered rightly.

const words = (text: string): string[] => text.split(/\s+/);

/** These directives set up CoreDNS's own process. */
export const PROCESS = words('bind debug health multisocket pprof prometheus ready reload timeouts trace');

/** These directives change no answer to an ordinary query, however they are written. */
export const INERT = [...PROCESS, ...words('cancel chaos dnstap errors loop metadata nsid root tls transfer')];

/** These plugins come after `kubernetes` in every release of CoreDNS, so they see only the names that it passes on. */
export const BEHIND_RECORDS = words('auto erratic etcd file forward grpc proxy secondary whoami');

/** These arguments name the zones that a directive is limited to. Any other directive may touch its whole block. */
export const ZONE_ARGUMENTS = new Map<string, readonly [start: number, end?: number]>([
  ...words('auto dnssec etcd k8s_external k8s_gateway kubernetes multicluster secondary').map(
    (name) => [name, [0]] as const,
  ),
  ...words('forward grpc proxy').map((name) => [name, [0, 1]] as const),
  ['file', [1]],
  ['hosts', [1]],
  ['template', [2]],
]);

interface Form {
  /** The options that the directive may have. Without this list, it may have any that its reader takes. */
  readonly options?: readonly string[];
  /**
   * Returns the names that the line answers or changes, or nothing if that cannot be told. A form without this
   * function is a setting, which the shortcuts keep.
   */
  namesOf?(read: ZoneConfig, files: Files): MaybeAsync<NameSet | undefined>;
}

/** A suffix such as `.corp.example.` or `corp.example.` can match only below its first dot. */
function zonesOfMatch({ kind, text }: NameMatch): Name[] {
  return [(kind === 'suffix' && parseName(text.slice(text.indexOf('.') + 1))) || '.'];
}

async function namesOfHosts({ hosts }: ZoneConfig, files: Files): Promise<NameSet | undefined> {
  if (!hosts?.file) return undefined;
  const file = files.snapshot(hosts.file);
  const names: Name[] = [];
  const zones = hosts.zones.filter((zone) => !isWithinAny(zone, hosts.fallthrough));
  let hasSlip = file.fault !== undefined;
  const onSlip = (): void => {
    hasSlip = true;
  };
  for (const lines of [hosts.entries.map((entry) => [entry]), hostsLines(file.pieces, onSlip)]) {
    for (const entries of lines) {
      for (const { name, address } of entries) {
        names.push(name, reverseName(address));
        if (name.startsWith('*.')) zones.push(name.slice(2) || '.');
      }
      await pauseIfDue();
    }
  }
  // CoreDNS may serve a name that our reader has skipped.
  return hasSlip ? undefined : { names, zones };
}

export const FORMS = new Map<string, Form>(
  Object.entries({
    acl: {},
    bufsize: {},
    cache: { options: words('denial disable keepttl prefetch serve_stale servfail success') },
    kubernetes: {
      options: words(`apiserver_burst apiserver_max_inflight apiserver_qps endpoint_pod_names fallthrough ignore labels
        namespace_labels namespaces noendpoints pods resyncperiod startup_timeout ttl upstream`),
    },
    loadbalance: { options: [] },
    log: {},
    forward: {
      options: words(`except expire failfast_all_unhealthy_upstreams health_check max_age max_concurrent max_fails
        max_idle_conns policy prefer_udp`),
      namesOf: ({ forwards }) => ({ zones: forwards.flatMap(({ except }) => except) }),
    },
    hosts: { namesOf: namesOfHosts },
    rewrite: {
      namesOf({ rewrites: [rule] }) {
        if (!('match' in rule)) return undefined;
        const { match } = rule;
        return match.kind === 'exact'
          ? { names: [match.text] }
          : { matches: [{ ...match, zones: zonesOfMatch(match) }] };
      },
    },
    template: {
      namesOf: ({ templates: [{ zones, patterns, fallthrough }] }) =>
        patterns.length > 0 && zones.every((zone) => isWithinAny(zone, fallthrough))
          ? { matches: patterns.map((text) => ({ kind: 'regex', text, zones })) }
          : { zones },
    },
  } satisfies Record<string, Form>),
);

/** CoreDNS sees our address in place of the pod's, and sees no query that we answer. That matters to these lines. */
const CLIENT_LINES =
  /^((acl|dnstap|firewall|geoip|log|ratelimit|rrl|transfer|tsig|view|whoami)( |$)|autopath .*@|rewrite .*\bedns0\b.*(subnet|\{)|template .*(\.Remote|\.Meta|client_ip))/s;

export const dependsOnClient = (line: Statement): boolean => CLIENT_LINES.test(textOf(line));
