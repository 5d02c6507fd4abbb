import type { ZoneConfig } from '../model.js';
import type { Block, Directive, Draft } from './directive.js';
import { readAcl } from './readers/acl.js';
import { checkAutopath, readAutopath } from './readers/autopath.js';
import { readCache } from './readers/cache.js';
import { readDns64 } from './readers/dns64.js';
import { readFile } from './readers/file.js';
import { readForward } from './readers/forward.js';
import { readHeader } from './readers/header.js';
import { readHosts } from './readers/hosts.js';
import { checkExternal, readExternal } from './readers/k8s-external.js';
import { readKubernetes } from './readers/kubernetes.js';
import { checkMetadata, readErrors, readLog } from './readers/logging.js';
import { readRewrite } from './readers/rewrite.js';
import {
  readBind,
  readBufsize,
  readChaos,
  readHealth,
  readLoadBalance,
  readNsid,
  readPrometheus,
  readReady,
  readReload,
} from './readers/server.js';
import { readTemplate } from './readers/template.js';
import { readCancel, readTimeouts } from './readers/timeouts.js';

/** Everything that is known about one directive, except for its place among the stages. */
export interface DirectiveSyntax {
  /** Reads the directive into its block. A slow reader is async. We do not support a directive without one. */
  readonly read?: (directive: Directive, block: Block) => unknown;
  /** Reports, or settles, what can be judged only once the whole block is read. */
  readonly check?: (directive: Directive, zone: Draft<ZoneConfig>) => void;
  /** A block may give the directive more than once. */
  readonly repeatable?: boolean;
  /** The directive switches on no stage, so this field of the zone shows whether it is on. */
  readonly field?: keyof ZoneConfig;
  /** A directive that we do not support may be no part of CoreDNS either. */
  readonly origin?: 'outside' | 'removed';
}

/** Makes the reader of a directive that gives one field of the zone its value. */
export function sets<Field extends keyof ZoneConfig>(
  field: Field,
  readValue: (directive: Directive, zone: ZoneConfig) => ZoneConfig[Field],
): DirectiveSyntax['read'] {
  return (directive, { zone }) => {
    zone[field] = readValue(directive, zone);
  };
}

type ListField = 'acl' | 'forwards' | 'log' | 'rewrites' | 'templates';
type ItemOf<Field extends ListField> = NonNullable<ZoneConfig[Field]>[number];

/** Makes the reader of a directive whose lines add to a list. The list grows in place, because it may be long. */
function adds<Field extends ListField>(
  field: Field,
  readItems: (directive: Directive) => ItemOf<Field> | ItemOf<Field>[],
): DirectiveSyntax['read'] {
  return (directive, { zone }) => {
    const list = (zone[field] ?? []) as unknown[];
    list.push(...[readItems(directive)].flat());
    Object.assign(zone, { [field]: list });
  };
}

function readSwitch(directive: Directive): true {
  directive.skipSurplus();
  return true;
}

const withoutEffect = (advice: string) => (directive: Directive) => directive.withoutEffect(advice);
const each = (names: string, syntax: DirectiveSyntax) =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, syntax]));
const repeatable = true;

// biome-ignore format: Each directive keeps a line of its own.
export const DIRECTIVES = new Map<string, DirectiveSyntax>(Object.entries({
  acl: { read: adds('acl', readAcl), repeatable },
  any: { read: sets('any', readSwitch), repeatable },
  autopath: { read: sets('autopath', readAutopath), check: checkAutopath },
  bind: { read: readBind, repeatable },
  bufsize: { read: readBufsize, repeatable, field: 'maxUdpSize' },
  cache: { read: sets('cache', readCache) },
  cancel: { read: sets('cancelAfterMs', readCancel), repeatable },
  chaos: { read: sets('chaos', readChaos), repeatable, field: 'chaos' },
  debug: { read: withoutEffect('use "neardns tail" and "neardns explain"'), repeatable },
  dns64: { read: sets('dns64', readDns64), repeatable },
  errors: { read: sets('errors', readErrors), field: 'errors' },
  file: { read: readFile, repeatable },
  forward: { read: adds('forwards', readForward), repeatable },
  header: { read: sets('header', readHeader), repeatable },
  health: { read: readHealth, repeatable },
  hosts: { read: readHosts },
  k8s_external: { read: sets('external', readExternal), check: checkExternal, repeatable },
  kubernetes: { read: sets('kubernetes', readKubernetes) },
  loadbalance: { read: readLoadBalance, repeatable, field: 'rotate' },
  local: { read: sets('local', readSwitch), repeatable },
  log: { read: adds('log', readLog), repeatable, field: 'log' },
  loop: { read: sets('detectLoops', () => true), field: 'detectLoops' },
  metadata: { read: sets('metadata', (line) => line.zones(line.context.zones)), check: checkMetadata, field: 'metadata' },
  minimal: { read: sets('minimal', () => true), repeatable },
  multisocket: { read: withoutEffect('one thread serves every socket') },
  nsid: { read: sets('nsid', readNsid), field: 'nsid' },
  pprof: { read: withoutEffect("it profiles Go's runtime") },
  prometheus: { read: readPrometheus, field: 'metrics' },
  ready: { read: readReady },
  reload: { read: readReload, repeatable },
  rewrite: { read: adds('rewrites', (line) => readRewrite(line) ?? []), repeatable },
  // The directives that name files look `root` up themselves.
  root: { read: (line) => line.word('a directory'), repeatable },
  template: { read: adds('templates', readTemplate), repeatable },
  timeouts: { read: sets('timeouts', readTimeouts), repeatable, field: 'timeouts' },
  trace: { read: withoutEffect('no spans are sent; use "neardns tail" and "neardns explain"'), repeatable },
  whoami: { read: sets('whoami', () => true), repeatable },

  // We do not support the directives from here on.
  proxy: { origin: 'removed' },
  ...each(`auto azure clouddns dnssec dnstap erratic etcd geoip grpc grpc_server https https3 nomad on proxyproto quic
    route53 secondary sign tls transfer tsig view`, {}),
  ...each(`alias alternate blocklist consul dynamicforward fanout federation finalize firewall k8s_gateway kubenodes
    kubepods kubernetai lighthouse mdns multicluster ratelimit records redis rrl unbound`, { origin: 'outside' }),
} satisfies Record<string, DirectiveSyntax>));

export const supportedDirectives = (): string[] => [...DIRECTIVES].flatMap(([name, { read }]) => (read ? [name] : []));

/** The directives that would give this zone, which has these stages. */
export function directivesOf(zone: ZoneConfig, stages: readonly string[]): string[] {
  const isOn = (name: string, { field }: DirectiveSyntax): boolean => {
    if (!field) return stages.includes(name);
    // A bare `errors` is an empty list of rules, but a zone without `log` has an empty list too.
    return field === 'log' ? zone.log.length > 0 : Boolean(zone[field]);
  };
  return [...DIRECTIVES].flatMap(([name, syntax]) => (isOn(name, syntax) ? [name] : []));
}
