import type { FleetStatus, PodStatus } from '../../admin/status.js';
import { shortHash } from '../../base/digest.js';
import { groupBy } from '../../base/lists.js';
import { listSome, plural } from '../../base/text.js';
import { Fleet } from '../../fleet/fleet.js';
import { nameNodes } from '../../fleet/node-groups.js';
import { fleetStatus } from '../../fleet/status.js';
import { type OnRound, waitForConfiguration } from '../../fleet/wait.js';
import type { FlagsOf } from '../flags.js';
import { table } from '../layout.js';
import { milliseconds, paint, printJson, printLines, printRemark, section } from '../output.js';
import { showProgress } from '../progress.js';
import { silentServerLines, statusLines } from '../status-lines.js';
import { nodeLines, readFromLogLines, skippedLines } from './lines.js';

const MAX_ROWS = 8;

function titled(title: string, texts: readonly string[]): string[][] {
  const shown =
    texts.length > MAX_ROWS + 1
      ? [...texts.slice(0, MAX_ROWS), `and ${texts.length - MAX_ROWS} others, which --json shows`]
      : texts;
  return shown.map((text, index) => [index === 0 ? title : '', text]);
}

type Upstream = FleetStatus['upstreams'][number];

function describeUpstream({ address, role, up, down, latencyMs }: Upstream): string {
  const health = [
    ...(up > 0 ? [`${latencyMs ? '' : 'presumed '}up on ${up}`] : []),
    ...(down > 0 ? [`DOWN on ${down}`] : []),
  ].join(', ');
  const slowest =
    latencyMs && up + down > 1 ? `, slowest ${milliseconds(latencyMs.slowest)} on ${latencyMs.slowestNode}` : '';
  return `${address} (${role}) ${health}${latencyMs ? `; p50 ${milliseconds(latencyMs.p50)}${slowest}` : ''}`;
}

/** Servers of one kind that are up everywhere share a row once they are many, as the pods of cluster DNS are. */
function upstreamTexts(upstreams: readonly Upstream[]): string[] {
  return groupBy(upstreams, ({ address, role, down }) => (down > 0 ? address : role)).flatMap((same) =>
    same.length > 2
      ? `${listSome(
          same.map(({ address }) => address),
          3,
        )} (each ${same[0].role}) up`
      : same.map(describeUpstream),
  );
}

function summaryLines(report: FleetStatus): string[] {
  const { counts, pools, versions, configurations, upstreams, nodes: all, resolvers } = report;
  const { nodes: total, serving, failingOpen, unknown, notReady } = counts;
  const sizeOf = (pool: string | undefined): number => all.filter((node) => node.pool === pool).length;
  /** The commonest group of a pool needs no names. */
  const shares = (groups: readonly { what: string; pool?: string; nodes: readonly string[] }[]): string[] =>
    groups.map(({ what, pool, nodes }, index) => {
      const place = pool ? ` in the pool ${pool}` : pools.length > 0 ? ' in no pool' : '';
      const isOdd = groups.findIndex((other) => other.pool === pool) < index;
      return `${nodes.length} of ${sizeOf(pool)}${place} ${nodes.length === 1 ? 'has' : 'have'} ${what}${isOdd ? `: ${nameNodes(nodes)}` : ''}`;
    });
  const refusing = all.filter(({ status }) => status?.configuration.rejection !== undefined).map(({ node }) => node);
  const refusal = `${refusing.length} of ${total} REFUSED ${refusing.length === 1 ? 'its' : 'their'} file: ${nameNodes(refusing)}`;
  const states = [`${serving} serving`, `${failingOpen} failing open`, ...(unknown > 0 ? [`${unknown} unknown`] : [])];
  const readyResolvers = resolvers.filter(({ ready }) => ready).length;
  return [
    paint(
      serving === total && notReady === 0 ? 'green' : 'red',
      `${plural(total, 'node')}: ${states.join(', ')}; ${notReady} not Ready`,
    ),
    ...table([
      ...titled(
        'Pools',
        pools.map(({ name, nodes }) => `${name}: ${nameNodes(nodes)}`),
      ),
      ...titled('Version', shares(versions.map((group) => ({ ...group, what: group.version })))),
      ...titled('Configuration', shares(configurations.map((group) => ({ ...group, what: shortHash(group.hash) })))),
      ...(refusing.length > 0 ? [['', refusal]] : []),
      ...(resolvers.length > 0 ? [['Resolvers', `${readyResolvers} of ${resolvers.length} ready`]] : []),
      ...titled('Upstreams', upstreamTexts(upstreams)),
    ]),
  ];
}

