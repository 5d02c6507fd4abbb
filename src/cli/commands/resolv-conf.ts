import { UsageError } from '../../base/errors.js';
import { printable } from '../../base/text.js';
import { DEFAULT_CLUSTER_DOMAIN } from '../../config/defaults.js';
import { realSources } from '../../config/sources.js';
import { kubeletResolvConf } from '../../diagnose/kubelet.js';
import { readPodDns } from '../../diagnose/pod-dns.js';
import { withoutDot } from '../../wire/name.js';
import type { FlagsOf } from '../flags.js';
import { printJson, printRemark } from '../output.js';

export async function run(flags: FlagsOf<'resolv-conf'>): Promise<number> {
  const { pod, nodeResolvConf, clusterDns, clusterDomain, json } = flags;
  if (pod === undefined || nodeResolvConf === undefined || clusterDns === undefined) {
    throw new UsageError(
      '--pod, --node-resolv-conf and --cluster-dns are all required. For a kubelet without clusterDNS, give --cluster-dns none',
    );
  }
  const result = kubeletResolvConf(readPodDns(pod, flags.namespace), {
    nodeResolvConf: nodeResolvConf === '' ? undefined : realSources.read(nodeResolvConf),
    clusterDns: clusterDns.map(({ address }) => address),
    clusterDomain: withoutDot(clusterDomain ?? DEFAULT_CLUSTER_DOMAIN),
  });
  for (const warning of result.warnings) printRemark(`warning: ${warning}`);
  if (json) printJson(result);
  else process.stdout.write(result.text.split('\n').map(printable).join('\n'));
  return 0;
}
