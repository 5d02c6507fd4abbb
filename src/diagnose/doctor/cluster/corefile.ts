import type { V1ConfigMap } from '@kubernetes/client-node';
import { MISSING_FILE } from '../../../base/files.js';
import { groupBy } from '../../../base/lists.js';
import { type Facts, FileSnapshot } from '../../../config/facts.js';
import type { Config, HostEntry, NameMatch, Target, ZoneConfig } from '../../../config/model.js';
import { SYSTEM_RESOLV_CONF } from '../../../config/resolv-conf.js';
import { formatServer } from '../../../config/server-address.js';
import { forwardFor, haveSameTargets, zoneFor } from '../../../plan/cluster-dns.js';
import { specialNamesOf } from '../../../plan/follow/agent.js';
import { type ClusterCorefile, readClusterCorefile } from '../../../plan/follow/files.js';
import { isWithinAny, type Name, parseName, REVERSE_ZONES, withoutDot } from '../../../wire/name.js';
import type { Report } from '../../report.js';
import { type Services, SYSTEM_NAMESPACE } from '../dns-services.js';
import type { AgentInCluster, Cluster } from '../installed-agents.js';

const COREFILE_MAPS = ['coredns', 'rke2-coredns-rke2-coredns'];
const DIRECTORY = '/etc/coredns';

type ConfiguredAgent = AgentInCluster & { readonly config: Config };

/** The files get the paths that our manifests and the CoreDNS pods of k3s and AKS give them, so that imports work. */
function mounted(main: V1ConfigMap, custom: V1ConfigMap | undefined): Facts {
  const files = new Map<string, string>([
    ...Object.entries(main.data ?? {}).map(([key, text]) => [`${DIRECTORY}/${key}`, text] as const),
    ...Object.entries(custom?.data ?? {}).map(([key, text]) => [`${DIRECTORY}/custom/${key}`, text] as const),
    ['/etc/hosts', ''],
    ['/dev/null', ''],
  ]);
  return {
    file: (path) => new FileSnapshot(path, files.get(path) ?? '', files.has(path) ? undefined : MISSING_FILE),
    list: (directory) =>
      [...files.keys()]
        .flatMap((path) => (path.startsWith(directory) ? [path.slice(directory.length)] : []))
        .filter((name) => !name.includes('/')),
    addresses: () => [],
    apiServer: () => '',
  };
}

/** Returns the narrowest zone that holds every name that a rule can match. */
function zoneOfMatch({ kind, text }: NameMatch): Name {
  if (kind === 'suffix') return parseName(text.replace(/^\./, '')) ?? '.';
  const plain = text.replace(/(\\?\.\??)?\$?$/, '').replaceAll('\\.', '.');
  const tail = kind === 'regex' ? /(?:^\^?|\.)((?:[a-z0-9-]+\.)*[a-z0-9-]+)$/.exec(plain)?.[1] : undefined;
  return parseName(tail ?? '.') ?? '.';
}

const podZonesOf = ({ config }: ConfiguredAgent): ZoneConfig[] =>
  config.zones.filter(({ listener }) => listener !== 'node');

/** A name is provided for if the agent sends it to CoreDNS, or the operator has chosen another answer for it. */
function isProvidedFor(name: Name, agent: ConfiguredAgent): boolean {
  const zones = podZonesOf(agent);
  const [zone, forward] = [zoneFor(zones, name), forwardFor(zones, name)];
  if (zone?.hosts?.entries.some((entry) => entry.name === name)) return true;
  if (haveSameTargets(forward, forwardFor(zones, agent.clusterDomain))) return agent.clusterDns === 'coredns';
  return (zone?.name !== '.' || name === '.') && forward?.to[0]?.kind === 'server';
}

/** Our own Service for CoreDNS comes first, because an agent may hold the address of kube-dns. */
async function corednsAddress(services: Services): Promise<string> {
  const { address } = (await services.named(SYSTEM_NAMESPACE, 'node-local-dns-coredns')) ?? (await services.kubeDns());
  return address ?? 'ADDRESS OF COREDNS';
}

/** An agent that does not follow the Corefile needs a zone for each of its names. */
async function checkBypass(
  services: Services,
  corefile: ClusterCorefile,
  agent: ConfiguredAgent,
  report: Report,
): Promise<void> {
  const special = specialNamesOf(corefile).flatMap(({ names = [], zones = [], matches = [] }) => [
    ...names.filter((name) => !name.startsWith('*') && !isWithinAny(name, REVERSE_ZONES)),
    ...zones,
    ...matches.map(zoneOfMatch),
  ]);
  const bypassed = [...new Set(special)].filter((name) => !isProvidedFor(name, agent));
  if (bypassed.length === 0) {
    report.pass("the agent bypasses nothing that the cluster's Corefile defines");
    return;
  }
  const destination =
    agent.clusterDns === 'coredns'
      ? { forwardDestination: 'ClusterCoreDNS' }
      : { forwardTo: [await corednsAddress(services)] };
  for (const zone of bypassed) {
    const block = `"${withoutDot(zone)}": ${JSON.stringify({ ...destination, cacheDurationInSeconds: 30 })}`;
    const exists = podZonesOf(agent).some(({ name }) => name === zone);
    report.find(
      'corefile-bypassed',
      `the cluster's Corefile defines names in ${withoutDot(zone)}, which this agent would not send to CoreDNS`,
      `install with NEARDNS_CLUSTER_COREFILE as the manifests set it, or ${exists ? 'put this in' : 'add this to'} kubeDNSOverrides:\n${block}`,
    );
  }
}

