import { DNS_PORT, familyOf, isLinkLocal, withPrefix } from '../../base/address.js';
import { OperatorError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import { readNameservers } from '../../destinations/server-discovery.js';
import { isServed } from '../bound-sockets.js';
import { removeIptablesRules } from '../iptables/iptables.js';
import { readLinks } from '../link.js';
import { livingAmong } from '../presence.js';
import type { Run } from '../run.js';
import { addressesOf, isOwnFallback, parseInstalledRules } from '../table/installed-rules.js';
import { liftingScript } from '../table/rules/gate.js';
import { TABLE } from '../table/rules/state.js';
import { applyScript, listTable } from '../table/table.js';
import { findDependents } from './dependents.js';

/** What a teardown would remove. */
export interface Removal {
  readonly hasTable: boolean;
  readonly link: string;
  readonly addresses: readonly string[];
  /** The link exists, and no other program has an address on it. */
  readonly isWholeLink: boolean;
  /** The node's addresses that stay. */
  readonly staying: readonly string[];
  /** The addresses that will then lead nowhere. kube-proxy takes a Service's address back. */
  readonly ending: readonly string[];
  /** A running agent will put everything back within seconds. */
  readonly agentIsRunning: boolean;
}

/** NodeLocal DNSCache uses a link of the same name, so an address that another program added or serves is not ours. */
export async function planRemoval(run: Run, name: string, kubeDns: string | undefined): Promise<Removal> {
  const links = await readLinks(run);
  const link = links.find((candidate) => candidate.name === name);
  if (link && link.kind !== 'dummy' && link.kind !== 'bridge')
    throw new OperatorError(`${name} is not a link that an agent makes, so nothing was removed. Check --interface`);
  const listing = await listTable(run);
  const installed = parseInstalledRules(listing?.rules ?? '');
  const agentIsRunning = livingAmong(installed.map(({ agent }) => agent)).length > 0;
  // The kernel gives every link an IPv6 address of its own.
  const onLink = link?.addresses.filter((address) => familyOf(address) === 4 || !isLinkLocal(address)) ?? [];
  const addresses = onLink
    .filter((address) => !listing || addressesOf(installed).includes(address))
    .filter((address) => agentIsRunning || !isServed({ address, port: DNS_PORT }));
  const services = [kubeDns, ...addressesOf(installed.filter(isOwnFallback))];
  return {
    hasTable: listing !== undefined,
    link: name,
    addresses,
    isWholeLink: link !== undefined && addresses.length === onLink.length,
    staying: links.flatMap((each) => each.addresses.filter((address) => each !== link || !addresses.includes(address))),
    ending: addresses.filter((address) => !services.includes(address)),
    agentIsRunning,
  };
}

/** Lets every pod fail open, because no agent is to come back for those that wait. Tells whether any had to wait. */
export async function liftGate(run: Run): Promise<boolean> {
  const script = liftingScript((await listTable(run))?.rules ?? '');
  if (script !== '') await applyScript(run, script);
  return script !== '';
}

/** Says whom the removal would harm now, a sentence for each kind. */
export function obstaclesTo({ ending, agentIsRunning }: Removal): string[] {
  const dependents = findDependents(ending);
  const named = (wanted: boolean) =>
    dependents.flatMap(({ name, unreadable }) => (unreadable === wanted ? [name] : [])).join(', ');
  return [
    named(false) && `These name our address in their resolv.conf, and must be recycled: ${named(false)}.`,
    named(true) && `The resolv.conf of these cannot be read, which needs root and SYS_PTRACE: ${named(true)}.`,
    agentIsRunning ? 'An agent is still running here.' : '',
  ].filter((sentence) => sentence !== '');
}

/** A node without DNS cannot even pull the image that would bring the agent back. */
export function requireOtherNameserver({ ending }: Removal, resolvConf: string): void {
  const nameservers = readNameservers(resolvConf, []).servers.map(({ address }) => address);
  if (nameservers.length > 0 && nameservers.every((address) => ending.includes(address)))
    throw new OperatorError(
      `${resolvConf} names only our address ${nameservers.join(', ')}, so the node would have no DNS, and nothing was removed. Add its real name servers there, or give --force`,
    );
}

/** Removes the rules and then the addresses, so that nothing is ever sent to one that is gone. Lists what it removed. */
export async function tearDown(run: Run, removal: Removal): Promise<string[]> {
  const { hasTable, link, addresses, isWholeLink, staying } = removal;
  const removed: string[] = [];
  // An older agent's NOTRACK rules would keep kube-proxy from taking its address back, so they go first.
  const iptablesRules = hasTable || addresses.length > 0 ? await removeIptablesRules(run, addresses, staying) : 0;
  if (hasTable) {
    await run('nft', ['delete', 'table', ...TABLE.split(' ')]);
    removed.push(`the nftables table ${TABLE}`);
  }
  if (iptablesRules > 0) removed.push(plural(iptablesRules, 'iptables rule'));
  if (isWholeLink) {
    await run('ip', ['link', 'delete', link]);
    return [...removed, `the link ${link} and its addresses`];
  }
  for (const address of addresses) {
    await run('ip', ['address', 'del', withPrefix(address), 'dev', link]);
    removed.push(`the address ${address} from the link ${link}, which another program uses`);
  }
  return removed;
}
