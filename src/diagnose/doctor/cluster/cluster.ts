import type { V1DaemonSet } from '@kubernetes/client-node';
import type { Fleet } from '../../../fleet/fleet.js';
import type { Report } from '../../report.js';
import { type DnsService, Services, SYSTEM_NAMESPACE } from '../dns-services.js';
import {
  type AgentInCluster,
  type Assumed,
  type Cluster,
  findDaemonSets,
  NOT_INSTALLED,
  plannedAgent,
  readInstalledAgent,
} from '../installed-agents.js';
import { Kubectl } from '../kubectl.js';
import { checkPolicies } from '../policies/check.js';
import { checkBudgets } from './budgets.js';
import { checkCorefile } from './corefile.js';
import { checkFilterFallbacks } from './filter-fallbacks.js';
import { checkReplicas } from './replicas.js';

function checkCoverage({ metadata, status }: V1DaemonSet, kubectl: Kubectl, report: Report): void {
  const { namespace, name = '' } = metadata ?? {};
  const { desiredNumberScheduled: desired = 0, currentNumberScheduled: current = 0 } = status ?? {};
  if (current < desired)
    report.find(
      'agent-absent',
      `the DaemonSet ${namespace}/${name} has no pod on ${desired - current} of its ${desired} nodes`,
      `its events say why:\n${kubectl.command(namespace, 'describe', 'daemonset', name)}`,
    );
  else if (desired > 0) report.pass(`the DaemonSet ${namespace}/${name} has a pod on every node that it selects`);
  else report.skip(`the nodes of the DaemonSet ${namespace}/${name}`, 'it selects none yet');
}

async function findAgentsIn(cluster: Cluster, fleet: Fleet, assumed: Assumed, report: Report) {
  const agents = await report.attempt('the installed agent, so the defaults are assumed', async () => {
    const daemonSets = await findDaemonSets(fleet);
    if (daemonSets.length === 0) throw new Error(NOT_INSTALLED);
    const found: AgentInCluster[] = [];
    for (const daemonSet of daemonSets) {
      checkCoverage(daemonSet, cluster.kubectl, report);
      found.push(await readInstalledAgent(cluster, daemonSet, assumed, report));
    }
    return found;
  });
  return agents ?? [await plannedAgent(cluster, assumed, report)];
}

async function checkClusterDns(cluster: Cluster, fallback: DnsService | undefined, report: Report): Promise<void> {
  const exists = ({ object, missing, pods }: DnsService): boolean => Boolean(object || missing || pods.length > 0);
  // Until our resolver is installed, the cluster depends on kube-dns.
  const service = fallback && exists(fallback) ? fallback : await cluster.services.kubeDns();
  if (!exists(service)) throw new Error(`${SYSTEM_NAMESPACE} has no Service or pod of kube-dns`);
  checkReplicas(service, cluster.kubectl, report);
  if (service.pods.length > 0)
    await report.attempt("cluster DNS's disruption budget", () => checkBudgets(cluster, service, report));
}

export async function checkCluster(fleet: Fleet, assumed: Assumed, report: Report): Promise<void> {
  const { reader } = fleet;
  const cluster = { reader, services: new Services(reader), kubectl: new Kubectl(fleet.options) };
  const agents = await findAgentsIn(cluster, fleet, assumed, report);
  for (const agent of agents) {
    await report.attempt("cluster DNS's replicas and disruption budget", () =>
      checkClusterDns(cluster, agent.fallback, report),
    );
    checkFilterFallbacks(agent, agents, report);
    if (agent.isNodeCache)
      report.skip(
        "NodeLocal DNSCache's own routes",
        'the Corefile is checked for the default manifests, which would replace it',
      );
    const follower = agent.isNodeCache ? await plannedAgent(cluster, assumed, report) : agent;
    await report.attempt("the cluster's Corefile", () => checkCorefile(cluster, follower, report));
  }
  await report.attempt('NetworkPolicies', () => checkPolicies(cluster, agents, report));
}
