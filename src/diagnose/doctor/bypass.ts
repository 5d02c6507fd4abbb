import type { V1ConfigMap, V1Service } from '@kubernetes/client-node';
import { zoneFor } from '../../app/layout.js';
import { UnreadableFile } from '../../base/files.js';
import { readCorefile } from '../../config/corefile/corefile.js';
import { Diagnostics } from '../../config/diagnostics.js';
import { parseHostsFile } from '../../config/hosts-file.js';
import type { Config, NameMatch, ZoneConfig } from '../../config/model.js';
import type { Sources } from '../../config/sources.js';
import { isWithinAny, type Name, parseName, REVERSE_ZONES, withoutDot } from '../../wire/name.js';
import type { ClusterReader } from '../cluster-reader.js';
import type { Report } from '../report.js';

export const SYSTEM = '/api/v1/namespaces/kube-system';
const COREFILE_MAPS = ['coredns', 'rke2-coredns-rke2-coredns'];
const DIRECTORY = '/etc/coredns';

/** Names that the cluster's CoreDNS answers in a way of its own. */
interface Customisation {
  readonly kind: 'rewrite' | 'hosts entry' | 'stub zone' | 'template';
  readonly zone: Name;
}

export interface AgentInCluster {
  readonly config: Config;
  readonly clusterDomain: Name;
  /** False if its cluster DNS is our resolver or its own engine, which do not read CoreDNS's Corefile. */
  readonly usesCoredns: boolean;
}

/** The ConfigMaps, as the CoreDNS pods of k3s and AKS mount them. */
function mounted(main: V1ConfigMap, custom: V1ConfigMap | undefined): Sources {
  const files = new Map<string, string>([
    ...Object.entries(main.data ?? {}).map(([key, text]) => [`${DIRECTORY}/${key}`, text] as const),
    ...Object.entries(custom?.data ?? {}).map(([key, text]) => [`${DIRECTORY}/custom/${key}`, text] as const),
  ]);
  return {
    read(path) {
      const text = files.get(path);
      if (text === undefined) throw new UnreadableFile(path, 'no such file');
      return text;
    },
    list: (directory) =>
      [...files.keys()]
        .flatMap((path) => (path.startsWith(directory) ? [path.slice(directory.length)] : []))
        .filter((name) => !name.includes('/')),
    exists: (path) => files.has(path),
    variable: () => undefined,
  };
}

/** The narrowest zone that holds every name that a rule can match. */
function zoneOfMatch({ kind, text }: NameMatch): Name {
  if (kind === 'exact') return text;
  if (kind === 'suffix') return parseName(text.replace(/^\./, '')) ?? '.';
  const plain = text.replace(/(\\?\.\??)?\$?$/, '').replaceAll('\\.', '.');
  const tail = kind === 'regex' ? /(?:^\^?|\.)((?:[a-z0-9-]+\.)*[a-z0-9-]+)$/.exec(plain)?.[1] : undefined;
  return parseName(tail ?? '.') ?? '.';
}

function customisationsOf(zone: ZoneConfig, sources: Sources): Customisation[] {
  const { hosts, rewrites, forwards, templates } = zone;
  const fromFile =
    hosts?.file && sources.exists(hosts.file) ? parseHostsFile(sources.read(hosts.file), () => undefined) : [];
  const of = (kind: Customisation['kind'], zones: readonly Name[]): Customisation[] =>
    zones.map((name) => ({ kind, zone: name }));
  if (zone.name !== '.' && !zone.kubernetes) return of('stub zone', [zone.name]);
  return [
    ...of(
      'rewrite',
      rewrites.flatMap((rule) => (rule.field === 'name' ? [zoneOfMatch(rule.match)] : [])),
    ),
    ...of(
      'hosts entry',
      [...(hosts?.entries ?? []), ...fromFile].map(({ name }) => name.replace(/^\*\./, '')),
    ),
    ...of(
      'stub zone',
      forwards.flatMap(({ from }) => (from === '.' ? [] : [from])),
    ),
    ...of(
      'template',
      templates.flatMap(({ zones }) => zones),
    ),
  ];
}

function isHonoured({ zone: name }: Customisation, { config, usesCoredns, clusterDomain }: AgentInCluster): boolean {
  const podZones = config.zones.filter(({ listener }) => listener !== 'node');
  const zone = zoneFor(podZones, name);
  const targets = (of: ZoneConfig | undefined): string => JSON.stringify(of?.forwards[0]?.to);
  const answersItself =
    zone?.hosts?.entries.some((entry) => entry.name === name) ||
    zone?.templates.some(({ zones }) => zones.includes(name));
  if (targets(zone) === targets(zoneFor(podZones, clusterDomain))) return usesCoredns || Boolean(answersItself);
  return Boolean(answersItself) || (zone?.name !== '.' && zone?.forwards[0]?.to[0]?.kind === 'server');
}

/** Finds what the cluster's Corefile does to names that this agent would no longer send there. */
export async function checkBypass(reader: ClusterReader, agent: AgentInCluster, report: Report): Promise<void> {
  const maps = await Promise.all(
    [...COREFILE_MAPS, 'coredns-custom'].map((name) => reader.get<V1ConfigMap>(`${SYSTEM}/configmaps/${name}`)),
  );
  const custom = maps.pop();
  const main = maps.find((map) => map?.data?.Corefile);
  if (!main) {
    report.skip("the cluster's Corefile", 'kube-system has no ConfigMap coredns');
    return;
  }
  const sources = mounted(main, custom);
  const diagnostics = new Diagnostics();
  const file = `${DIRECTORY}/Corefile`;
  // What we cannot read is reported below; the rest is still worth checking.
  const corefile = readCorefile(
    sources.read(file),
    file,
    { clusterDomain: agent.clusterDomain, sources, offline: true },
    diagnostics,
  );
  for (const { file: path, line, message } of diagnostics.list().filter(({ severity }) => severity === 'error'))
    report.skip(`${path}:${line}`, message);

  const bypassed = (corefile?.zones ?? [])
    .flatMap((zone) => customisationsOf(zone, sources))
    .filter((found) => !isHonoured(found, agent));
  const kubeDns =
    bypassed.length > 0 ? (await reader.get<V1Service>(`${SYSTEM}/services/kube-dns`))?.spec?.clusterIP : undefined;
  for (const { kind, zone } of bypassed) {
    const destination = agent.usesCoredns
      ? { forwardDestination: 'ClusterCoreDNS' }
      : { forwardTo: [kubeDns ?? 'ADDRESS OF COREDNS'] };
    const block = `"${withoutDot(zone)}": ${JSON.stringify({ ...destination, protocol: 'ForceTCP', cacheDurationInSeconds: 30 })}`;
    const isBroad = zone === '.' || zone === agent.clusterDomain || isWithinAny(zone, REVERSE_ZONES);
    report.find(
      'corefile-bypassed',
      `the ${kind} for ${withoutDot(zone)} in the cluster's Corefile would be bypassed by this agent's configuration`,
      `${isBroad ? 'put this in' : 'add this to'} kubeDNSOverrides:\n${block}`,
    );
  }
  if (bypassed.length === 0)
    report.pass("the agent bypasses no rewrite, hosts entry, template or stub zone of the cluster's Corefile");
}
