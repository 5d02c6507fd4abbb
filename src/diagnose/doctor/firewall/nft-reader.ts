import { type Family, familyOf, inNetwork } from '../../../base/address.js';
import { isFields } from '../../../base/fields.js';
import { ipOf } from '../../../host/table/rules/state.js';
import {
  type Chain,
  type Match,
  negate,
  onListenerSide,
  onPorts,
  onStates,
  type Packet,
  type Rule,
  type Test,
} from './firewall-model.js';

// These types describe the output of `nft --json list ruleset`.

interface NftMatch {
  op: string;
  left: { payload?: { protocol?: string; field?: string }; meta?: { key: string }; ct?: { key: string } };
  right: unknown;
}

interface NftStatement {
  match?: NftMatch;
  jump?: { target: string };
  goto?: { target: string };
}

interface Located {
  family: string;
  table: string;
}

interface NftItem {
  table?: { family: string; name: string };
  chain?: Located & { name: string; hook?: string; policy?: string };
  rule?: Located & { chain: string; handle: number; expr?: NftStatement[] };
}

export interface NftTable {
  readonly family: string;
  readonly name: string;
  readonly chains: Map<string, Chain>;
}

const unknown: Test = () => 'unknown';
const PASSIVE = ['counter', 'log', 'comment', 'accept', 'drop', 'reject', 'return', 'jump', 'goto'];

function valuesOf(right: unknown): readonly unknown[] {
  const values = isFields(right) && right.set ? right.set : right;
  return Array.isArray(values) ? values : [values];
}

function networkOf(value: unknown): string {
  return isFields(value) && isFields(value.prefix) ? `${value.prefix.addr}/${value.prefix.len}` : String(value);
}

function valueTest({ left, right }: NftMatch): Test {
  const values = valuesOf(right);
  const isListed = (value: string): Match => (values.includes(value) ? 'yes' : 'no');
  const key = left.payload?.field ?? left.meta?.key ?? (left.ct && `ct ${left.ct.key}`);
  // The contents of named sets are not listed.
  if (typeof right === 'string' && right.startsWith('@')) return unknown;
  switch (key) {
    case 'saddr':
    case 'daddr': {
      const networks = values.map(networkOf);
      if (!networks.every((network) => /^[\da-f.:/]+$/.test(network)) || !left.payload?.protocol?.startsWith('ip'))
        return unknown;
      return onListenerSide(key === 'saddr' ? 'source' : 'destination', ({ address }) =>
        networks.some((network) => inNetwork(address, network)),
      );
    }
    case 'sport':
    case 'dport':
      return onPorts(
        key === 'sport' ? 'source' : 'destination',
        values.map((value) => (isFields(value) && Array.isArray(value.range) ? value.range : [Number(value)])),
      );
    case 'l4proto':
    case 'protocol':
    case 'nexthdr':
      return left.meta?.key === 'protocol' ? unknown : ({ protocol }) => isListed(protocol);
    case 'nfproto':
      return ({ listener }) => isListed(`ipv${familyOf(listener.address)}`);
    case 'iif':
    case 'oif':
    case 'iifname':
    case 'oifname':
      return values.every((value) => value === 'lo') ? () => 'no' : unknown;
    case 'ct state':
      return onStates(values.map(String));
    default:
      return unknown;
  }
}

/** A rule that compares a protocol's field matches only packets of that protocol, whatever the comparison is. */
function protocolTest(protocol: string | undefined): Test {
  return (packet) => {
    const present = [undefined, 'th', packet.protocol, ipOf(familyOf(packet.listener.address))];
    return present.includes(protocol) ? 'yes' : 'no';
  };
}

function testsOf(statement: NftStatement): Test[] {
  const { match } = statement;
  if (!match) return Object.keys(statement).every((key) => PASSIVE.includes(key)) ? [] : [unknown];
  const test = ['==', '!=', 'in'].includes(match.op) ? valueTest(match) : unknown;
  return [protocolTest(match.left.payload?.protocol), match.op === '!=' ? (packet) => negate(test(packet)) : test];
}

function verdictOf(last: NftStatement | undefined): Rule['verdict'] {
  const target = last?.jump ?? last?.goto;
  if (target) return { chain: target.target, comesBack: last?.jump !== undefined };
  const word = Object.keys(last ?? {})[0];
  if (word === 'reject') return 'drop';
  return word === 'accept' || word === 'drop' || word === 'return' ? word : undefined;
}

function acceptRule({ listener: { address, port }, isReply }: Packet): string {
  const side = isReply ? 's' : 'd';
  return `${ipOf(familyOf(address))} ${side}addr ${address} meta l4proto { tcp, udp } th ${side}port ${port} accept`;
}

export function readNftTables(items: readonly NftItem[]): NftTable[] {
  const tables = new Map<string, NftTable>();
  for (const { table, chain, rule } of items) {
    if (table) tables.set(`${table.family} ${table.name}`, { ...table, chains: new Map() });
    if (chain) {
      const title = `nftables table ${chain.family} ${chain.table}, chain ${chain.name}`;
      tables.get(`${chain.family} ${chain.table}`)?.chains.set(chain.name, {
        title,
        hook: chain.hook,
        dropsByPolicy: chain.policy === 'drop',
        rules: [],
        accepting: (packet) => ['nft', 'insert', 'rule', chain.family, chain.table, chain.name, acceptRule(packet)],
      });
    }
    if (rule) {
      const { expr = [] } = rule;
      const parsed = {
        text: `the rule with handle ${rule.handle}`,
        tests: expr.flatMap(testsOf),
        verdict: verdictOf(expr.at(-1)),
      };
      tables.get(`${rule.family} ${rule.table}`)?.chains.get(rule.chain)?.rules.push(parsed);
    }
  }
  return [...tables.values()];
}

export function coversFamily(table: NftTable, family: Family): boolean {
  return table.family === 'inet' || table.family === ipOf(family);
}
