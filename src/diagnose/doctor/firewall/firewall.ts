import { type Endpoint, type Family, familyOf, formatEndpoint } from '../../../base/address.js';
import { groupBy } from '../../../base/lists.js';
import { readIptables } from '../../../host/iptables/iptables.js';
import type { Run } from '../../../host/run.js';
import { TABLE } from '../../../host/table/rules/state.js';
import type { Report } from '../../report.js';
import { commandLine } from '../shell.js';
import { type Chain, type Drop, type Packet, tracePacket } from './firewall-model.js';
import { readIptablesChains } from './iptables-reader.js';
import { coversFamily, type NftTable, readNftTables } from './nft-reader.js';

type Ruleset = ReadonlyMap<string, Chain>;
type FoundDrop = Drop & { readonly victim: string; readonly fix: string };

const HOOKS = { query: ['prerouting', 'input'], reply: ['output', 'postrouting'] };

/** Reads every table, which the agent never does. If nft crashes on a newer nft's sets, only this check fails. */
export async function listNftTables(run: Run): Promise<NftTable[]> {
  return readNftTables(JSON.parse(await run('nft', ['--json', '--terse', 'list', 'ruleset'])).nftables);
}

async function rulesetsFor(family: Family, tables: readonly NftTable[], run: Run, report: Report): Promise<Ruleset[]> {
  const fromIptables = await report.attempt(`iptables rules for IPv${family}`, async () =>
    (await readIptables(run, family, 'filter')).map(readIptablesChains),
  );
  // nft cannot show the extensions that iptables-nft uses in its own table.
  const isIptables = (table: NftTable): boolean =>
    fromIptables !== undefined && table.name === 'filter' && table.family !== 'inet';
  const others = tables.filter(
    (table) => coversFamily(table, family) && `${table.family} ${table.name}` !== TABLE && !isIptables(table),
  );
  return [...others.map(({ chains }) => chains), ...(fromIptables ?? [])];
}

function findDrops(chains: Ruleset, packet: Packet): FoundDrop[] {
  const hooked = [...chains.values()].filter(({ hook = '' }) =>
    HOOKS[packet.isReply ? 'reply' : 'query'].includes(hook),
  );
  return hooked.flatMap((chain) => {
    const drop = tracePacket(chain, chains, packet);
    return drop
      ? [{ ...drop, victim: formatEndpoint(packet.listener), fix: commandLine(...chain.accepting(packet)) }]
      : [];
  });
}

/** An accept in our table cannot override a drop in another, so other tables are searched for one. */
export async function checkFirewall(
  listeners: readonly Endpoint[],
  tracked: boolean,
  tables: readonly NftTable[],
  run: Run,
  report: Report,
): Promise<void> {
  const drops: FoundDrop[] = [];
  const skippedBefore = report.unchecked.length;
  for (const ofFamily of groupBy(listeners, ({ address }) => familyOf(address))) {
    const packets = ofFamily.flatMap((listener) =>
      (['udp', 'tcp'] as const).flatMap((protocol) =>
        [false, true].map((isReply): Packet => ({ listener, protocol, isReply, tracked })),
      ),
    );
    for (const chains of await rulesetsFor(familyOf(ofFamily[0].address), tables, run, report))
      drops.push(...packets.flatMap((packet) => findDrops(chains, packet)));
  }
  const stateful = tracked ? '' : ' They are untracked, so "ct state established" does not match them.';
  const advice = `accept those packets first.${stateful} Run this as root, and add it to the firewall's own configuration:`;
  for (const same of groupBy(drops, ({ cause }) => cause)) {
    const [{ cause }] = same;
    const traffic = `DNS traffic of ${[...new Set(same.map(({ victim }) => victim))].join(', ')}`;
    const commands = new Set(same.map(({ fix }) => fix));
    if (same.some(({ certain }) => certain))
      report.find('firewall-drop', `a firewall drops ${traffic} (${cause})`, [advice, ...commands].join('\n'));
    else report.skip('the firewall', `whether ${traffic} gets past ${cause} depends on the pod; try a lookup from one`);
  }
  if (drops.length === 0 && report.unchecked.length === skippedBefore)
    report.pass('no other firewall table drops DNS traffic to or from the listeners');
}
