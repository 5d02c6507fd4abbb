import { basename } from 'node:path';
import type { V1ConfigMap, V1DaemonSet, V1PodSpec } from '@kubernetes/client-node';
import { type Endpoint, parseEndpoint } from '../../base/address.js';
import { DEFAULT_LISTENERS } from '../../config/defaults.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { loadBuiltInAgentConfig, parseConfig } from '../../config/load.js';
import type { Config } from '../../config/model.js';
import { realSources } from '../../config/sources.js';
import { AGENT_LABELS, agentContainer, POOL_LABEL, RESOLVER_NAME } from '../../fleet/agents.js';
import type { Fleet } from '../../fleet/fleet.js';
import { type ClusterReader, formatLabels } from '../../kube/cluster-reader.js';
import { traceMount } from '../../kube/mounts.js';
import { type Name, parseName } from '../../wire/name.js';
import type { Report } from '../report.js';
import { type DnsService, type Services, SYSTEM_NAMESPACE } from './dns-services.js';
import type { Kubectl } from './kubectl.js';

/** An installed agent and a planned one are described alike, so that the same checks serve both. */
export interface AgentInCluster {
  /** The configuration is undefined if it cannot be read. */
  readonly config: Config | undefined;
  readonly clusterDomain: Name;
  readonly listeners: readonly Endpoint[];
  /** A node that fails open sends its pods' queries to the fallback. */
  readonly fallback: DnsService | undefined;
  /** An agent with an embedded engine answers cluster names itself, and falls back to CoreDNS. */
  readonly clusterDns: 'resolver' | 'coredns' | 'embedded';
  readonly followsCorefile: boolean;
  readonly pool?: string | undefined;
  /** The DaemonSet has NodeLocal DNSCache's flags, whichever image it runs. */
  readonly isNodeCache?: boolean;
  /** A planned agent has no pod yet. */
  readonly pod?: { readonly namespace: string; readonly spec: V1PodSpec };
}

/** `doctor`'s own flags describe the agent. If `given` is set, their `config` wins over an installed agent's. */
export interface Assumed extends Pick<AgentInCluster, 'clusterDomain' | 'listeners' | 'followsCorefile'> {
  readonly config: Config;
  readonly given: boolean;
  readonly clusterDnsAddress: string | undefined;
}

export interface Cluster {
  readonly reader: ClusterReader;
  readonly services: Services;
  readonly kubectl: Kubectl;
}

/** A DaemonSet need not carry its pods' labels, so all of them are read. */
export function findDaemonSets(fleet: Fleet): Promise<V1DaemonSet[]> {
  const isOurs = ({ spec }: V1DaemonSet): boolean =>
    Object.entries(AGENT_LABELS).every(([key, value]) => spec?.template.metadata?.labels?.[key] === value);
  return fleet.listOurs(async (scope) =>
    (await fleet.reader.list<V1DaemonSet>(`/apis/apps/v1${scope}/daemonsets`)).filter(isOurs),
  );
}

export const NOT_INSTALLED = `no DaemonSet's pods have the label ${formatLabels(AGENT_LABELS)}`;

/** Returns a flag's value from the container's arguments, in our spelling or Go's, or else from its variable. */
export function settingOf(spec: V1PodSpec, flag: string, container = agentContainer({ spec })): string | undefined {
  const { command = [], args = [], env = [] } = container ?? {};
  const words = [...command, ...args];
  const index = words.findLastIndex((word) => new RegExp(`^--?${flag}(=|$)`).test(word));
  const variable = (wanted: string): string | undefined => env.findLast(({ name }) => name === wanted)?.value;
  const [word, next] = index < 0 ? [] : words.slice(index);
  const given = word && (/=(.*)/.exec(word)?.[1] ?? (next?.startsWith('-') === false ? next : 'true'));
  // The chart sets the variables of Services in other namespaces itself, as kubelet does not.
  return (given ?? variable(`NEARDNS_${flag.toUpperCase().replaceAll('-', '_')}`))?.replace(
    /\$\((\w+)\)/g,
    (reference, name) => variable(name) ?? reference,
  );
}

function mountedFile(reader: ClusterReader, namespace: string, spec: V1PodSpec, path: string) {
  const read = (name: string) => reader.get<V1ConfigMap>(`/api/v1/namespaces/${namespace}/configmaps/${name}`);
  return traceMount(path, agentContainer({ spec }), spec.volumes, read);
}

