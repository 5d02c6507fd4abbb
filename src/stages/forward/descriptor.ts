import type { Files } from '../../config/files.js';
import { type ForwardConfig, namesNetworks, type TlsFiles } from '../../config/model.js';
import type { ClusterDns, Destination } from '../../destinations/destinations.js';
import { subscriptions } from '../../push/subscription.js';
import type { TlsSnapshots } from '../../transport/connect.js';
import { type ClusterDnsUse, type ForwarderSpec, forwarders } from '../../upstream/forwarders.js';
import type { Name } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import { CONCURRENCY_CEILING, forwardStage } from './forward.js';

interface ForwardSpec extends ForwardConfig {
  readonly zone: ForwarderSpec['zone'];
  readonly destinations: readonly Destination[];
  readonly tlsFiles: TlsSnapshots;
  readonly timeoutMs: number;
  readonly loopZone: Name | undefined;
  /** Only a forward to cluster DNS has this field, because its answers may carry stamps. */
  readonly clusterDns: ClusterDns | undefined;
  readonly use: ClusterDnsUse | undefined;
  /** The resolver must be able to tell that an `acl` has been applied to the pod already. */
  readonly isJudged: boolean;
  readonly hasNext: boolean;
  readonly maxUdpSize: number | undefined;
}

function readTls({ ca, cert, key }: TlsFiles, files: Files): TlsSnapshots {
  const read = (path: string | undefined) => (path ? files.snapshot(path) : undefined);
  return { ca: read(ca), cert: read(cert), key: read(key) };
}

export const forward: StageDescriptor<ForwardSpec> = {
  name: 'forward',
  plan: ({ name, listener, forwards, detectLoops, maxUdpSize, acl }, context) =>
    forwards.map((config, index) => ({
      ...config,
      zone: { name, listener },
      destinations: config.to.map(context.destinationOf),
      tlsFiles: readTls(config.tls, context.facts.files),
      timeoutMs: config.timeoutMs ?? context.upstreamTimeoutMs,
      loopZone: detectLoops ? (config.from.length > name.length ? config.from : name) : undefined,
      clusterDns: context.goesToClusterDns(config) ? context.clusterDns : undefined,
      use: context.clusterDnsUseOf(config),
      isJudged: namesNetworks(acl) && listener === 'cluster',
      maxUdpSize,
      hasNext: index + 1 < forwards.length && (config.next.length > 0 || config.nextOnNodata),
    })),
  tuning: [
    'transport',
    'maxConcurrent',
    'health',
    'failFast',
    'idleMs',
    'maxAgeMs',
    'timeoutMs',
    'loopZone',
    'maxUdpSize',
    'tls',
    'tlsFiles',
    'use',
    'isJudged',
  ],
  // The stage comes after the cluster's records, so it sees only the names that they pass on.
  mayAnswerIn: () => false,
  async build(
    { zone, destinations, tlsFiles, timeoutMs, loopZone, clusterDns, use, isJudged, hasNext, maxUdpSize, ...config },
    context,
  ) {
    const { tx } = context;
    // Only pods asked cluster DNS before, and cluster DNS may itself ask the node's listener.
    const allowed = use?.lastResort && context.role === 'node' ? undefined : use;
    const maxConcurrent = config.maxConcurrent || CONCURRENCY_CEILING;
    const spec = { zone, config, destinations, tls: tlsFiles, timeoutMs, maxConcurrent, loopZone, use: allowed };
    const { group, slots } = await tx.use(forwarders, spec);
    const subscription = clusterDns && (await tx.use(subscriptions, clusterDns));
    if (subscription) context.zone.stampTable = subscription;
    context.zone.upstreams.push(group);
    return forwardStage({ config, group, slots, subscription, isJudged, hasNext, maxUdpSize, metrics: tx.metrics });
  },
};
