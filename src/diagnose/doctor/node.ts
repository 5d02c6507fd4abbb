import { type Layout, layOut } from '../../app/layout.js';
import type { Settings } from '../../app/settings.js';
import type { Status } from '../../app/status.js';
import { type Endpoint, formatEndpoint, isLoopback, isWildcard } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import type { Config, Server } from '../../config/model.js';
import { parseClaims } from '../../host/claims.js';
import { readIptables } from '../../host/iptables.js';
import type { HostOptions } from '../../host/keeper.js';
import { IPVS_LINK, type LinkState, readLinks, refuseIpvsTakeover } from '../../host/link.js';
import { livingAmong } from '../../host/presence.js';
import { runCommand as run } from '../../host/run.js';
import { listTable } from '../../host/table.js';
import type { Report } from '../report.js';
import type { RunningAgent } from '../running-agent.js';
import { checkFirewall, listNftTables } from './firewall.js';
import { checkLease, checkLink, checkRules, checkUntracked } from './installation.js';
import type { NftTable } from './nft-reader.js';
import { checkPorts } from './ports.js';
import { checkClusterName, checkResolvConf, checkUpstream, tryQuery } from './servers.js';

interface HostFacts {
  /** An agent's process exists, though it may be frozen or have another state directory. */
  readonly agentLives: boolean;
  /** Something should answer on the listeners: an agent, or the kernel's fallback. */
  readonly installed: boolean;
}

async function proxyMode(links: readonly LinkState[], tables: readonly NftTable[]): Promise<string | undefined> {
  if (links.some(({ name }) => name === IPVS_LINK)) return 'IPVS';
  if (tables.some(({ name }) => name === 'kube-proxy')) return 'nftables';
  const listings = await readIptables(run, 4, 'nat').catch(() => []);
  return listings.some(({ rules }) => rules.some((rule) => rule.includes('KUBE-SERVICES'))) ? 'iptables' : undefined;
}

async function checkProxy(
  links: readonly LinkState[],
  tables: readonly NftTable[],
  listeners: readonly Endpoint[],
  report: Report,
): Promise<void> {
  const mode = await proxyMode(links, tables);
  if (mode) report.pass(`kube-proxy runs in ${mode} mode`);
  else
    report.skip(
      "kube-proxy's mode",
      'none of its rules are on this node. With an eBPF replacement, failing open is untested',
    );
  if (mode === 'IPVS') report.skip('failing open', 'it is untested under IPVS');
  try {
    refuseIpvsTakeover(
      links,
      listeners.map(({ address }) => address),
    );
  } catch (error) {
    const [message, fix] = messageOf(error).split('. ');
    report.find('ipvs-takeover', message, fix);
  }
}

async function checkHost(host: HostOptions, layout: Layout, agent: RunningAgent, report: Report): Promise<HostFacts> {
  const listeners = layout.listeners
    .map(({ endpoint }) => endpoint)
    .filter(({ address }) => !isLoopback(address) && !isWildcard(address));
  const links = await report.attempt('the link and its addresses', () => readLinks(run));
  const table = await report.attempt('our rules and the lease', async () => ({ listing: await listTable(run) }));
  const listing = table?.listing;
  const hasAddress = links?.some(
    ({ name, addresses }) => name === host.link && listeners.some(({ address }) => addresses.includes(address)),
  );
  const installed = Boolean(agent.status || agent.silent || listing || hasAddress);
  if (!installed) report.skip('the link, rules, lease and conntrack', 'the agent is not installed on this node yet');
  if (installed && links) checkLink(host.link, links, listeners, report);
  if (installed && table && host.manageRules) checkRules(listing, listeners, report);
  const serving = installed && layout.config.mode === 'Required';
  const leased = serving && listing ? await report.attempt('the lease', () => checkLease(listing, run, report)) : true;
  // Diverted queries are tracked by design.
  for (const listener of serving && leased && host.notrack ? listeners : []) {
    await report.attempt('conntrack', () => checkUntracked(listener, run, report));
  }
  const tables = await report.attempt('other firewall tables', () => listNftTables(run));
  if (tables) await checkFirewall(listeners, !host.notrack, tables, run, report);
  if (links) await checkProxy(links, tables ?? [], listeners, report);
  return {
    installed,
    agentLives: livingAmong(parseClaims(listing?.rules ?? '').map((claim) => claim.agent)).length > 0,
  };
}