/** Names each node, and each resolver's pod. */
const everyPod = ({ nodes, resolvers }: FleetStatus): (PodStatus & { name: string })[] => [
  ...nodes.map((each) => ({ ...each, name: each.node })),
  ...resolvers.map((each) => ({ ...each, name: each.pod })),
];

function describe(report: FleetStatus, isOneNode: boolean): string[] {
  const { nodes, withoutAgent, unchecked, silentServers = [] } = report;
  const [{ node: only, status }] = nodes;
  const said = (field: 'faults' | 'notes') =>
    everyPod(report).flatMap((each) => each[field].map((text) => [each.name, text] as const));
  const bare = withoutAgent.map((node) => [node, 'no agent is scheduled there'] as const);
  return [
    ...(isOneNode && status ? [paint('bold', `Node ${only}`), ...statusLines(status)] : summaryLines(report)),
    ...readFromLogLines(everyPod(report)),
    ...section('Faults', [...silentServerLines(silentServers), ...nodeLines(said('faults'), 'red')]),
    ...section('Notes', nodeLines([...said('notes'), ...bare], 'yellow')),
    ...skippedLines(unchecked),
  ];
}

function verdictOf(report: FleetStatus, timeoutMs: number): string {
  const { wait, nodes, resolvers } = report;
  const everywhere = nodes.length === 1 ? 'the node' : `all ${nodes.length} nodes`;
  const replicas = resolvers.length > 0 ? `, and by ${plural(resolvers.length, 'resolver')}` : '';
  if (wait === 'served') return paint('green', `The configuration is served on ${everywhere}${replicas}.`);
  const blamed = everyPod(report).filter(({ uptake }) =>
    wait === 'refused' ? uptake === 'refused' : uptake !== 'served',
  );
  const names = nameNodes(blamed.map(({ name }) => name));
  if (wait === 'refused') return paint('red', `The configuration was refused by ${names}.`);
  return paint('red', `After ${timeoutMs / 1000}s, the configuration is not known to be served on ${names}.`);
}

function showWaiting(): OnRound {
  let last = '';
  return (nodes, resolvers) => {
    const { served, older, total } = nodes;
    const replicas = resolvers.total > 0 ? ` and ${resolvers.served} of ${plural(resolvers.total, 'resolver')}` : '';
    const upgrade = older > 0 ? `; ${plural(older, 'node has', 'nodes have')} yet to be upgraded` : '';
    const line = `Waiting: ${served} of ${plural(total, 'node')}${replicas} serve the ConfigMap's content${upgrade}`;
    if ((served < total || resolvers.served < resolvers.total) && line !== last) printRemark(line);
    last = line;
  };
}

export async function run(flags: FlagsOf<'status'>, waitMs: number | undefined): Promise<number> {
  const fleet = await Fleet.connect(flags);
  const report = await (waitMs
    ? waitForConfiguration(fleet, waitMs, showWaiting())
    : fleetStatus(fleet, showProgress()));
  if (flags.json) printJson(report);
  else printLines([...describe(report, flags.node?.length === 1), ...(waitMs ? ['', verdictOf(report, waitMs)] : [])]);
  if (waitMs) return report.wait === 'served' ? 0 : 1;
  return report.silentServers?.length || everyPod(report).some(({ faults }) => faults.length > 0) ? 1 : 0;
}
