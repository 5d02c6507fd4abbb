import { groupBy } from '../../../base/lists.js';
import type { RetiredCorefile } from '../../../config/corefile/retired.js';
import { namesWithin, type Survey } from '../../../config/corefile/survey.js';
import type { Config, HostEntry, Target, ZoneConfig } from '../../../config/model.js';
import { SYSTEM_RESOLV_CONF } from '../../../config/resolv-conf.js';
import { formatServer } from '../../../config/server-address.js';
import { forwardFor, haveSameTargets, zoneFor } from '../../../plan/cluster-dns.js';
import { isWithinAny, type Name, REVERSE_ZONES, withoutDot } from '../../../wire/name.js';
import { zoneOfMatch } from '../../name-match.js';
import type { Report } from '../../report.js';
import { type Services, SYSTEM_NAMESPACE } from '../dns-services.js';
import type { AgentInCluster } from '../installed-agents.js';

// These checks compare the agent's own zones with the Corefile's, where neither follows the other.

type ConfiguredAgent = AgentInCluster & { readonly config: Config };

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
export async function checkBypass(
  services: Services,
  survey: Survey,
  agent: ConfiguredAgent,
  report: Report,
): Promise<void> {
  const special = survey.zones
    .flatMap(({ name, claims }) => claims.map(({ names }) => namesWithin(names, name)))
    .flatMap(({ names, zones, matches }) => [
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

/** Returns a block for each of these zones and hosts that the Corefile lacks. */
export function missingBlocks(corefile: RetiredCorefile, zones: readonly ZoneConfig[]): [Name, string][] {
  const isInCorefile = ({ name, address }: HostEntry): boolean =>
    zoneFor(corefile.zones, name)?.hosts?.entries.some((entry) => entry.name === name && entry.address === address) ??
    false;
  return zones.flatMap(({ name, hosts, forwards }): [Name, string][] => {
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
}

export function pasteInto({ zones }: RetiredCorefile, name: Name, block: string): string {
  const exists = zones.some((zone) => zone.name === name);
  return `${exists ? 'put this in place of that block in' : 'add this to'} the cluster's Corefile:\n${block}`;
}

/** Where CoreDNS is the fallback, the agent's own zones and hosts vanish whenever a node fails open. */
export function checkFallback(corefile: RetiredCorefile, agent: ConfiguredAgent, report: Report): void {
  const missing = missingBlocks(corefile, podZonesOf(agent));
  for (const [name, block] of missing) {
    report.find(
      'fallback-differs',
      `CoreDNS does not know ${withoutDot(name)} as the agent does, so its answers change when a node fails open`,
      pasteInto(corefile, name, block),
    );
  }
  if (missing.length === 0) report.pass("CoreDNS, which is the fallback, knows the agent's zones and hosts");
}
