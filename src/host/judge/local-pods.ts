import { canonicalIp, type Family, isLinkLocal } from '../../base/address.js';
import type { Run } from '../run.js';

interface Entry {
  ifname?: string;
  master?: string;
  dev?: string;
  dst?: string;
  gateway?: string;
  lladdr?: string;
}

/**
 * Lists the pods that the node has talked to: its neighbours on veth pairs and their bridges. A link with a gateway
 * leads to other machines, and is left out. An eBPF data plane may show none.
 */
export async function findLocalPods(run: Run, family: Family): Promise<string[]> {
  const list = async (...args: string[]): Promise<Entry[]> => JSON.parse(await run('ip', ['-json', ...args]));
  const veths = await list('link', 'show', 'type', 'veth');
  const links = new Set(veths.map(({ ifname, master }) => master ?? ifname));
  const neighbours = await list(`-${family}`, 'neighbour', 'show');
  const candidates = neighbours.filter(({ dev, lladdr, dst = '' }) => links.has(dev) && lladdr && !isLinkLocal(dst));
  if (candidates.length === 0) return [];
  const uplinks = new Set(
    (await list(`-${family}`, 'route', 'show')).flatMap(({ dev, gateway }) => (gateway ? dev : [])),
  );
  return candidates.flatMap(({ dev, dst = '' }) => (uplinks.has(dev) ? [] : (canonicalIp(dst) ?? [])));
}
