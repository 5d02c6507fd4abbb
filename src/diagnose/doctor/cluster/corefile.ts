import type { V1Service } from '@kubernetes/client-node';
import { dataDigest } from '../../../base/digest.js';
import { readRetiredCorefile } from '../../../config/corefile/retired.js';
import { type Survey, surveyCorefile, withClaims } from '../../../config/corefile/survey.js';
import { aclObjections } from '../../../plan/follow/agent.js';
import { unaccepted } from '../../../plan/follow/follow.js';
import { routesOf } from '../../../plan/follow/routes.js';
import type { Report } from '../../report.js';
import type { DnsService } from '../dns-services.js';
import { reportFollowing, reportInvalidCorefile } from '../following.js';
import { type AgentInCluster, type Cluster, itemsOf, settingOf } from '../installed-agents.js';
import { checkNodeCacheZones } from './node-cache.js';
import { checkBypass, checkFallback } from './own-zones.js';
import { type View, viewOfAgent, viewOfCoreDns } from './views.js';

/** The digest leaves out the places of lines, because two pods may have the same Corefile at different paths. */
const meaningOf = ({ zones }: Survey): string =>
  dataDigest(zones.map(({ name, settings, claims }) => [name, settings, claims.map(({ names }) => names)]));

/** Our own Service to CoreDNS must lead to the port that kube-dns leads to. */
async function checkPort({ services, kubectl }: Cluster, kubeDns: DnsService, report: Report): Promise<void> {
  const own = await services.named(kubeDns.namespace, 'node-local-dns-coredns');
  const portOf = (service: V1Service | undefined): number | string | undefined => {
    const target = service?.spec?.ports?.find(({ port, protocol }) => port === 53 && protocol === 'UDP')?.targetPort;
    const declared = kubeDns.pods.flatMap(({ spec }) => spec?.containers ?? []).flatMap(({ ports }) => ports ?? []);
    return typeof target === 'string' ? declared.find(({ name }) => name === target)?.containerPort : target;
  };
  const [wanted, found] = [portOf(kubeDns.object), portOf(own?.object)];
  if (!own || wanted === undefined || found === undefined || wanted === found) return;
  const ports = ['UDP', 'TCP'].map((protocol, index) => ({
    name: ['dns', 'dns-tcp'][index],
    port: 53,
    protocol,
    targetPort: wanted,
  }));
  report.find(
    'coredns-port',
    `the Service ${own.name} leads to port ${found}, but CoreDNS listens on ${wanted}`,
    `set its target port:\n${kubectl.command(own.namespace, 'patch', 'service', own.name, '--type=merge', '-p', JSON.stringify({ spec: { ports } }))}`,
  );
}

function isRetired({ followsCorefile, fallback }: AgentInCluster): boolean {
  const resolver = fallback?.isResolver ? fallback.pods.at(0)?.spec : undefined;
  return Boolean(followsCorefile && resolver && settingOf(resolver, 'kube-dns', resolver.containers[0]) === 'none');
}

async function checkShortcuts(
  cluster: Cluster,
  agent: AgentInCluster,
  kubeDns: DnsService,
  theirs: View,
  report: Report,
): Promise<void> {
  const ours = await viewOfAgent(cluster.reader, agent);
  const [seen, real] = await Promise.all([ours, theirs].map(({ source, sources }) => surveyCorefile(source, sources)));
  const routes = routesOf(seen, 'CoreDNS');
  const needsCoreDns = agent.pod && !isRetired(agent) && routes.some(({ shortcut }) => !shortcut);
  if (needsCoreDns && kubeDns.pods.length === 0)
    report.find(
      'coredns-absent',
      `the Service ${kubeDns.name} has no pod, so the names that take no shortcut get no answer`,
      'scale CoreDNS up, or install the variant kube-dns, in which the resolver runs the Corefile',
    );
  const objections = [
    ...real.objections,
    ...aclObjections(
      seen.fault ? { ...real, zones: withClaims(real.zones, seen.zones[0].claims) } : seen,
      agent.clusterDns === 'coredns',
    ),
  ];
  const accepted = itemsOf(agent.pod && settingOf(agent.pod.spec, 'cluster-corefile-accept'));
  reportFollowing(routes, unaccepted(objections, accepted), report);
  const { privatePaths } = theirs.source;
  // Private paths that the agent has been told of only make it more careful.
  const told = { ...theirs.source, privatePaths: [...privatePaths, ...ours.source.privatePaths] };
  if (
    !routes.some(({ shortcut }) => shortcut) ||
    meaningOf(seen) === meaningOf(await surveyCorefile(told, theirs.sources))
  )
    return;
  const isMended = meaningOf(await surveyCorefile({ ...ours.source, privatePaths }, ours.sources)) === meaningOf(real);
  const paths = isMended ? privatePaths.join(',') : '/';
  report.find(
    'corefile-unseen',
    `a shortcut may change answers, because CoreDNS's pod has ${isMended ? `its own ${paths}` : "other files than the agents' pods"}`,
    `install with Helm, which finds that out, or give the agent and the resolver NEARDNS_CLUSTER_COREFILE_PRIVATE=${paths}`,
  );
}

export async function checkCorefile(cluster: Cluster, agent: AgentInCluster, report: Report): Promise<void> {
  const kubeDns = await cluster.services.kubeDns();
  await checkPort(cluster, kubeDns, report);
  const theirs = await viewOfCoreDns(cluster.reader, kubeDns, agent.clusterDomain);
  const { source, sources } = theirs;
  const survey = await surveyCorefile(source, sources);
  if (survey.isInvalid) return reportInvalidCorefile(survey.fault ?? '', report);
  if (agent.followsCorefile) await checkShortcuts(cluster, agent, kubeDns, theirs, report);
  if (!sources.exists(source.file)) {
    report.skip("the cluster's Corefile", "no ConfigMap of CoreDNS's holds one");
    return;
  }
  const retired = await readRetiredCorefile(source, sources);
  for (const fault of retired.faults) {
    const [message, fix = 'correct it'] = fault.split('. Fix: ');
    if (isRetired(agent)) report.find('corefile-unrunnable', message, fix);
    else report.skip('retiring CoreDNS, which alone can run one of its lines', message);
  }
  if (!agent.pool)
    await report.attempt("NodeLocal DNSCache's own zones", () => checkNodeCacheZones(cluster, retired, agent, report));
  if (agent.followsCorefile && agent.clusterDns === 'resolver') return;
  const { config } = agent;
  if (!config) throw new Error("the agents' configuration is not known, so the two cannot be compared");
  if (!agent.followsCorefile) await checkBypass(cluster.services, survey, { ...agent, config }, report);
  // A pool's own zones must not reach the other nodes, as they would through the Corefile.
  if (agent.clusterDns !== 'resolver' && !agent.pool) checkFallback(retired, { ...agent, config }, report);
}
