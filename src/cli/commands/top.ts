import { askAgent, askStatus } from '../../admin/client.js';
import type { TopReport } from '../../admin/commands.js';
import type { FlagsOf } from '../flags.js';
import { describeUpstream, milliseconds, paint } from '../output.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import { countLines, nameLines, showTop } from '../top-screen.js';

const REFRESH_MS = 1000;

function describe(report: TopReport, limit: number): string[] {
  const { queriesPerSecond, queries, windowSeconds, hitRatio, latencyMs, upstreams, ownAddresses } = report;
  return [
    `${queriesPerSecond.toFixed(1)} queries/s   hits ${(100 * hitRatio).toFixed(1)}%   p50 ${milliseconds(latencyMs.p50)}   p99 ${milliseconds(latencyMs.p99)}`,
    `Upstreams: ${upstreams.map((upstream) => paint(upstream.healthy && !upstream.looping ? 'green' : 'red', describeUpstream(upstream))).join(', ') || 'none'}`,
    paint('dim', `${queries} queries in the last ${windowSeconds}s; the counts below are lower bounds`),
    ...countLines('Clients', report.clients.slice(0, limit), ({ key, pod }) => [
      key,
      pod ? `${pod.namespace}/${pod.name}` : ownAddresses.includes(key) ? '(host network)' : '',
    ]),
    ...nameLines(report, limit),
  ];
}

export async function run(flags: FlagsOf<'top'>): Promise<number> {
  const { limit = 10 } = flags;
  if (asksCluster(flags)) return (await import('../fleet/top.js')).run(flags, limit);
  const target = { stateDir: stateDirOf(flags) };
  await askStatus(target);
  const fetch = (): Promise<TopReport> => askAgent(target, { command: 'top', limit });
  await showTop({ fetch, describe, pauseMs: () => REFRESH_MS }, limit, flags.json);
  return 0;
}
