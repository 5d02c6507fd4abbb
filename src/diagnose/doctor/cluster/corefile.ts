import { basename, dirname, resolve } from 'node:path';
import type { V1ConfigMap, V1Container, V1PodSpec, V1Service } from '@kubernetes/client-node';
import { dataDigest } from '../../../base/digest.js';
import { memoize } from '../../../base/memoize.js';
import type { CorefileSource } from '../../../config/corefile/cluster-corefile.js';
import { readRetiredCorefile } from '../../../config/corefile/retired.js';
import { type Survey, surveyCorefile, withClaims } from '../../../config/corefile/survey.js';
import { SYSTEM_RESOLV_CONF } from '../../../config/resolv-conf.js';
import { realSources, replayedSources, type SourceItem, type Sources } from '../../../config/sources.js';
import { agentContainer } from '../../../fleet/agents.js';
import { mountedFiles } from '../../../kube/mounts.js';
import { aclObjections } from '../../../plan/follow/agent.js';
import { unaccepted } from '../../../plan/follow/follow.js';
import { routesOf } from '../../../plan/follow/routes.js';
import type { Report } from '../../report.js';
import { type DnsService, RESOLVER_LABEL, RESOLVER_NAME, SYSTEM_NAMESPACE } from '../dns-services.js';
import { reportFollowing } from '../following.js';
import { type AgentInCluster, type Cluster, itemsOf, settingOf } from '../installed-agents.js';
import { checkBypass, checkFallback } from './own-zones.js';

/** One container's view of the cluster's Corefile. */
interface View {
  readonly source: CorefileSource;
  readonly sources: Sources;
}

const COREFILE = '/etc/coredns/Corefile';
/** Our manifests mount these ConfigMaps, and so does CoreDNS in most distributions. */
const USUAL_POD: V1PodSpec = {
  containers: [
    {
      name: 'agent',
      volumeMounts: [
        { name: 'main', mountPath: '/etc/coredns' },
        { name: 'custom', mountPath: '/etc/coredns/custom' },
      ],
    },
  ],
  volumes: [
    {
      name: 'main',
      projected: { sources: ['coredns', 'rke2-coredns-rke2-coredns'].map((name) => ({ configMap: { name } })) },
    },
    { name: 'custom', configMap: { name: 'coredns-custom' } },
  ],
};

async function sourcesIn(
  { reader }: Cluster,
  namespace: string,
  spec: V1PodSpec,
  container?: V1Container,
): Promise<Sources> {
  const read = memoize((name: string) => reader.get<V1ConfigMap>(`/api/v1/namespaces/${namespace}/configmaps/${name}`));
  const files = (await mountedFiles(container, spec.volumes, read)).set('/etc/hosts', '').set('/dev/null', '');
  const items = Array.from(files, ([path, text]): SourceItem => ['file', path, text]);
  const list = (directory: string): string[] =>
    [...files.keys()].flatMap((path) => (resolve(directory) === dirname(path) ? [basename(path)] : [])).sort();
  return { ...replayedSources(items, { ...realSources, exists: () => false }), list };
}

/** The paths at which CoreDNS's pod has something that no ConfigMap gives. */
function privatePathsOf(
  { volumes, dnsPolicy, dnsConfig }: V1PodSpec,
  { volumeMounts = [] }: V1Container,
  file: string,
): string[] {
  const isConfigMap = (name: string): boolean => volumes?.some((each) => each.name === name && each.configMap) ?? false;
  const mounts = volumeMounts.filter(
    ({ name, mountPath }) => mountPath.startsWith(`${dirname(file)}/`) && !isConfigMap(name),
  );
  const hasOwnServers = dnsPolicy !== 'Default' || Boolean(dnsConfig?.nameservers?.length);
  return [...mounts.map(({ mountPath }) => mountPath), ...(hasOwnServers ? [SYSTEM_RESOLV_CONF] : [])];
}

async function viewOfCoreDns(
  cluster: Cluster,
  { namespace, pods }: DnsService,
  { clusterDomain }: AgentInCluster,
): Promise<View> {
  for (const { metadata, spec } of pods) {
    for (const container of spec && metadata?.labels?.[RESOLVER_LABEL] !== RESOLVER_NAME ? spec.containers : []) {
      const file = spec && settingOf(spec, 'conf', container);
      if (!spec || !file) continue;
      const source = { file, clusterDomain, privatePaths: privatePathsOf(spec, container, file) };
      return { source, sources: await sourcesIn(cluster, namespace, spec, container) };
    }
  }
  const sources = await sourcesIn(cluster, SYSTEM_NAMESPACE, USUAL_POD, USUAL_POD.containers[0]);
  return { source: { file: COREFILE, clusterDomain, privatePaths: [] }, sources };
}

async function viewOfAgent(cluster: Cluster, { pod, clusterDomain }: AgentInCluster): Promise<View> {
  const { namespace, spec } = pod ?? { namespace: SYSTEM_NAMESPACE, spec: USUAL_POD };
  const file = settingOf(spec, 'cluster-corefile') ?? COREFILE;
  const source = { file, clusterDomain, privatePaths: itemsOf(settingOf(spec, 'cluster-corefile-private')) };
  return { source, sources: await sourcesIn(cluster, namespace, spec, agentContainer({ spec })) };
}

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
  const ours = await viewOfAgent(cluster, agent);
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
  const theirs = await viewOfCoreDns(cluster, kubeDns, agent);
  const { source, sources } = theirs;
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
  if (agent.followsCorefile && agent.clusterDns === 'resolver') return;
  const { config } = agent;
  if (!config) throw new Error("the agents' configuration is not known, so the two cannot be compared");
  if (!agent.followsCorefile)
    await checkBypass(cluster.services, await surveyCorefile(source, sources), { ...agent, config }, report);
  if (agent.clusterDns !== 'resolver') checkFallback(retired, { ...agent, config }, report);
}
