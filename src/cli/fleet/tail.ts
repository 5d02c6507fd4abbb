import { Fleet } from '../../fleet/fleet.js';
import { FleetTail, type FleetTailRecord } from '../../fleet/tail.js';
import type { FlagsOf } from '../flags.js';
import { printRemark } from '../output.js';
import { podFilterOf } from '../pod-filter.js';
import { showProgress } from '../progress.js';
import { printTailLine } from '../tail-line.js';

function askerOf({ node, client, pod, hostNetwork }: FleetTailRecord): string {
  return `${node} ${pod ? `${pod.namespace}/${pod.name}` : `${client}${hostNetwork ? '(host-network)' : ''}`}`;
}

export async function run(flags: FlagsOf<'tail'>): Promise<number> {
  const { client, name, rcode } = flags;
  const { namespace, pod } = podFilterOf(flags);
  const fleet = await Fleet.connect(flags);
  return new FleetTail(fleet, {
    filter: { client, name, rcode },
    namespace: pod ? (namespace ?? fleet.defaultNamespace) : namespace,
    pod,
    onProgress: showProgress(),
    print: (record) => printTailLine(record, askerOf(record), flags.json),
    notify: printRemark,
  }).run();
}
