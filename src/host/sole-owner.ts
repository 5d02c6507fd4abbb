import { OperatorError, UsageError } from '../base/errors.js';
import { isServed } from './bound-sockets.js';
import { announceNodeService, livingAmong, mayBeNodeService, nodeServiceMayRun, someAgentMayRun } from './presence.js';
import type { Run } from './run.js';
import { parseInstalledRules } from './table/installed-rules.js';
import { listTable } from './table/table.js';

// The agents of a rollout overlap for seconds. The node service and a DaemonSet would split the queries between two
// configurations for good, so whichever comes second is refused before it changes anything.

/** Only a privileged process can be named in the table and hold a DNS port, so no other can pose as one of these. */
async function servingAgents(run: Run): Promise<string[]> {
  const listing = await listTable(run).catch(() => undefined);
  const serving = parseInstalledRules(listing?.rules ?? '').filter(({ listener }) => isServed(listener));
  return livingAmong(serving.map(({ agent }) => agent));
}

export async function refuseBesideNodeService(run: Run): Promise<void> {
  if (nodeServiceMayRun() && (await servingAgents(run)).some(mayBeNodeService))
    throw new OperatorError(
      'neardns.service runs on this node and owns the link and the rules, so nothing was changed. Keep the DaemonSet off this node, or run "systemctl disable --now neardns" on it',
    );
}

/** Keeps other agents off this node until the process ends. */
export async function claimForNodeService(run: Run): Promise<void> {
  if (someAgentMayRun() && (await servingAgents(run)).length > 0)
    throw new UsageError(
      'another agent, such as a pod of the DaemonSet node-local-dns, runs on this node, so nothing was changed. Take it off this node, then run "systemctl start neardns"',
    );
  announceNodeService();
}
