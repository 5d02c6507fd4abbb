import { fingerprint } from '../../base/digest.js';
import { format1Accesses, format1Selector } from '../../cluster/format-1.js';
import type {
  HostsConfig,
  KubernetesConfig,
  Server,
  Target,
  TemplateConfig,
  TtlLimits,
  ZoneConfig,
} from '../../config/model.js';

// Format 1 of the saved cache names a zone by a hash of release 2468990's model as JSON. This file spells that model
// out, field by field and in its order, so that today's model is free to change. Never change what it produces.

const serverOf = ({ address, port, tls }: Server) => ({ address, port, tls: tls && { serverName: tls.serverName } });
const limitsOf = ({ maxTtl, minTtl, except }: TtlLimits) => ({ maxTtl, minTtl, except });

function targetOf(target: Target): object {
  if (target.kind === 'server') return { kind: target.kind, ...serverOf(target) };
  return target.kind === 'resolvConf' ? { kind: target.kind, path: target.path } : { kind: target.kind };
}

function templateOf(template: TemplateConfig, fromCorefile: boolean): object {
  const { zones, type, patterns, rcode, answers, authority, additional, fallthrough } = template;
  const head = fromCorefile ? { class: template.class, type, zones } : { zones, class: template.class, type };
  return { ...head, patterns, rcode, answers, authority, additional, fallthrough };
}

function hostsOf({ zones, file, entries, ttl, reverse, reload, fallthrough, passOtherTypes }: HostsConfig): object {
  const listed = entries.map(({ name, address }) => ({ name, address }));
  return { zones, file, entries: listed, ttl, reverse, reload, fallthrough, passOtherTypes };
}

function kubernetesForms(config: KubernetesConfig): object[] {
  const { zones, pods, ttl, fallthrough, namespaces, endpoints, endpointPodNames, ignoreEmptyServices } = config;
  const selectors = {
    namespaceLabels: format1Selector(config.namespaceLabels),
    labels: format1Selector(config.labels),
  };
  const head = { zones, pods, ttl, fallthrough, namespaces, ...selectors };
  return format1Accesses(config.api).map((api) => ({ ...head, endpoints, endpointPodNames, ignoreEmptyServices, api }));
}

/** Where no cap was set, release 2468990 held answers for 3600 s, and denials for 3600 s (agent) or 1800 s (resolver). */
function earlierForms(zone: ZoneConfig): ZoneConfig[] {
  const { cache, inherits } = zone;
  if (!cache || !inherits?.includes('success')) return [];
  const success = { ...cache.success, maxTtl: 3600, except: [] };
  return [3600, 1800].map((maxTtl) => ({
    ...zone,
    inherits: undefined,
    cache: { ...cache, success, denial: { ...success, maxTtl } },
  }));
}

/**
 * The names under which format 1 may hold this zone's entries.
 * @param servers The present servers of each target of the zone's forwards.
 * @param recordsFile The value of `--records`.
 */
export function format1Names(
  zone: ZoneConfig,
  servers: readonly (readonly Server[])[],
  recordsFile: string | undefined,
): string[] {
  // Release 2468990 lacked these stages, so it saved no answer that they had made.
  if (zone.files || zone.external || zone.header || zone.minimal) return [];
  const { listener, name, cache, hosts, kubernetes } = zone;
  const fromCorefile = typeof listener !== 'string';
  const head = [
    fromCorefile ? { bind: listener.bind, except: listener.except, port: listener.port } : listener,
    name,
    cache && [cache.zones, limitsOf(cache.success), limitsOf(cache.denial), cache.uniformTtl],
    zone.templates.map((template) => templateOf(template, fromCorefile)),
    hosts && hostsOf(hosts),
  ];
  const forwards = zone.forwards.map(({ from, except, to }) => [from, except, to.map(targetOf)]);
  const destinations = JSON.stringify([servers.map((list) => list.map(serverOf)), kubernetes && recordsFile]);
  const names = (kubernetes ? kubernetesForms(kubernetes) : [undefined]).map((form) =>
    fingerprint([fingerprint([...head, form, forwards]), destinations]).slice(0, 16),
  );
  return [...names, ...earlierForms(zone).flatMap((earlier) => format1Names(earlier, servers, recordsFile))];
}
