import { askStatus, streamFromAgent } from '../../admin/client.js';
import type { TailLine } from '../../admin/commands.js';
import { recordOf } from '../../admin/tail-record.js';
import { localAddresses } from '../../base/address.js';
import { OperatorError, UsageError } from '../../base/errors.js';
import { jsonText } from '../../base/text.js';
import { agentExists, findRunningAgent } from '../../diagnose/running-agent.js';
import { findKubeconfig } from '../../kube/cluster-reader.js';
import type { FlagsOf } from '../flags.js';
import { podFilterOf } from '../pod-filter.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import { printTailLine } from '../tail-line.js';

export async function run(flags: FlagsOf<'tail'>): Promise<number> {
  const { client, name, rcode } = flags;
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  if (flags.untilEof) process.stdin.on('end', () => process.exit(0)).resume();
  const wanted = podFilterOf(flags);
  const namesPods = (wanted.pod ?? wanted.namespace) !== undefined;
  const target = { stateDir: stateDirOf(flags) };
  // A pod may be on any node, so it is sought in the cluster, except beside an agent where there is no kubeconfig.
  const seeksPods =
    namesPods &&
    (findKubeconfig(flags.kubeconfig) !== undefined || !agentExists(await findRunningAgent(target.stateDir)));
  if (asksCluster(flags, seeksPods)) return (await import('../fleet/tail.js')).run(flags);

  const { podNames } = await askStatus(target);
  if (namesPods && !podNames)
    throw new UsageError('this agent does not name pods: give it --cni-cache, or ask the cluster with --all-nodes');
  const notify = (notice: { skipped: number; message: string }) =>
    process.stderr.write(`${flags.json ? jsonText(notice) : notice.message}\n`);
  const own = new Set(localAddresses());
  const lines = streamFromAgent<TailLine>(target, { command: 'tail', filter: { client, name, rcode, ...wanted } });
  for await (const { event, skipped } of lines) {
    if (skipped > 0) notify({ skipped, message: `(${skipped} queries were left out: this reader is too slow)` });
    if (!event) {
      notify({ skipped, message: 'Waiting for queries. Ctrl-C ends this.' });
      continue;
    }
    const asker = event.pod ? `${event.pod.namespace}/${event.pod.name}` : event.client;
    if (event.pod || !namesPods) await printTailLine(recordOf(event, own), asker, flags.json);
  }
  throw new OperatorError('the agent has stopped', 'not-running');
}
