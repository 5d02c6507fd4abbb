import { UsageError } from '../../base/errors.js';
import { printable, quote } from '../../base/text.js';
import { Fleet } from '../../fleet/fleet.js';
import { parsePodName } from '../../fleet/live-pod.js';
import { FleetTail, type FleetTailRecord } from '../../fleet/tail.js';
import type { FlagsOf } from '../flags.js';
import { showProgress } from '../progress.js';
import { printTailLine } from '../tail-line.js';

function askerOf({ node, client, pod, hostNetwork }: FleetTailRecord): string {
  return `${node} ${pod ? `${pod.namespace}/${pod.name}` : `${client}${hostNetwork ? '(host-network)' : ''}`}`;
}

export async function run(flags: FlagsOf<'tail'>): Promise<number> {
  const { client, name, rcode } = flags;
  const pod = flags.pod === undefined ? undefined : parsePodName(flags.pod, flags.namespace);
  if (flags.pod !== undefined && !pod)
    throw new UsageError(`--pod: ${quote(flags.pod)} is not a pod: write NAMESPACE/NAME`);
  const fleet = await Fleet.connect(flags);
  return new FleetTail(fleet, {
    filter: { client, name, rcode },
    namespace: pod ? (pod.namespace ?? fleet.defaultNamespace) : flags.namespace,
    pod: pod?.name,
    onProgress: showProgress(),
    print: (record) => printTailLine(record, askerOf(record), flags.json),
    notify: (message) => process.stderr.write(`${printable(message)}\n`),
  }).run();
}
