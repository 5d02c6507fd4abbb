import { type Endpoint, formatEndpoint } from '../base/address.js';
import { FairShare } from '../base/fair-share.js';
import type { ForwardConfig, ZoneConfig } from '../config/model.js';
import type { Destination } from '../destinations/destinations.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Metrics, Reading } from '../telemetry/metrics.js';
import { type Latency, RecentLatency } from '../telemetry/recent-latency.js';
import type { TlsSnapshots } from '../transport/connect.js';
import type { Name } from '../wire/name.js';
import { UpstreamGroup } from './group.js';
import type { LoopProbes } from './loop.js';
import { type OpenUpstreams, openUpstreams, type UpstreamNetwork } from './open-upstreams.js';

/** How a forward uses cluster DNS, or in the resolver CoreDNS. */
export interface ClusterDnsUse {
  /** With this destination, cluster DNS is asked after the forward's own upstreams. Without it, it is those upstreams. */
  readonly lastResort: Destination | undefined;
  /** How many sends of one query may arrive there. */
  readonly sends: number;
  /** Health checks ask for this domain, which cluster DNS answers without the help of any other server. */
  readonly domain: Name;
}

export interface ForwarderSpec {
  /** The zone that forwards. Each zone has slots of its own, so that one's overload leaves the others alone. */
  readonly zone: Pick<ZoneConfig, 'name' | 'listener'>;
  readonly config: ForwardConfig;
  /** Each target of `config` has one destination. */
  readonly destinations: readonly Destination[];
  readonly tls: TlsSnapshots;
  readonly timeoutMs: number;
  readonly maxConcurrent: number;
  readonly loopZone: Name | undefined;
  readonly use: ClusterDnsUse | undefined;
}

/** One forward's upstreams, and its slots under `maxConcurrent`. */
interface Forwarder {
  readonly group: UpstreamGroup;
  readonly slots: FairShare;
  close(): void;
}

/** There is one table of probes, because a probe may come back through any zone of any listener. */
const loopProbes: ResourceKind<null, LoopProbes> = { name: 'loop probes', open: () => new Map() };

export const forwarders: ResourceKind<ForwarderSpec, Forwarder, UpstreamNetwork> = {
  name: 'forwarder',
  async open({ config, destinations, tls, timeoutMs, maxConcurrent, loopZone, use }, context) {
    const { health, idleMs, maxAgeMs } = config;
    // An upstream needs to know only whether its health checks go over TCP.
    const connection = {
      health,
      idleMs,
      maxAgeMs,
      tls,
      transport: config.transport === 'tcp' ? 'tcp' : 'udp',
    } as const;
    const domain = health.domain === '.' && use ? use.domain : health.domain;
    const toMember = { ...connection, health: { ...health, domain }, isMember: true };
    const toClusterDns = use !== undefined && !use.lastResort;
    const lists: OpenUpstreams[] = [];
    for (const destination of destinations)
      lists.push(await context.use(openUpstreams, { destination, connection: toClusterDns ? toMember : connection }));
    const members =
      use?.lastResort && (await context.use(openUpstreams, { destination: use.lastResort, connection: toMember }));
    const probes = await context.use(loopProbes, null);
    const options = { config, loopZone, timeoutMs, probes, toClusterDns, sends: use?.sends ?? 1 };
    const group = new UpstreamGroup(options, context);
    const update = (): void =>
      group.setUpstreams(
        lists.flatMap(({ upstreams }) => upstreams),
        members?.upstreams,
      );
    update();
    // Each upstream list began to watch its servers earlier, so it is up to date by the time that this runs.
    const stops = lists.concat(members ?? []).map(({ servers }) =>
      servers.watch(() => {
        update();
        group.probeForLoops();
      }),
    );
    const close = (): void => {
      for (const stop of stops) stop();
      group.setUpstreams([]);
    };
    return { group, slots: new FairShare(maxConcurrent), close };
  },
  close: (forwarder) => forwarder.close(),
};

export interface UpstreamState {
  readonly address: string;
  readonly healthy: boolean;
  readonly looping: boolean;
  readonly latencyMs?: Latency | undefined;
}

/** One row for each address, however many forwards use it. */
export function upstreamStates(lists: readonly OpenUpstreams[], inUse: readonly Forwarder[]): UpstreamState[] {
  const upstreams = lists.flatMap((list) => list.upstreams);
  const down = new Set(upstreams.filter(({ health }) => health.down).map(({ label }) => label));
  const looping = new Set(inUse.flatMap(({ group }) => group.looping));
  const addresses = [...new Set(upstreams.map(({ label }) => label))];
  return addresses.map((address) => ({
    address,
    healthy: !down.has(address),
    looping: looping.has(address),
    latencyMs: RecentLatency.of(upstreams.filter(({ label }) => label === address).map(({ latency }) => latency)),
  }));
}

/** Puts the servers that loop last, and otherwise keeps the order. */
export function loopingLast<Server extends Endpoint>(
  servers: readonly Server[],
  states: readonly UpstreamState[],
): Server[] {
  const unfit = states.filter(({ looping }) => looping).map(({ address }) => address);
  const rank = (server: Endpoint): number => Number(unfit.includes(formatEndpoint(server)));
  return servers.toSorted((left, right) => rank(left) - rank(right));
}

export function exportUpstreamMetrics(metrics: Metrics, states: () => readonly UpstreamState[]): void {
  metrics.computed('neardns_upstream_healthy', '1 unless the upstream fails its health checks.', () =>
    states().map(({ address, healthy }) => [{ to: address }, Number(healthy)]),
  );
  metrics.computed('neardns_upstream_looping', '1 for an upstream that sends our queries back to us.', () =>
    states().flatMap(({ address, looping }): Reading[] => (looping ? [[{ to: address }, 1]] : [])),
  );
}
