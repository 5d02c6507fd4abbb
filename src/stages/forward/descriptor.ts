import type { Facts } from '../../config/facts.js';
import type { ForwardConfig, TlsFiles } from '../../config/model.js';
import type { Destination } from '../../destinations/destinations.js';
import { type ClusterDns, subscriptions } from '../../push/subscription.js';
import type { TlsSnapshots } from '../../transport/connect.js';
import { type ForwarderSpec, forwarders } from '../../upstream/forwarders.js';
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
  readonly hasNext: boolean;
  readonly maxUdpSize: number | undefined;
}

function readTls({ ca, cert, key }: TlsFiles, facts: Facts): TlsSnapshots {
  const read = (path: string | undefined, keepCopy: boolean) => (path ? facts.file(path, { keepCopy }) : undefined);
  return { ca: read(ca, true), cert: read(cert, true), key: read(key, false) };
}

export const forward: StageDescriptor<ForwardSpec> = {
  name: 'forward',
  plan: ({ name, listener, forwards, detectLoops, maxUdpSize }, context) =>
    forwards.map((config, index) => ({
      ...config,
      zone: { name, listener },
      destinations: config.to.map(context.destinationOf),
      tlsFiles: readTls(config.tls, context.facts),
      timeoutMs: config.timeoutMs ?? context.upstreamTimeoutMs,
      loopZone: detectLoops ? (config.from.length > name.length ? config.from : name) : undefined,
      clusterDns: context.goesToClusterDns(config) ? context.clusterDns : undefined,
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
  ],
  // The stage comes after the cluster's records, so it sees only the names that they pass on.
  mayAnswerIn: () => false,
  specialNames: ({ forwards }) =>
    forwards.map(({ from, to }) => ({ zones: to.every(({ kind }) => kind === 'node') ? [] : [from] })),
  async build(
    { zone, destinations, tlsFiles, timeoutMs, loopZone, clusterDns, hasNext, maxUdpSize, ...config },
    context,
  ) {
    const { tx } = context;
    const maxConcurrent = config.maxConcurrent || CONCURRENCY_CEILING;
    const spec = { zone, config, destinations, tls: tlsFiles, timeoutMs, maxConcurrent, loopZone };
    const { group, slots } = await tx.use(forwarders, spec);
    const subscription = clusterDns && (await tx.use(subscriptions, clusterDns));
    if (subscription) context.zone.stampTable = subscription;
    return forwardStage({ config, group, slots, subscription, hasNext, maxUdpSize, metrics: tx.metrics });
  },
};
