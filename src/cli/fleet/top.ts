import { plural } from '../../base/text.js';
import { Fleet } from '../../fleet/fleet.js';
import { type FleetTop, fleetTop } from '../../fleet/top.js';
import type { FlagsOf } from '../flags.js';
import { table } from '../layout.js';
import { milliseconds, paint, section } from '../output.js';
import { showProgress } from '../progress.js';
import { countLines, nameLines, showTop } from '../top-screen.js';
import { nodeLines, skippedLines } from './lines.js';

/** Each refresh starts a process on every node, so a large cluster is asked less often. */
const REFRESH_MS = { least: 3000, perNode: 40 };
const MAX_NODES_SHOWN = 3;
const MAX_HOST_PODS_SHOWN = 2;

const percent = (ratio: number): string => `${(100 * ratio).toFixed(1)}%`;

type Client = FleetTop['clients'][number];

const addressCells = (client: Client): string[] =>
  client.pod ? clientCells(client) : [client.key, '', client.node, client.hostNetwork ? '(host network)' : ''];

function clientCells({ key, node, pod, hostNetwork }: Client): string[] {
  if (!hostNetwork) return [pod ? `${pod.namespace}/${pod.name}` : '(no such pod now)', pod?.workload ?? '', node, key];
  // Every node has system pods on its network, so other pods are likelier to be the client.
  const suspects = hostNetwork.pods.filter(({ namespace }) => namespace !== 'kube-system');
  const names = suspects.slice(0, MAX_HOST_PODS_SHOWN).map(({ namespace, name }) => `${namespace}/${name}`);
  const more = hostNetwork.pods.length - names.length;
  const others = more > 0 ? [plural(more, names.length > 0 ? 'other pod' : 'pod')] : [];
  return ['(host network)', '', node, `${key}: ${['the node', ...names, ...others].join(' or ')}`];
}

function describe(report: FleetTop, limit: number): string[] {
  const { queriesPerSecond, queries, hitRatio, nodes, failures, clients, unchecked } = report;
  const window = Math.max(0, ...nodes.map(({ windowSeconds }) => windowSeconds));
  const busiest = nodes
    .slice(0, Math.min(limit, MAX_NODES_SHOWN))
    .map((node) => [
      node.node,
      `${node.queriesPerSecond.toFixed(1)} queries/s`,
      `hits ${percent(node.hitRatio)}`,
      `p50 ${milliseconds(node.latencyMs.p50)}`,
      `p99 ${milliseconds(node.latencyMs.p99)}`,
    ]);
  // Without the list of pods, every client without a name would seem to be a pod that has gone.
  const cellsOf = unchecked.length > 0 ? addressCells : clientCells;
  const reasons = failures.map(({ node, reason }) => [node, reason] as const);
  return [
    `${nodes.length} of ${plural(nodes.length + failures.length, 'node')}   ${queriesPerSecond.toFixed(1)} queries/s   hits ${percent(hitRatio)}`,
    paint('dim', `${queries} queries in the last ${window}s; the counts below are lower bounds`),
    ...section('Busiest nodes', table(busiest, '  ')),
    ...countLines('Clients', clients.slice(0, limit), cellsOf),
    ...nameLines(report, limit),
    ...section('No answer', nodeLines(reasons, 'red')),
    ...skippedLines(unchecked),
  ];
}

export async function run(flags: FlagsOf<'top'>, limit: number): Promise<number> {
  const fleet = await Fleet.connect(flags);
  let rounds = 0;
  const view = {
    // After the first round, progress would overwrite the screen.
    fetch: () => fleetTop(fleet, limit, rounds++ === 0 ? showProgress() : undefined),
    describe,
    pauseMs: ({ nodes }: FleetTop) => Math.max(REFRESH_MS.least, REFRESH_MS.perNode * nodes.length),
  };
  return (await showTop(view, limit, flags.json)).failures.length > 0 ? 1 : 0;
}
