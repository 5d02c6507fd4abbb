import { plural } from '../../../base/text.js';
import { isReady } from '../../../fleet/agents.js';
import { deploymentOf } from '../../../fleet/pod-directory.js';
import { formatLabels } from '../../../kube/cluster-reader.js';
import type { Report } from '../../report.js';
import type { DnsService } from '../dns-services.js';
import type { Kubectl } from '../kubectl.js';

function spreadFix(service: DnsService, kubectl: Kubectl): string {
  const { namespace, pods } = service;
  const owner = pods[0].metadata?.ownerReferences?.find(({ kind }) => kind === 'ReplicaSet');
  const name = deploymentOf(pods[0], owner);
  if (!name) return 'run two or more, with a spread constraint';
  const deployment = `deployment/${name}`;
  // A restart of the Deployment would move them all, to the same other node.
  const spare = pods.find((pod) => !isReady(pod)) ?? pods[0];
  return pods.length === 1
    ? `run a second one:\n${kubectl.command(namespace, 'scale', deployment, '--replicas=2')}`
    : `once a second node can take one, move one there:\n${kubectl.command(namespace, 'delete', 'pod', spare.metadata?.name ?? '', '--wait=false')}`;
}

export function checkReplicas(service: DnsService, kubectl: Kubectl, report: Report): void {
  const { namespace, name, selector, pods, missing } = service;
  const ready = pods.filter(isReady);
  const nodesOf = (some: typeof pods) => new Set(some.flatMap(({ spec }) => spec?.nodeName ?? []));
  const nodes = nodesOf(pods);
  if (missing) {
    const message = `the agents' cluster DNS, the Service ${namespace}/${name}, does not exist, so no new agent can start`;
    report.find('cluster-dns-missing', message, 'apply the manifests or the chart again');
  } else if (ready.length === 0) {
    const describe = kubectl.command(namespace, 'describe', 'deployments,pods', `--selector=${formatLabels(selector)}`);
    report.find('no-ready-replica', `no replica of ${name} is Ready`, `see why:\n${describe}`);
  } else if (nodesOf(ready).size > 1)
    report.pass(`the ${plural(ready.length, 'replica')} of ${name} are on ${nodesOf(ready).size} nodes`);
  else if (nodes.size > 1) report.skip(`the spread of ${name}`, 'its replicas on other nodes are not Ready');
  else
    report.find(
      'replicas-on-one-node',
      `every replica of ${name} is on one node, ${[...nodes]}`,
      spreadFix(service, kubectl),
    );
}
