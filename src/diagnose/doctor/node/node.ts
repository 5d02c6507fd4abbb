import type { Status } from '../../../admin/status.js';
import { formatEndpoint, isLoopback, isWildcard } from '../../../base/address.js';
import type { Config } from '../../../config/model.js';
import { readFacts } from '../../../daemon/facts.js';
import { readIptables } from '../../../host/iptables/iptables.js';
import { describeIpvsClash, heldByIpvs, IPVS_ADVICE, IPVS_LINK } from '../../../host/ipvs.js';
import type { HostOptions } from '../../../host/keeper.js';
import { type LinkState, readLinks } from '../../../host/link.js';
import { livingAmong } from '../../../host/presence.js';
import { runCommand as run } from '../../../host/run.js';
import { parseInstalledRules } from '../../../host/table/installed-rules.js';
import { listTable } from '../../../host/table/table.js';
import { compile } from '../../../plan/compile.js';
import type { Plan } from '../../../plan/plan.js';
import type { Settings } from '../../../plan/settings.js';
import type { Report } from '../../report.js';
import { agentExists, type RunningAgent } from '../../running-agent.js';
import { checkFirewall, listNftTables } from '../firewall/firewall.js';
import type { NftTable } from '../firewall/nft-reader.js';
import { reportFollowing, reportInvalidCorefile } from '../following.js';
import { checkFailOpen, checkLease, checkLink, checkRules, checkUntracked } from './installation.js';
import { checkClusterDns, checkListeners, checkPodsPath, checkUpstreams } from './paths.js';
import { checkPorts } from './ports.js';
import { checkSameAnswers } from './same-answers.js';
import { checkResolvConf } from './servers.js';

interface HostFacts {
  /** An agent's process exists, though it may be frozen or have another state directory. */
  readonly agentLives: boolean;
  /** Something should answer on the listeners: an agent, or the kernel's fallback. */
  readonly installed: boolean;
}

async function proxyMode(links: readonly LinkState[], tables: readonly NftTable[] = []): Promise<string> {
  if (links.some(({ name }) => name === IPVS_LINK)) return 'IPVS';
  if (tables.some(({ name }) => name === 'kube-proxy')) return 'nftables';
  const listings = await readIptables(run, 4, 'nat');
  if (listings.some(({ rules }) => rules.some((rule) => rule.includes('KUBE-SERVICES')))) return 'iptables';
  throw new Error('none of its rules are on this node, as under an eBPF replacement');
}

async function checkHost(host: HostOptions, plan: Plan, agent: RunningAgent, report: Report): Promise<HostFacts> {
  const listeners = plan.listeners
    .map(({ endpoint }) => endpoint)
    .filter(({ address }) => !isLoopback(address) && !isWildcard(address));
  const links = await report.attempt('the link and its addresses', () => readLinks(run));
  const table = await report.attempt('our rules and the lease', async () => ({ listing: await listTable(run) }));
  const listing = table?.listing;
  const hasAddress = links?.some(
    ({ name, addresses }) => name === host.link && listeners.some(({ address }) => addresses.includes(address)),
  );
  const installed = Boolean(agentExists(agent) || listing || hasAddress);
  if (!installed) report.skip('the link, rules, lease and conntrack', 'the agent is not installed on this node yet');
  if (installed && links) checkLink(host.link, links, listeners, report);
  if (installed && table && host.manageRules) checkRules(listing, listeners, report);
  const serving = installed && plan.config.mode === 'Required';
  const leased = serving && listing ? await report.attempt('the lease', () => checkLease(listing, run, report)) : true;
  if (installed && !serving)
    report.skip('the lease and conntrack', `in the mode ${plan.config.mode} the agent holds no lease`);
  if (installed && !host.manageRules) report.skip('our rules', 'the agent is set not to keep any');
  const untracked = host.notrack && agent.status?.host?.notrack !== false;
  if (serving && untracked && !leased) report.skip('conntrack', 'diverted queries are tracked by design');
  for (const listener of serving && leased && untracked ? listeners : []) {
    await report.attempt('conntrack', () => checkUntracked(listener, run, report));
  }
  const tables = await report.attempt('other firewall tables', () => listNftTables(run));
  if (tables) await checkFirewall(listeners, !untracked, tables, run, report);
  const mode = links && (await report.attempt("kube-proxy's mode", () => proxyMode(links, tables)));
  if (mode) report.pass(`kube-proxy's rules on this node are those of its ${mode} mode`);
  const addresses = listeners.map(({ address }) => address);
  for (const address of links ? await heldByIpvs(run, addresses) : [])
    report.find('ipvs-takeover', describeIpvsClash(address), IPVS_ADVICE);
  return {
    installed,
    agentLives: livingAmong(parseInstalledRules(listing?.rules ?? '').map((rule) => rule.agent)).length > 0,
  };
}

