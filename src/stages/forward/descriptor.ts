import type { Files } from '../../config/files.js';
import { type ForwardConfig, type ListenerRole, namesNetworks, type TlsFiles } from '../../config/model.js';
import type { ClusterDns, Destination } from '../../destinations/destinations.js';
import { type Subscription, subscriptions } from '../../push/subscription.js';
import type { ResourceContext } from '../../resources/resources.js';
import type { TlsSnapshots } from '../../transport/connect.js';
import { type ClusterDnsUse, type ForwarderSpec, forwarders } from '../../upstream/forwarders.js';
import type { UpstreamGroup } from '../../upstream/group.js';
import type { UpstreamNetwork } from '../../upstream/open-upstreams.js';
import type { Name } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import type { Stage } from '../stage.js';
import { CONCURRENCY_CEILING, forwardStage } from './forward.js';

export interface ForwardSpec extends ForwardConfig {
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

export async function forwardStageOf(
  {
    zone,
    destinations,
    tlsFiles,
    timeoutMs,
    loopZone,
    clusterDns,
    use,
    isJudged,
    hasNext,
    maxUdpSize,
    ...config
  }: ForwardSpec,
  role: ListenerRole,
  context: ResourceContext<UpstreamNetwork>,
  subscription?: Subscription,
): Promise<{ stage: Stage; group: UpstreamGroup }> {
  // Only pods asked cluster DNS before, and cluster DNS may itself ask the node's listener.
  const allowed = use?.lastResort && role === 'node' ? undefined : use;
  const maxConcurrent = config.maxConcurrent || CONCURRENCY_CEILING;
  const spec = { zone, config, destinations, tls: tlsFiles, timeoutMs, maxConcurrent, loopZone, use: allowed };
  const { group, slots } = await context.use(forwarders, spec);
  const { metrics } = context;
  return { stage: forwardStage({ config, group, slots, subscription, isJudged, hasNext, maxUdpSize, metrics }), group };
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
  async build(spec, { tx, role, zone }) {
    const subscription = spec.clusterDns && (await tx.use(subscriptions, spec.clusterDns));
    const { stage, group } = await forwardStageOf(spec, role, tx, subscription);
    if (subscription) zone.stampTable = subscription;
    zone.upstreams.push(group);
    return stage;
  },
};
