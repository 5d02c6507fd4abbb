import { OperatorError } from '../base/errors.js';
import { plural } from '../base/text.js';
import { parseClaims } from './claims.js';
import { removeAcceptRules } from './iptables.js';
import { readLinks } from './link.js';
import { livingAmong } from './presence.js';
import { TABLE } from './ruleset.js';
import type { Run } from './run.js';
import { listTable } from './table.js';

export interface Removal {
  readonly link: string | undefined;
  readonly table: boolean;
}

export interface TeardownReport {
  readonly removed: readonly string[];
  /** It will put everything back within seconds. */
  readonly agentIsRunning: boolean;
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
  const claims = parseClaims(listing?.rules ?? '');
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
  return { removed, agentIsRunning: livingAmong(claims.map(({ agent }) => agent)).length > 0 };
}
