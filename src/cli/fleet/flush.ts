import { OlderAgent } from '../../admin/version.js';
import { UsageError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import { type Agent, onePerNode } from '../../fleet/agents.js';
import { fanOut } from '../../fleet/fan-out.js';
import { Fleet } from '../../fleet/fleet.js';
import type { Name } from '../../wire/name.js';
import type { FlagsOf } from '../flags.js';
import { printJson, printLines, section } from '../output.js';
import { showProgress } from '../progress.js';
import { nodeLines } from './lines.js';

export async function run(flags: FlagsOf<'flush'>, name: Name, below: boolean): Promise<number> {
  if (!flags.allNodes && !flags.node)
    throw new UsageError('say which caches to flush: give --all-nodes, or --node NAME');
  const fleet = await Fleet.connect(flags);
  const pods = await fleet.pods();
  // During a rollout, both agents of a node hold a cache.
  const agents = new Set([...onePerNode(pods), ...pods.filter(({ notRunning }) => !notRunning)]);
  const flush = (agent: Agent): Promise<number> =>
    fleet.request<number>(agent, { command: 'flush', name, below }).catch(async (error) => {
      if (!(error instanceof OlderAgent)) throw error;
      // A wrong answer must leave every node, also in the middle of an upgrade.
      return (await fleet.ask<{ removed: number }>(agent, ['flush', ...(below ? ['--zone'] : []), '--', name])).removed;
    });
  const results = await fanOut([...agents], flush, showProgress());
  const nodes = results.map(({ agent: { node, pod }, value, failure }) => ({
    node,
    pod,
    removed: value,
    failure,
  }));
  const removed = nodes.reduce((sum, node) => sum + (Number(node.removed) || 0), 0);
  const failures = nodes.flatMap(({ node, failure }) => (failure ? [[node, failure.reason] as const] : []));
  const total = new Set(nodes.map(({ node }) => node)).size;
  const failed = new Set(failures.map(([node]) => node)).size;
  const hint = removed === 0 && !below && failed < total ? ' To drop the names below it too, add --zone.' : '';
  if (flags.json) printJson({ removed, nodes });
  else
    printLines([
      `Dropped ${plural(removed, 'entry', 'entries')} on ${total - failed} of ${plural(total, 'node')}.${hint}`,
      ...section('Not known to be flushed', nodeLines(failures, 'red')),
    ]);
  return failed > 0 ? 1 : 0;
}
