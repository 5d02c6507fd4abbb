import { OperatorError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import { removeAcceptRules } from '../iptables/iptables.js';
import { readLinks } from '../link.js';
import { livingAmong } from '../presence.js';
import type { Run } from '../run.js';
import { parseInstalledRules } from '../table/installed-rules.js';
import { TABLE } from '../table/rules/ruleset.js';
import { listTable } from '../table/table.js';
import { findDependents } from './dependents.js';

interface Removal {
  readonly link: string | undefined;
  readonly table: boolean;
}

interface TeardownReport {
  readonly removed: readonly string[];
  /** A running agent will put everything back within seconds. */
  readonly agentIsRunning: boolean;
}

/**
 * Says what a teardown would harm now, a sentence for each kind.
 * @param kubeDns Pods on this address are safe, because kube-proxy takes it back.
 */
export async function teardownObstacles(run: Run, link: string, kubeDns: string | undefined): Promise<string[]> {
  const held = (await readLinks(run)).find(({ name }) => name === link)?.addresses ?? [];
  const dependents = findDependents(held.filter((address) => address !== kubeDns));
  const named = (wanted: boolean) =>
    dependents.flatMap(({ name, unreadable }) => (unreadable === wanted ? [name] : [])).join(', ');
  const agents = parseInstalledRules((await listTable(run))?.rules ?? '').map(({ agent }) => agent);
  return [
    named(false) && `These name our address in their resolv.conf, and must be recycled: ${named(false)}.`,
    named(true) && `The resolv.conf of these cannot be read, which needs root and SYS_PTRACE: ${named(true)}.`,
    livingAmong(agents).length > 0 ? 'An agent is still running here.' : '',
  ].filter((sentence) => sentence !== '');
}

/** Removes the rules and then the link, so that nothing is ever sent to an address that is gone. */
export async function tearDown(run: Run, removal: Removal): Promise<TeardownReport> {
  const links = await readLinks(run);
  const link = links.find(({ name }) => name === removal.link);
  if (link && link.kind !== 'dummy' && link.kind !== 'bridge') {
    throw new OperatorError(
      `${link.name} is not a link that an agent makes, so nothing was removed. Check --interface`,
    );
  }
  const listing = removal.table ? await listTable(run) : undefined;
  const installed = parseInstalledRules(listing?.rules ?? '');
  const removed: string[] = [];
  if (listing) {
    await run('nft', ['delete', 'table', ...TABLE.split(' ')]);
    removed.push(`the nftables table ${TABLE}`);
  }
  const staying = links.flatMap((other) => (other === link ? [] : other.addresses));
  const acceptRules = listing ? await removeAcceptRules(run, staying) : 0;
  if (acceptRules > 0) removed.push(plural(acceptRules, 'iptables ACCEPT rule'));
  if (link) {
    await run('ip', ['link', 'delete', link.name]);
    removed.push(`the link ${link.name} and its addresses`);
  }
  return { removed, agentIsRunning: livingAmong(installed.map(({ agent }) => agent)).length > 0 };
}
