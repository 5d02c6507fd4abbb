import { askStatus, streamFromAgent } from '../../admin/client.js';
import type { TailLine } from '../../admin/commands.js';
import { recordOf } from '../../admin/tail-record.js';
import { localAddresses } from '../../base/address.js';
import { OperatorError } from '../../base/errors.js';
import type { FlagsOf } from '../flags.js';
import { jsonText } from '../output.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import { printTailLine } from '../tail-line.js';

export async function run(flags: FlagsOf<'tail'>): Promise<number> {
  const { client, name, rcode } = flags;
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  if (flags.untilEof) process.stdin.on('end', () => process.exit(0)).resume();
  // Only the API server knows pods by name.
  const namesPods = (flags.pod ?? flags.namespace) !== undefined && !flags.node;
  if (asksCluster(namesPods ? { ...flags, allNodes: true } : flags))
    return (await import('../fleet/tail.js')).run(flags);

  const target = { stateDir: stateDirOf(flags) };
  await askStatus(target);
  const notify = (notice: { skipped: number; message: string }) =>
    process.stderr.write(`${flags.json ? jsonText(notice) : notice.message}\n`);
  const own = new Set(localAddresses());
  const lines = streamFromAgent<TailLine>(target, { command: 'tail', filter: { client, name, rcode } });
  for await (const { event, skipped } of lines) {
    if (skipped > 0) notify({ skipped, message: `(${skipped} queries were left out: this reader is too slow)` });
    if (!event) {
      notify({ skipped, message: 'Waiting for queries. Ctrl-C ends this.' });
      continue;
    }
    await printTailLine(recordOf(event, own), event.client, flags.json);
  }
  throw new OperatorError('the agent has stopped', 'not-running');
}
