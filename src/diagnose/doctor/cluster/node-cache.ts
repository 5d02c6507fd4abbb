import type { V1ConfigMap } from '@kubernetes/client-node';
import type { RetiredCorefile } from '../../../config/corefile/retired.js';
import { DEFAULT_LISTENERS } from '../../../config/defaults.js';
import { formatDiagnostic } from '../../../config/diagnostics.js';
import type { Config, ZoneConfig } from '../../../config/model.js';
import { loadNodeCacheConfig } from '../../../config/node-cache.js';
import { formatServer } from '../../../config/server-address.js';
import { realSources, replayedSources, type SourceItem } from '../../../config/sources.js';
import { forwardFor, haveSameTargets } from '../../../plan/cluster-dns.js';
import { type Name, withoutDot } from '../../../wire/name.js';
import type { Report } from '../../report.js';
import { SYSTEM_NAMESPACE } from '../dns-services.js';
import type { AgentInCluster, Cluster } from '../installed-agents.js';
import { missingBlocks, pasteInto } from './own-zones.js';

const FILES = {
  template: 'node-local-dns/Corefile',
  kubeDnsDirectory: 'kube-dns',
  localAddresses: [DEFAULT_LISTENERS.cluster.address],
};

/** Returns NodeLocal DNSCache's configuration if its ConfigMap is there, as it is until the last step of a migration. */
async function readNodeCache({ reader }: Cluster, clusterDomain: Name): Promise<Config | undefined> {
  const dataOf = async (name: string) =>
    (await reader.get<V1ConfigMap>(`/api/v1/namespaces/${SYSTEM_NAMESPACE}/configmaps/${name}`))?.data ?? {};
  const { Corefile: template } = await dataOf('node-local-dns');
  if (template === undefined) return undefined;
  const kubeDns = await dataOf('kube-dns');
  const items: SourceItem[] = [
    ['file', FILES.template, template],
    ['directory', FILES.kubeDnsDirectory, Object.keys(kubeDns)],
    ...Object.entries(kubeDns).map(([key, text]): SourceItem => ['file', `${FILES.kubeDnsDirectory}/${key}`, text]),
  ];
  const { config, diagnostics } = await loadNodeCacheConfig(FILES, {
    clusterDomain,
    sources: replayedSources(items, realSources),
  });
  const fault = diagnostics.find(({ severity }) => severity === 'error');
  if (fault) throw new Error(formatDiagnostic(fault));
  return config;
}

/** What only NodeLocal DNSCache's own configuration says is lost when it is replaced. */
export async function checkNodeCacheZones(
  cluster: Cluster,
  corefile: RetiredCorefile,
  { config: ours, clusterDomain }: AgentInCluster,
  report: Report,
): Promise<void> {
  const theirs = await readNodeCache(cluster, clusterDomain);
  if (!theirs) return;
  const toCluster = forwardFor(theirs.zones, clusterDomain);
  const isOurs = ({ name, forwards }: ZoneConfig): boolean =>
    haveSameTargets(forwards[0], forwardFor(ours?.zones.filter(({ listener }) => listener !== 'node') ?? [], name));
  const zones = theirs.zones.map((zone) =>
    haveSameTargets(zone.forwards[0], toCluster) || isOurs(zone) ? { ...zone, forwards: [] } : zone,
  );
  const missing = missingBlocks(corefile, zones);
  const lost = (what: string): string =>
    `only NodeLocal DNSCache knows ${what}, so those answers change when it is replaced`;
  for (const [name, block] of missing)
    report.find('stub-not-moved', lost(withoutDot(name)), pasteInto(corefile, name, block));
  const root = zones.find(({ name }) => name === '.')?.forwards[0];
  const servers = root?.to.flatMap((target) => (target.kind === 'server' ? formatServer(target) : [])) ?? [];
  const isRootLost = servers.length > 0 && !haveSameTargets(root, forwardFor(corefile.zones, '.'));
  if (isRootLost)
    report.find(
      'stub-not-moved',
      lost(`the servers ${servers.join(', ')} for outside names`),
      `put this in place of the forward in the root block of the cluster's Corefile:\nforward . ${servers.join(' ')}`,
    );
  if (missing.length === 0 && !isRootLost) report.pass("the zones of NodeLocal DNSCache's own are kept without it");
}