function checkAgent(
  { configuration, upstreams, host, records, routes, objections, listFaults = [] }: Status,
  report: Report,
): void {
  const { corefileError } = configuration;
  if (corefileError === undefined) reportFollowing(routes, objections, report);
  else reportInvalidCorefile(corefileError, report);
  const [fault, fix = 'correct it'] = configuration.rejection?.split('\n')[0].split('. Fix: ') ?? [];
  if (fault !== undefined)
    report.find(
      'config-rejected',
      `the agent has refused its configuration: ${fault}`,
      `${fix}; "neardns status" lists every fault`,
    );
  for (const [listFault, listFix] of listFaults.map((each) => each.split('. Fix: ')))
    report.find('list-faulty', `a filter's list is served as it last was: ${listFault}`, listFix);
  for (const { address } of upstreams.filter(({ looping }) => looping)) {
    report.find(
      'loop',
      `forwarding loop: the upstream ${address} sends the agent's queries back to it`,
      'point that server, or the agent, at another',
    );
  }
  if (host) checkFailOpen(host, report);
  for (const { ageSeconds } of records.filter(({ live }) => !live)) {
    report.find(
      'records-old',
      `the cluster's records are ${Math.round(ageSeconds)}s old`,
      'the log says why the API server or the file cannot be read',
    );
  }
}

export async function checkNode(
  settings: Settings,
  config: Config,
  agent: RunningAgent,
  report: Report,
): Promise<void> {
  const plan = await compile(config, settings, await readFacts(config, settings));
  const own = plan.listeners.map(({ endpoint }) => endpoint);
  if (agent.status) checkAgent(agent.status, report);
  else if (agentExists(agent)) report.find('agent-silent', agent.failure.reason, 'restart its pod');
  else report.skip("the agent's own state, and forwarding loops through it", agent.failure.reason);

  if (!settings.host) report.skip('the link, rules, lease and firewall', 'the agent runs with --no-host-setup');
  const facts = settings.host && (await checkHost(settings.host, plan, agent, report));
  const agentLives = agentExists(agent) || facts?.agentLives;
  const holdsDnsPorts = agentLives && (config.mode === 'Required' || settings.host !== undefined);
  const unheld = plan.http
    .map(({ endpoint }) => endpoint)
    .filter((endpoint) => !agentLives || agent.status?.takenPorts.includes(formatEndpoint(endpoint)));
  await report.attempt('port clashes', () => checkPorts(holdsDnsPorts ? [] : own, unheld, report));

  const upstreams =
    (await report.attempt("the node's nameservers", () => checkResolvConf(settings, own, report))) ?? [];
  await Promise.all([
    checkUpstreams(plan, upstreams, agent.status, report),
    checkClusterDns(plan, settings, agent.status, report),
    facts?.installed || holdsDnsPorts ? checkListeners(plan, settings, report) : undefined,
    holdsDnsPorts ? checkSameAnswers(plan, agent.status?.pool, report) : undefined,
    checkPodsPath(plan, settings, { status: agent.status, upstreams }, report),
  ]);
  // Most causes have a finding of their own, which says more.
  if (agent.status?.ready === false && report.findings.length === 0)
    report.find('not-ready', `the agent is not ready: ${agent.status.whyNotReady.join('; ')}`, 'its log says more');
}
