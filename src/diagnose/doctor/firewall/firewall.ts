import { type Endpoint, type Family, familyOf, formatEndpoint } from '../../../base/address.js';
import { readIptables } from '../../../host/iptables/iptables.js';
import type { Run } from '../../../host/run.js';
import { TABLE } from '../../../host/table/rules/ruleset.js';
import type { Report } from '../../report.js';
import { commandLine } from '../shell.js';
import { type Chain, followPacket, type Packet } from './firewall-model.js';
import { readIptablesChains } from './iptables-reader.js';
import { coversFamily, type NftTable, readNftTables } from './nft-reader.js';

type Ruleset = ReadonlyMap<string, Chain>;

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

/** An accept in our table cannot override a drop in another, so other tables are searched for one. */
export async function checkFirewall(
  listeners: readonly Endpoint[],
  tracked: boolean,
  tables: readonly NftTable[],
  run: Run,
  report: Report,
): Promise<void> {
  const drops = new Map<string, { certain: boolean; victims: Set<string>; commands: Set<string> }>();
  for (const family of new Set(listeners.map(({ address }) => familyOf(address)))) {
    const packets = listeners
      .filter(({ address }) => familyOf(address) === family)
      .flatMap((listener) =>
        (['udp', 'tcp'] as const).flatMap((protocol) =>
          [false, true].map((isReply): Packet => ({ listener, protocol, isReply, tracked })),
        ),
      );
    for (const chains of await rulesetsFor(family, tables, run, report)) {
      for (const chain of chains.values()) {
        for (const packet of packets.filter(({ isReply }) =>
          HOOKS[isReply ? 'reply' : 'query'].includes(chain.hook ?? ''),
        )) {
          const drop = followPacket(chain, chains, packet);
          if (!drop) continue;
          const entry = drops.get(drop.cause) ?? { certain: false, victims: new Set(), commands: new Set() };
          drops.set(drop.cause, {
            certain: entry.certain || drop.certain,
            victims: entry.victims.add(formatEndpoint(packet.listener)),
            commands: entry.commands.add(commandLine(...chain.accepting(packet))),
          });
        }
      }
    }
  }
  const stateful = tracked ? '' : ' They are untracked, so "ct state established" does not match them.';
  const advice = `accept those packets first.${stateful} Run this as root, and add it to the firewall's own configuration:`;
  for (const [cause, { certain, victims, commands }] of drops) {
    const traffic = `DNS traffic of ${[...victims].join(', ')}`;
    if (certain)
      report.find('firewall-drop', `a firewall drops ${traffic} (${cause})`, [advice, ...commands].join('\n'));
    else report.skip('the firewall', `whether ${traffic} gets past ${cause} depends on the pod; try a lookup from one`);
  }
  if (drops.size === 0) report.pass('no other firewall table drops DNS traffic to or from the listeners');
}
