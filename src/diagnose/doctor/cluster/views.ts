import { basename, dirname, resolve } from 'node:path';
import type { V1ConfigMap, V1Container, V1PodSpec } from '@kubernetes/client-node';
import { memoize } from '../../../base/memoize.js';
import type { CorefileSource } from '../../../config/corefile/cluster-corefile.js';
import { SYSTEM_RESOLV_CONF } from '../../../config/resolv-conf.js';
import { realSources, replayedSources, type SourceItem, type Sources } from '../../../config/sources.js';
import { agentContainer, RESOLVER_LABEL, RESOLVER_NAME } from '../../../fleet/agents.js';
import type { ClusterReader } from '../../../kube/cluster-reader.js';
import { mountedFiles } from '../../../kube/mounts.js';
import type { Name } from '../../../wire/name.js';
import { type DnsService, SYSTEM_NAMESPACE } from '../dns-services.js';
import { type AgentInCluster, itemsOf, settingOf } from '../installed-agents.js';

/** One container's view of the cluster's Corefile. */
export interface View {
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
  reader: ClusterReader,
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

export async function viewOfCoreDns(
  reader: ClusterReader,
  { namespace, pods }: DnsService,
  clusterDomain: Name,
): Promise<View> {
  for (const { metadata, spec } of pods) {
    for (const container of spec && metadata?.labels?.[RESOLVER_LABEL] !== RESOLVER_NAME ? spec.containers : []) {
      const file = spec && settingOf(spec, 'conf', container);
      if (!spec || !file) continue;
      const source = { file, clusterDomain, privatePaths: privatePathsOf(spec, container, file) };
      return { source, sources: await sourcesIn(reader, namespace, spec, container) };
    }
  }
  const sources = await sourcesIn(reader, SYSTEM_NAMESPACE, USUAL_POD, USUAL_POD.containers[0]);
  return { source: { file: COREFILE, clusterDomain, privatePaths: [] }, sources };
}

export async function viewOfAgent(reader: ClusterReader, { pod, clusterDomain }: AgentInCluster): Promise<View> {
  const { namespace, spec } = pod ?? { namespace: SYSTEM_NAMESPACE, spec: USUAL_POD };
  const file = settingOf(spec, 'cluster-corefile') ?? COREFILE;
  const source = { file, clusterDomain, privatePaths: itemsOf(settingOf(spec, 'cluster-corefile-private')) };
  return { source, sources: await sourcesIn(reader, namespace, spec, agentContainer({ spec })) };
}
