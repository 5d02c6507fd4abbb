import { plural } from '../../../base/text.js';
import type { Agent } from '../../../fleet/agents.js';
import { fanOut } from '../../../fleet/fan-out.js';
import type { Fleet } from '../../../fleet/fleet.js';
import { groupNodes, nameNodes } from '../../../fleet/node-groups.js';
import { judgePod } from '../../../fleet/node-status.js';
import { listResolvers, statusAsker } from '../../../fleet/status.js';
import type { Report } from '../../report.js';
import { Kubectl } from '../kubectl.js';

/** Asks each of the resolver's pods what `status` asks it. */
export async function checkResolvers(fleet: Fleet, agents: readonly Agent[], report: Report): Promise<void> {
  const ask = statusAsker(fleet, (reason) => report.skip("the resolver's ConfigMaps", reason));
  const pods = (await fanOut(await listResolvers(fleet, agents), ask)).map(judgePod);
  const said = (read: (pod: (typeof pods)[number]) => readonly string[]) =>
    groupNodes(pods.flatMap((each) => read(each).map((text) => [each.pod, text] as const)));
  for (const { nodes, text } of said(({ failure, faults }) => (failure ? [] : faults))) {
    const [message, fix] = text.split('\n')[0].split('. Fix: ');
    const logs = new Kubectl(fleet.options).command(
      pods.find(({ pod }) => pod === nodes[0])?.namespace,
      'logs',
      nodes[0],
    );
    report.find('resolver-fault', `in ${nameNodes(nodes)}: ${message}`, fix ?? `its log says more:\n${logs}`);
  }
  for (const { nodes, text } of said(({ failure, notes }) => (failure ? [failure.reason] : notes)))
    report.skip(`the resolver in ${nameNodes(nodes)}`, text);
  if (
    pods.length > 0 &&
    pods.every(({ faults, notes, uptake }) => faults.length + notes.length === 0 && uptake === 'served')
  )
    report.pass(
      `the resolver is ready in ${plural(pods.length, 'pod')}, and serves the present content of its ConfigMaps`,
    );
}
