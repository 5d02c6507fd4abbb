import type { V1ConfigMap, V1DaemonSet, V1Pod, V1PodDisruptionBudget, V1Service } from '@kubernetes/client-node';
import { isLinkLocal, parseEndpoint } from '../../base/address.js';
import { plural } from '../../base/text.js';
import { matchesLabels } from '../../config/label-selector.js';
import { parseConfig } from '../../config/load.js';
import type { Config, LabelRequirement } from '../../config/model.js';
import { realSources } from '../../config/sources.js';
import { type Name, parseName } from '../../wire/name.js';
import { type ClusterReader, formatLabels } from '../cluster-reader.js';
import type { Report } from '../report.js';
import { type AgentInCluster, checkBypass, SYSTEM } from './bypass.js';
import { checkNetworkPolicies } from './network-policies.js';

/** The agent that is to be installed. One that is already in the cluster takes its place, unless `given`. */
export interface Assumed {
  readonly config: Config;
  readonly given: boolean;
  readonly clusterDomain: Name;
  readonly addresses: readonly string[];
}

/** Ours first: where it runs, it is the one that agents depend on. */
const CLUSTER_DNS: readonly (readonly [service: string, labels: Record<string, string>])[] = [
  ['node-local-dns-resolver', { 'app.kubernetes.io/name': 'node-local-dns-resolver' }],
  ['kube-dns', { 'k8s-app': 'kube-dns' }],
];

function selectorOf({ spec }: V1PodDisruptionBudget): LabelRequirement[] | undefined {
  if (!spec?.selector) return undefined;
  const { matchLabels = {}, matchExpressions = [] } = spec.selector;
  return [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, values: [value], negated: false })),
    ...matchExpressions.map(({ key, operator, values }) => ({
      key,
      values: values?.length ? values : undefined,
      negated: operator.includes('Not'),
    })),
  ];
}

async function checkReplicas(reader: ClusterReader, report: Report): Promise<void> {
  for (const [name, usualLabels] of CLUSTER_DNS) {
    const labels = (await reader.get<V1Service>(`${SYSTEM}/services/${name}`))?.spec?.selector ?? usualLabels;
    const listed = await reader.list<V1Pod>(`${SYSTEM}/pods`, labels);
    const pods = listed.filter(
      ({ spec, metadata, status }) => spec?.nodeName && !metadata?.deletionTimestamp && status?.phase !== 'Failed',
    );
    if (pods.length === 0) continue;
    const nodes = new Set(pods.map(({ spec }) => spec?.nodeName));
    if (nodes.size > 1) report.pass(`the ${plural(pods.length, 'replica')} of ${name} are on ${nodes.size} nodes`);
    else
      report.find(
        'replicas-on-one-node',
        `every replica of ${name} is on one node, ${[...nodes]}`,
        'run two or more, with a spread constraint; "kubectl rollout restart" spreads existing ones',
      );

    const budgets = await reader.list<V1PodDisruptionBudget>(
      '/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets',
    );
    if (budgets.map(selectorOf).some((selector) => selector && matchesLabels(selector, pods[0].metadata?.labels ?? {})))
      report.pass(`${name} has a disruption budget`);
    else
      report.find(
        'no-disruption-budget',
        `${name} has no PodDisruptionBudget, so a drain may evict every replica at once`,
        `kubectl -n kube-system create poddisruptionbudget ${name} --selector=${formatLabels(labels)} --max-unavailable=1`,
      );
    return;
  }
  report.skip("cluster DNS's replicas", 'kube-system has no pod of node-local-dns-resolver or kube-dns');
}

async function findAgent(
  reader: ClusterReader,
  assumed: Assumed,
  report: Report,
): Promise<AgentInCluster & Pick<Assumed, 'addresses'>> {
  const pod = (await reader.get<V1DaemonSet>('/apis/apps/v1/namespaces/kube-system/daemonsets/node-local-dns'))?.spec
    ?.template.spec;
  const variable = (name: string): string | undefined =>
    pod?.containers[0].env?.find((entry) => entry.name === name)?.value;
  const clusterDomain = parseName(variable('NEARDNS_CLUSTER_DOMAIN') ?? '') ?? assumed.clusterDomain;
  const listed = variable('NEARDNS_CLUSTER_LISTEN')
    ?.split(',')
    .flatMap((text) => parseEndpoint(text)?.address ?? []);
  const usesCoredns = !variable('NEARDNS_WATCH_CLUSTER') && !variable('NEARDNS_CLUSTER_DNS')?.includes('RESOLVER');
  let { config } = assumed;
  for (const name of assumed.given ? [] : (pod?.volumes?.flatMap(({ configMap }) => configMap?.name ?? []) ?? [])) {
    const { data } = (await reader.get<V1ConfigMap>(`${SYSTEM}/configmaps/${name}`)) ?? {};
    const text = data?.['localdnsconfig.json'] ?? data?.Corefile;
    if (text === undefined) continue;
    const loaded = await parseConfig(text, name, { clusterDomain, sources: realSources, offline: true });
    if (loaded.config) config = loaded.config;
    else
      report.find(
        'config-rejected',
        `the agents' ConfigMap ${name} is not valid`,
        '"neardns validate FILE" lists its faults',
      );
  }
  return { config, clusterDomain, usesCoredns, addresses: listed ?? assumed.addresses };
}

export async function checkCluster(reader: ClusterReader, assumed: Assumed, report: Report): Promise<void> {
  // One request first, so that an API server out of reach is reported once.
  await reader.get('/version');
  await report.attempt("cluster DNS's replicas", () => checkReplicas(reader, report));
  const agent = (await report.attempt('the installed agent', () => findAgent(reader, assumed, report))) ?? {
    ...assumed,
    usesCoredns: true,
  };
  // A held Service address is not what the policies of a cluster that uses it were written for.
  const addresses = agent.addresses.filter((address) => isLinkLocal(address) || address.includes(':'));
  if (addresses.length > 0)
    await report.attempt('NetworkPolicies', () => checkNetworkPolicies(reader, addresses, report));
  else report.skip('NetworkPolicies', 'the agent has no link-local address');
  await report.attempt("the cluster's Corefile", () => checkBypass(reader, agent, report));
}
