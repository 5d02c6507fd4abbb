import type { Endpoint } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import type { Runtime } from '../../telemetry/runtime.js';
import { runCommand } from '../run.js';
import { syncIptables } from './iptables.js';

const ERROR_TYPES = ['iptables', 'iptables_lock', 'interface_add', 'interface_check', 'configmap'];

/** Returns the function that looks after NodeLocal DNSCache's iptables rules once. That function never rejects. */
export function iptablesKeeper(listeners: () => readonly Endpoint[], { metrics, log }: Runtime): () => Promise<void> {
  const errors = (errortype: string) =>
    metrics.counter('coredns_nodecache_setup_errors_total', 'Failures to set up the node.', { errortype });
  for (const errortype of ERROR_TYPES) errors(errortype);
  return async () => {
    try {
      const removed = await syncIptables(runCommand, listeners());
      if (removed > 0) log.info(`removed ${plural(removed, 'NOTRACK rule')} that an earlier agent left in iptables`);
    } catch (error) {
      errors(/lock/.test(messageOf(error)) ? 'iptables_lock' : 'iptables').value++;
      log.error(`cannot keep the iptables rules: ${messageOf(error)}`);
    }
  };
}