async function installedConfig(
  { reader, kubectl }: Cluster,
  { namespace, spec, clusterDomain }: { namespace: string; spec: V1PodSpec; clusterDomain: Name },
  report: Report,
): Promise<Config | undefined> {
  const path = settingOf(spec, 'config');
  if (path === undefined) return (await loadBuiltInAgentConfig(clusterDomain)).config;
  const file = await mountedFile(reader, namespace, spec, path);
  if (file?.text === undefined) throw new Error(`no ConfigMap in ${namespace} provides ${path}`);
  const options = { clusterDomain, sources: realSources, offline: true };
  const { config, diagnostics } = await parseConfig(file.text, basename(path), options);
  const fault = diagnostics.find(({ severity }) => severity === 'error');
  if (fault) {
    const { fix = 'correct it', ...place } = fault;
    report.find(
      'config-rejected',
      `the agents' ConfigMap ${namespace}/${file.configMap} is not valid: ${formatDiagnostic(place)}`,
      `${fix}:\n${kubectl.command(namespace, 'edit', 'configmap', file.configMap)}`,
    );
  }
  return config;
}

/** Kubelet sets a variable `NAME_SERVICE_HOST` for each Service of the pod's namespace. */
const serviceInVariable = (text: string): string | undefined =>
  /^\$\((\w+)_SERVICE_HOST\)$/.exec(text)?.[1].toLowerCase().replaceAll('_', '-');

export const itemsOf = (list: string | undefined): string[] => list?.split(/[\s,]+/).filter(Boolean) ?? [];

async function listenersOf(spec: V1PodSpec, namespace: string, services: Services): Promise<Endpoint[]> {
  const list = settingOf(spec, 'cluster-listen') ?? settingOf(spec, 'localip');
  if (!spec.hostNetwork) return [];
  if (list === undefined) return [DEFAULT_LISTENERS.cluster];
  const addresses = itemsOf(list).map(async (item) => {
    const name = serviceInVariable(item);
    return name ? ((await services.named(namespace, name))?.address ?? '') : item;
  });
  return (await Promise.all(addresses)).flatMap((text) => parseEndpoint(text) ?? []);
}

async function fallbackOf(spec: V1PodSpec, namespace: string, services: Services): Promise<DnsService | undefined> {
  const [given] = itemsOf(settingOf(spec, 'cluster-dns'));
  const name = given === undefined ? settingOf(spec, 'upstreamsvc') : serviceInVariable(given);
  if (name)
    return (await services.named(namespace, name)) ?? { namespace, name, missing: true, selector: {}, pods: [] };
  if (given !== undefined) return services.at(parseEndpoint(given)?.address ?? given, namespace);
  return (await services.named(namespace, RESOLVER_NAME)) ?? services.kubeDns();
}

export async function readInstalledAgent(
  cluster: Cluster,
  { metadata, spec: daemonSet }: V1DaemonSet,
  assumed: Assumed,
  report: Report,
): Promise<AgentInCluster> {
  const { services } = cluster;
  const namespace = metadata?.namespace ?? SYSTEM_NAMESPACE;
  const spec = daemonSet?.template.spec ?? { containers: [] };
  const clusterDomain = parseName(settingOf(spec, 'cluster-domain') ?? '') ?? assumed.clusterDomain;
  const isNodeCache = settingOf(spec, 'localip') !== undefined;
  const config =
    assumed.given || isNodeCache
      ? assumed.config
      : await report.attempt("the agents' configuration", () =>
          installedConfig(cluster, { namespace, spec, clusterDomain }, report),
        );
  const fallback = await report.attempt("the agents' cluster DNS", () => fallbackOf(spec, namespace, services));
  const isEmbedded = /^(true|1|yes|on)$/i.test(settingOf(spec, 'watch-cluster') ?? '');
  return {
    config,
    clusterDomain,
    listeners: await listenersOf(spec, namespace, services),
    fallback,
    clusterDns: isEmbedded ? 'embedded' : fallback?.isResolver ? 'resolver' : 'coredns',
    followsCorefile: (settingOf(spec, 'cluster-corefile') ?? 'none') !== 'none',
    pool: daemonSet?.template.metadata?.labels?.[POOL_LABEL],
    isNodeCache,
    pod: { namespace, spec },
  };
}

/** Describes the agent that the default manifests would install, as changed by `doctor`'s flags. */
export async function plannedAgent({ services }: Cluster, assumed: Assumed, report: Report): Promise<AgentInCluster> {
  const { clusterDnsAddress: address, followsCorefile } = assumed;
  const fallback = await report.attempt("the agents' cluster DNS", () => {
    if (address) return services.at(address, SYSTEM_NAMESPACE);
    return followsCorefile ? services.plannedResolver() : services.kubeDns();
  });
  return {
    ...assumed,
    fallback,
    clusterDns: (fallback ? fallback.isResolver : followsCorefile) ? 'resolver' : 'coredns',
  };
}