function checkAgent({ configuration, upstreams, host, records }: Status, report: Report): void {
  if (configuration.rejection)
    report.find(
      'config-rejected',
      `the agent has refused its configuration: ${configuration.rejection.split('\n')[0]}`,
      'correct it; "neardns validate FILE" lists every fault',
    );
  for (const { address } of upstreams.filter(({ looping }) => looping)) {
    report.find(
      'loop',
      `forwarding loop: the upstream ${address} sends the agent's queries back to it`,
      'point that server, or the agent, at another',
    );
  }
  for (const { listener, fallback } of host?.listeners.filter(({ selfTest }) => selfTest === 'broken') ?? []) {
    report.find(
      'fallback-broken',
      `the fallback path from ${listener} to ${fallback} is broken`,
      'check that server, and that this node forwards to it',
    );
  }
  for (const { ageSeconds } of records.filter(({ live }) => !live)) {
    report.find(
      'records-old',
      `the cluster's records are ${Math.round(ageSeconds)}s old`,
      'the log says why the API server or the file cannot be read',
    );
  }
}

async function checkListeners(layout: Layout, settings: Settings, report: Report): Promise<void> {
  const checks = layout.listeners.map(async ({ endpoint, role }) => {
    const server = isWildcard(endpoint.address) ? { ...endpoint, address: '127.0.0.1' } : endpoint;
    for (const protocol of ['udp', 'tcp'] as const) {
      const result = await tryQuery(server, protocol, 'health-check.localdns.local.');
      if (typeof result === 'number') continue;
      report.find(
        'listener-silent',
        `${formatEndpoint(endpoint)} does not answer over ${protocol.toUpperCase()}: ${result}`,
        'mend the other findings first; then restart the agent',
      );
      return;
    }
    if (role === 'cluster' && settings.records === undefined)
      await checkClusterName('the listener', server, layout.cluster?.domain ?? settings.clusterDomain, report);
  });
  await Promise.all(checks);
}

/** Servers that zones name themselves, other than cluster DNS. */
function stubServers({ config, cluster }: Layout): Server[] {
  const clusterLabels = cluster?.servers.map(formatEndpoint) ?? [];
  const targets = config.zones.flatMap(({ forwards }) =>
    forwards.filter(({ from, tls }) => from === '.' && !tls.ca).flatMap(({ to }) => to),
  );
  return targets.flatMap((target) =>
    target.kind === 'server' && !clusterLabels.includes(formatEndpoint(target)) ? [target] : [],
  );
}

export async function checkNode(
  settings: Settings,
  config: Config,
  agent: RunningAgent,
  report: Report,
): Promise<void> {
  // Laid out as if it were only to be validated, so that what is missing is reported below and not thrown.
  const layout: Layout = { ...layOut({ ...config, mode: 'Disabled' }, settings), config };
  const own = layout.listeners.map(({ endpoint }) => endpoint);
  if (agent.status) checkAgent(agent.status, report);
  else if (agent.silent) report.find('agent-silent', agent.reason, 'restart its pod');
  else report.skip("the agent's own state, and forwarding loops through it", agent.reason);

  if (!settings.host) report.skip('the link, rules, lease and firewall', 'the agent runs with --no-host-setup');
  const facts = settings.host && (await checkHost(settings.host, layout, agent, report));
  const agentLives = agent.status !== undefined || agent.silent || facts?.agentLives;
  const holdsDnsPorts = agentLives && config.mode === 'Required';
  await report.attempt('port clashes', () =>
    checkPorts(holdsDnsPorts ? [] : own, agentLives ? [] : layout.http.map(({ endpoint }) => endpoint), report),
  );

  const upstreams =
    (await report.attempt("the node's nameservers", () => checkResolvConf(settings, own, report))) ?? [];
  const servers = new Map([...upstreams, ...stubServers(layout)].map((server) => [formatEndpoint(server), server]));
  const clusterDns = layout.cluster?.servers ?? settings.clusterDns;
  if (clusterDns.length === 0 && !settings.embedded)
    report.skip('cluster DNS', 'its address is not known here; give --cluster-dns');
  await Promise.all([
    ...[...servers.values()].map((server) => checkUpstream(server, report)),
    ...clusterDns.map((server) =>
      checkClusterName('cluster DNS', server, layout.cluster?.domain ?? settings.clusterDomain, report),
    ),
    facts?.installed || holdsDnsPorts ? checkListeners(layout, settings, report) : undefined,
  ]);
}
