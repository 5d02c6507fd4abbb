import { readFileSync } from 'node:fs';
import type { Status } from '../../../admin/status.js';
import { type Endpoint, familyOf, formatEndpoint } from '../../../base/address.js';
import { HEALTH_CHECK_NAME } from '../../../config/defaults.js';
import type { LinkState } from '../../../host/link.js';
import { CommandFailed, type Run } from '../../../host/run.js';
import { parseInstalledRules, sameListener } from '../../../host/table/installed-rules.js';
import { TABLE } from '../../../host/table/rules/state.js';
import type { TableListing } from '../../../host/table/table.js';
import type { Report } from '../../report.js';
import { tryQuery } from './servers.js';

const RESTORES = 'a running agent restores this within seconds; if it does not, read its log, or restart its pod';

export function checkLink(
  name: string,
  links: readonly LinkState[],
  listeners: readonly Endpoint[],
  report: Report,
): void {
  const link = links.find((candidate) => candidate.name === name);
  const missing = [...new Set(listeners.map(({ address }) => address))].filter(
    (address) => !links.some(({ addresses }) => addresses.includes(address)),
  );
  if (!link && missing.length > 0)
    report.find('link-missing', `the link ${name} is missing, and with it ${missing.join(', ')}`, RESTORES);
  else if (link && !link.up) report.find('link-down', `the link ${name} is down`, RESTORES);
  else if (missing.length > 0)
    report.find('address-missing', `the address ${missing.join(', ')} is missing from the link ${name}`, RESTORES);
  else if (link) report.pass(`the link ${name} is up, and the listeners' addresses are in place`);
  else report.skip(`the link ${name}`, "there is none, and other links hold the listeners' addresses");
}

export function checkRules(listing: TableListing | undefined, listeners: readonly Endpoint[], report: Report): void {
  if (!listing) {
    report.find(
      'rules-missing',
      `the nftables table ${TABLE} is missing: queries are tracked, and nothing fails open`,
      RESTORES,
    );
    return;
  }
  const installed = parseInstalledRules(listing.rules);
  for (const listener of listeners) {
    const found = installed.find((candidate) => sameListener(candidate, { listener }));
    const label = formatEndpoint(listener);
    const has = (rule: string) => listing.rules.includes(rule);
    const takesQueries = has(`daddr ${listener.address} th dport ${listener.port} iif != "lo"`);
    const passesReplies = has(`saddr ${listener.address} th sport`);
    if (!found || !takesQueries || !passesReplies)
      report.find('rules-missing', `the table ${TABLE} lacks rules for ${label}`, RESTORES);
    else if (found.fallbacks.length > 0)
      report.pass(`${label} has its rules, and falls back to ${found.fallbacks.map(formatEndpoint).join(', ')}`);
    else
      report.find(
        'cannot-fail-open',
        `${label} has no fallback, so it goes silent when the agent does`,
        '"neardns status" says why; it needs a server of the same address family that pods can reach',
      );
  }
}

export function checkFailOpen(host: NonNullable<Status['host']>, report: Report): void {
  for (const { listener } of host.listeners.filter(({ fallback, selfTest }) => fallback && selfTest === 'untested'))
    report.skip(`the fallback path from ${listener}`, 'the agent has not tested it yet');
  for (const { listener, fallback } of host.listeners.filter(({ selfTest }) => selfTest === 'broken')) {
    const fix = 'check that server, and that this node forwards to it';
    report.find('fallback-broken', `the fallback path from ${listener} to ${fallback} is broken`, fix);
  }
  for (const { description } of host.missingFeatures)
    report.find(
      'kernel-feature-missing',
      description,
      'load that module on the node, if its kernel has it, and restart the agent; everything else works without it',
    );
  if (host.podsBlocked)
    report.find(
      'pods-blocked',
      'a firewall or a route keeps some pods from the agent, so their queries are diverted',
      `"nft list table ${TABLE}" shows them in the set silent4 or silent6; unless they are barred on purpose, let them reach the listeners`,
    );
}

/** Asks the kernel rather than the agent, which may be the thing that is stuck. */
export async function checkLease(listing: TableListing, run: Run, report: Report): Promise<boolean> {
  const leased = parseInstalledRules(listing.rules)
    .filter(({ fallbacks }) => fallbacks.length > 0)
    .map(({ listener }) => listener);
  const lapsed: string[] = [];
  for (const listener of leased) {
    const elements = await run('nft', ['list', 'set', ...TABLE.split(' '), `lease${familyOf(listener.address)}`]);
    if (!elements.includes(`${listener.address} . ${listener.port}`)) lapsed.push(formatEndpoint(listener));
  }
  if (lapsed.length > 0)
    report.find(
      'lease-not-held',
      `no agent holds the lease of ${lapsed.join(', ')}: queries take the fallback path, uncached`,
      "the agent is stopped, frozen or waiting for records: see its pod's state and log",
    );
  else if (leased.length > 0) report.pass('the agent holds the lease');
  return lapsed.length === 0;
}

async function trackedFlows({ address, port }: Endpoint, run: Run): Promise<string[]> {
  const table = await run('conntrack', ['-L', '-p', 'udp', '-d', address]).catch((error) => {
    if (!(error instanceof CommandFailed && error.notInstalled)) throw error;
    try {
      return readFileSync('/proc/self/net/nf_conntrack', 'latin1');
    } catch {
      throw error;
    }
  });
  return [...table.matchAll(/dst=(\S+) sport=(\d+) dport=(\d+)/g)]
    .filter(([, to, , toPort]) => to === address && Number(toPort) === port)
    .map(([, , from]) => from);
}

/** One untracked query in three is enough, because the agent's self-test of the kube-dns address leaves entries too. */
async function skipsConntrack(listener: Endpoint, run: Run): Promise<boolean> {
  for (let tries = 0; tries < 3; tries++) {
    const before = await trackedFlows(listener, run);
    await tryQuery(listener, 'udp', HEALTH_CHECK_NAME);
    if ((await trackedFlows(listener, run)).every((port) => before.includes(port))) return true;
  }
  return false;
}

export async function checkUntracked(listener: Endpoint, run: Run, report: Report): Promise<void> {
  const label = formatEndpoint(listener);
  if (await skipsConntrack(listener, run)) report.pass(`queries to ${label} skip conntrack`);
  else
    report.find(
      'tracked',
      `queries to ${label} do not skip conntrack`,
      `look for rules that run before ours (priority raw - 10), and at the table ${TABLE}`,
    );
}
