import { type Endpoint, type Family, familyOf, formatEndpoint } from '../../base/address.js';
import { readIptables } from '../../host/iptables.js';
import { TABLE } from '../../host/ruleset.js';
import type { Run } from '../../host/run.js';
import type { Report } from '../report.js';
import { type Chain, followPacket, type Packet } from './firewall-model.js';
import { readIptablesChains } from './iptables-reader.js';
import { coversFamily, type NftTable, readNftTables } from './nft-reader.js';

type Ruleset = ReadonlyMap<string, Chain>;

const HOOKS = { query: ['prerouting', 'input'], reply: ['output', 'postrouting'] };

/** Unlike the agent, this reads every table. An nft that crashes on a newer one's sets only fails this check. */
export async function listNftTables(run: Run): Promise<NftTable[]> {
  return readNftTables(JSON.parse(await run('nft', ['--json', '--terse', 'list', 'ruleset'])).nftables);
}

async function rulesetsFor(family: Family, tables: readonly NftTable[], run: Run): Promise<Ruleset[]> {
  const fromIptables = await readIptables(run, family, 'filter').then(
    (listings) => listings.map(readIptablesChains),
    () => undefined,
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
  const drops = new Map<string, { certain: boolean; victims: Set<string> }>();
  for (const family of new Set(listeners.map(({ address }) => familyOf(address)))) {
    const packets = listeners
      .filter(({ address }) => familyOf(address) === family)
      .flatMap((listener) =>
        (['udp', 'tcp'] as const).flatMap((protocol) =>
          [false, true].map((isReply): Packet => ({ listener, protocol, isReply, tracked })),
        ),
      );
    for (const chains of await rulesetsFor(family, tables, run)) {
      for (const chain of chains.values()) {
        for (const packet of packets.filter(({ isReply }) =>
          HOOKS[isReply ? 'reply' : 'query'].includes(chain.hook ?? ''),
        )) {
          const drop = followPacket(chain, chains, packet);
          if (!drop) continue;
          const entry = drops.get(drop.cause) ?? { certain: false, victims: new Set() };
          drops.set(drop.cause, {
            certain: entry.certain || drop.certain,
            victims: entry.victims.add(formatEndpoint(packet.listener)),
          });
        }
      }
    }
  }
  const stateful = tracked
    ? ''
    : ' Our packets are untracked, so "ct state established" does not match them; --no-notrack changes that';
  for (const [cause, { certain, victims }] of drops) {
    const traffic = `DNS traffic of ${[...victims].join(', ')}`;
    if (certain)
      report.find(
        'firewall-drop',
        `a firewall drops ${traffic} (${cause})`,
        `in that chain, first accept UDP and TCP to and from those addresses and ports.${stateful}`,
      );
    else report.skip('the firewall', `whether ${traffic} gets past ${cause} depends on the pod; try a lookup from one`);
  }
  if (drops.size === 0) report.pass('no other firewall table drops DNS traffic to or from the listeners');
}
