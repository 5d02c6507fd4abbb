// The agent with the manifests' settings, and CoreDNS with NodeLocal DNSCache's. Both have our resolver as cluster DNS.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { writeCniResult } from '../lab/cni-cache.js';
import type { Lab } from '../lab/lab.js';
import { ADDRESS } from '../lab/netns.js';
import { list, namespace, service } from '../lab/objects.js';
import { BIN, ROOT } from '../setup.mjs';
import { pathOfTool } from '../tools.js';
import {
  asInImage,
  BASELINE,
  coreDnsName,
  LISTENER,
  METRICS,
  peer,
  type Servers,
  type Start,
  startEach,
  US,
} from './peers.js';
import { LOAD_CPU, type Options, SERVER_CPU } from './report.js';
import { SHIPPED } from './shipped.js';

const SERVICES = 4000;
export const serviceName = (index: number): string => `service${index % SERVICES}.demo.svc.cluster.local`;

function stockCorefile(manifest: string): string {
  const objects = loadAll(readFileSync(join(ROOT, 'test/fixtures/stock', manifest), 'utf8'));
  return (objects as { data?: { Corefile?: string } }[]).flatMap(({ data }) => data?.Corefile ?? [])[0];
}

/** Without another Node, the agent starts as in the image. An earlier commit has its own manifests. */
export function installedAgent(bin: string, otherNode?: string): Start {
  const [nodeBinary, startFile] = otherNode ? [otherNode, bin] : [pathOfTool('node24'), asInImage(bin)];
  return async (node, group) => {
    const { lab } = node;
    const cniCache = lab.directory();
    writeCniResult(cniCache, 'demo/load', [ADDRESS.pod]);
    group.limitMemory(SHIPPED.limitMib * 2 ** 20);
    const env = {
      NEARDNS_CONFIG: join(bin, '../../../manifests/base/agent/localdnsconfig.json'),
      NEARDNS_CLUSTER_COREFILE: lab.file(`${lab.directory()}/Corefile`, stockCorefile('coredns.yaml')),
      NEARDNS_CNI_CACHE: cniCache,
      NEARDNS_CLUSTER_DNS: ADDRESS.clusterDns,
      KUBE_DNS_SERVICE_HOST: ADDRESS.kubeDns,
    };
    return node.serve(['agent'], { ...SERVER_CPU, bin: startFile, env, node: nodeBinary });
  };
}

function nodeLocalDnsCache({ coredns }: Options): Start {
  const corefile = stockCorefile('node-local-dns.yaml')
    .replaceAll(/169\.254\.20\.10( 10\.96\.0\.10)?/g, LISTENER)
    .replaceAll('__PILLAR__CLUSTER__DNS__', ADDRESS.clusterDns)
    .replaceAll('__PILLAR__UPSTREAM__SERVERS__', '/etc/resolv.conf')
    .replaceAll(':9253', METRICS);
  return peer((node) => node.start([coredns, '-conf', node.lab.file('node-cache.Corefile', corefile)], SERVER_CPU));
}

/** Today's agent comes first, and CoreDNS last. */
export function installedStarts(options: Options): Record<string, Start> {
  return {
    [US]: installedAgent(BIN),
    ...(options.baseline && { [BASELINE]: installedAgent(options.baseline) }),
    [coreDnsName(options)]: nodeLocalDnsCache(options),
  };
}

export function startInstalled(lab: Lab, starts: Record<string, Start>): Promise<Servers> {
  const services = Array.from({ length: SERVICES }, (_, index) =>
    service(`demo/service${index}`, `10.96.${16 + (index >> 8)}.${index & 255}`),
  );
  const records = lab.file('records.json', list([namespace('demo'), ...services]));
  return startEach(lab, starts, async ({ node, cluster }) => {
    // The benchmark's upstream has no IPv6 address.
    node.setResolvConf(`nameserver ${ADDRESS.outside}\n`);
    await cluster.serve(['resolver', '--records', records], { ...LOAD_CPU, node: pathOfTool('node24') });
  });
}