function serverBlock(name: Name, entries: readonly HostEntry[], to: readonly Target[]): string {
  const hosts = entries.map((entry) => `        ${entry.address} ${withoutDot(entry.name)}\n`).join('');
  const targets = to.map((target) => (target.kind === 'server' ? formatServer(target) : SYSTEM_RESOLV_CONF));
  const serverName = to.flatMap((target) => (target.kind === 'server' && target.tls?.serverName) || []).at(0);
  const options = `        policy sequential\n${serverName ? `        tls_servername ${serverName}\n` : ''}`;
  const hostsBlock = hosts && `    hosts /dev/null {\n${hosts}        fallthrough\n    }\n`;
  return `${withoutDot(name)}:53 {\n${hostsBlock}    cache 30\n    forward . ${targets.join(' ')} {\n${options}    }\n}`;
}

/** Where CoreDNS is the fallback, the agent's own zones and hosts vanish whenever a node fails open. */
function checkFallback(corefile: ClusterCorefile, agent: ConfiguredAgent, report: Report): void {
  const isInCorefile = ({ name, address }: HostEntry): boolean =>
    zoneFor(corefile.zones, name)?.hosts?.entries.some((entry) => entry.name === name && entry.address === address) ??
    false;
  const missing = podZonesOf(agent).flatMap(({ name, hosts, forwards }): [Name, string][] => {
    const to = forwards[0]?.to ?? [];
    const entries = hosts?.entries ?? [];
    if (name !== '.' && to.some(({ kind }) => kind === 'server')) {
      const isKnown = zoneFor(corefile.zones, name)?.name === name || forwardFor(corefile.zones, name)?.from === name;
      return isKnown && entries.every(isInCorefile) ? [] : [[name, serverBlock(name, entries, to)]];
    }
    // The root block is there already, so each host gets a block of its own.
    return groupBy(entries, (entry) => entry.name)
      .filter((same) => !same.every(isInCorefile))
      .map((same) => {
        const [{ name: host }] = same;
        return [host, serverBlock(host, same, forwardFor(corefile.zones, host)?.to ?? [{ kind: 'node' }])];
      });
  });
  for (const [name, block] of missing) {
    const exists = corefile.zones.some((zone) => zone.name === name);
    report.find(
      'fallback-differs',
      `CoreDNS does not know ${withoutDot(name)} as the agent does, so its answers change when a node fails open`,
      `${exists ? 'put this in place of that block in' : 'add this to'} the cluster's Corefile:\n${block}`,
    );
  }
  if (missing.length === 0) report.pass("CoreDNS, which is the fallback, knows the agent's zones and hosts");
}

export async function checkCorefile(
  { reader, services }: Cluster,
  agent: AgentInCluster,
  report: Report,
): Promise<void> {
  const maps = await Promise.all(
    [...COREFILE_MAPS, 'coredns-custom'].map((name) =>
      reader.get<V1ConfigMap>(`/api/v1/namespaces/${SYSTEM_NAMESPACE}/configmaps/${name}`),
    ),
  );
  const custom = maps.pop();
  const main = maps.find((map) => map?.data?.Corefile);
  const follow = { corefile: `${DIRECTORY}/Corefile`, kubeDns: [] };
  const corefile =
    main && readClusterCorefile({ role: 'agent', clusterDomain: agent.clusterDomain, follow }, mounted(main, custom));
  if (!corefile) {
    report.skip("the cluster's Corefile", 'kube-system has no ConfigMap coredns');
    return;
  }
  for (const { zone, reason } of corefile.foreign)
    report.skip(`names in ${withoutDot(zone)}, for which CoreDNS must keep running`, reason);
  if (agent.followsCorefile) report.pass("the agent follows the cluster's Corefile");
  if (agent.followsCorefile && agent.clusterDns === 'resolver') return;
  const { config } = agent;
  if (!config) throw new Error("the agents' configuration is not known, so the two cannot be compared");
  if (!agent.followsCorefile) await checkBypass(services, corefile, { ...agent, config }, report);
  if (agent.clusterDns !== 'resolver') checkFallback(corefile, { ...agent, config }, report);
}
