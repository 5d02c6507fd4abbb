import type { FleetStatus } from '../../admin/status.js';
import { plural } from '../../base/text.js';
import { Fleet } from '../../fleet/fleet.js';
import { nameNodes } from '../../fleet/node-groups.js';
import { fleetStatus } from '../../fleet/status.js';
import { type OnRound, waitForConfiguration } from '../../fleet/wait.js';
import type { FlagsOf } from '../flags.js';
import { milliseconds, paint, printJson, printLines, section, shortHash, table } from '../output.js';
import { showProgress } from '../progress.js';
import { statusLines } from '../status-lines.js';
import { nodeLines, skippedLines } from './lines.js';

const MAX_ROWS = 4;

function titled(title: string, texts: readonly string[]): string[][] {
  const shown =
    texts.length > MAX_ROWS + 1 ? [...texts.slice(0, MAX_ROWS), `and ${texts.length - MAX_ROWS} others`] : texts;
  return shown.map((text, index) => [index === 0 ? title : '', text]);
}

function describeUpstream({ address, up, down, latencyMs }: FleetStatus['upstreams'][number]): string {
  const health = [...(up > 0 ? [`up on ${up}`] : []), ...(down > 0 ? [`DOWN on ${down}`] : [])].join(', ');
  const slowest =
    latencyMs && up + down > 1 ? `, slowest ${milliseconds(latencyMs.slowest)} on ${latencyMs.slowestNode}` : '';
  return `${address} ${health}${latencyMs ? `; p50 ${milliseconds(latencyMs.p50)}${slowest}` : ''}`;
}

function summaryLines({ counts, versions, configurations, upstreams, nodes: all }: FleetStatus): string[] {
  const { nodes: total, serving, failingOpen, unknown, notReady } = counts;
  /** The commonest group needs no names. */
  const share = (what: string, nodes: readonly string[], index: number): string =>
    `${nodes.length} of ${total} ${nodes.length === 1 ? 'has' : 'have'} ${what}${index > 0 ? `: ${nameNodes(nodes)}` : ''}`;
  const versionShares = versions.map(({ version, nodes }, index) => share(version, nodes, index));
  const hashShares = configurations.map(({ hash, nodes }, index) => share(shortHash(hash), nodes, index));
  const refusing = all.filter(({ status }) => status?.configuration.rejection !== undefined).map(({ node }) => node);
  const refusal = `${refusing.length} of ${total} REFUSED ${refusing.length === 1 ? 'its' : 'their'} file: ${nameNodes(refusing)}`;
  const states = [`${serving} serving`, `${failingOpen} failing open`, ...(unknown > 0 ? [`${unknown} unknown`] : [])];
  return [
    paint(
      serving === total && notReady === 0 ? 'green' : 'red',
      `${plural(total, 'node')}: ${states.join(', ')}; ${notReady} not Ready`,
    ),
    ...table([
      ...titled('Version', versionShares),
      ...titled('Configuration', hashShares),
      ...(refusing.length > 0 ? [['', refusal]] : []),
      ...titled('Upstreams', upstreams.map(describeUpstream)),
    ]),
  ];
}

function describe(report: FleetStatus, isOneNode: boolean): string[] {
  const { nodes, withoutAgent, unchecked } = report;
  const [{ node: only, status }] = nodes;
  const said = (field: 'faults' | 'notes') =>
    nodes.flatMap((each) => each[field].map((text) => [each.node, text] as const));
  const bare = withoutAgent.map((node) => [node, 'no agent is scheduled there'] as const);
  return [
    ...(isOneNode && status ? [paint('bold', `Node ${only}`), ...statusLines(status)] : summaryLines(report)),
    ...section('Faults', nodeLines(said('faults'), 'red')),
    ...section('Notes', nodeLines([...said('notes'), ...bare], 'yellow')),
    ...skippedLines(unchecked),
  ];
}

function verdictOf({ wait, nodes }: FleetStatus, timeoutMs: number): string {
  const everywhere = nodes.length === 1 ? 'the node' : `all ${nodes.length} nodes`;
  if (wait === 'served') return paint('green', `The configuration is served on ${everywhere}.`);
  const blamed = nodes.filter(({ uptake }) => (wait === 'refused' ? uptake === 'refused' : uptake !== 'served'));
  const names = nameNodes(blamed.map(({ node }) => node));
  if (wait === 'refused') return paint('red', `The configuration was refused by ${names}.`);
  return paint('red', `After ${timeoutMs / 1000}s, the configuration is not known to be served on ${names}.`);
}

function showWaiting(): OnRound {
  let last = '';
  return ({ served, older, total }) => {
    const upgrade = older > 0 ? `; ${plural(older, 'node has', 'nodes have')} yet to be upgraded` : '';
    const line = `Waiting: ${served} of ${plural(total, 'node')} serve the ConfigMap's content${upgrade}\n`;
    if (served < total && line !== last) process.stderr.write(line);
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
  return report.nodes.some(({ faults }) => faults.length > 0) ? 1 : 0;
}
