import { DNS_PORT, type Endpoint, formatEndpoint } from '../base/address.js';
import { Backoff } from '../base/backoff.js';
import { Timer } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import { serial } from '../base/serial.js';
import type { Server } from '../config/model.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';
import { type KnownService, loadKnownServices, saveKnownServices } from './cluster-dns-file.js';
import { type AskServer, findService, podsNameOf } from './cluster-dns-lookup.js';
import { ServerDiscovery } from './server-discovery.js';

export interface ClusterDnsSpec {
  readonly domain: Name;
  readonly given: readonly Endpoint[];
  /** The addresses that the pod's variables give for kube-dns. No lookup finds a Service of another name, as RKE2's is. */
  readonly kubeDns: readonly string[] | undefined;
  /** Our own addresses, which are never upstreams. */
  readonly listeners: readonly Endpoint[];
}

export interface ClusterDnsLookup {
  readonly ask: AskServer;
  readonly savedPath: string;
}

/** Lists each Service, then their pods, then kube-dns. The list may hold an address of our own. */
export function membersOf(spec: ClusterDnsSpec, known: readonly KnownService[]): Server[] {
  const each = spec.given.map(({ address, port }) => ({
    address,
    port,
    found: known.find(({ given }) => given === address),
  }));
  const kubeDns = [...new Set([...known.flatMap((service) => service.kubeDns), ...(spec.kubeDns ?? [])])];
  return [
    ...each.map(({ address, port, found }) => ({ address: found?.address ?? address, port })),
    ...each.flatMap(({ port, found }) =>
      (found?.pods ?? []).map((address) => ({ address, port, spare: 'pod' as const })),
    ),
    ...kubeDns.map((address) => ({ address, port: DNS_PORT, spare: 'kube-dns' as const })),
  ];
}

function usable(servers: readonly Server[], listeners: readonly Endpoint[]): Server[] {
  const seen = new Set(listeners.map(formatEndpoint));
  return servers.filter((server) => !seen.has(formatEndpoint(server)) && seen.add(formatEndpoint(server)));
}

/** Cluster DNS as a list that changes with the cluster. Forwarding, push and the kernel's fallback all read it. */
export class ClusterDnsList extends ServerDiscovery {
  private known: readonly KnownService[] = [];
  /** Changes come in bursts, so the pause between lookups is short after one, and then grows. */
  private readonly pauses = new Backoff(1000, 30_000);
  private readonly nextLookup = new Timer(this.runtime.clock);
  private closed = false;
  private readonly saver = new Saver(
    {
      what: 'the list of cluster DNS',
      path: this.lookup.savedPath,
      bytesPerSecond: () => SAVED_BYTES_PER_SECOND.clusterDns,
      write: () => saveKnownServices(this.lookup.savedPath, this.known, this.runtime.clock.wallNow()),
    },
    this.runtime,
  );

  constructor(
    private readonly spec: ClusterDnsSpec,
    private readonly lookup: ClusterDnsLookup,
    private readonly runtime: Runtime,
  ) {
    super(usable(membersOf(spec, []), spec.listeners));
  }

  override get members(): Server[] {
    return membersOf(this.spec, this.known);
  }

  override get serviceNames(): Name[] {
    return this.known.flatMap(({ name }) => [name, podsNameOf(name)]);
  }

  /** Starts from what an earlier agent knew, and does not wait for the network. */
  async start(): Promise<void> {
    const { savedPath } = this.lookup;
    try {
      const saved = await loadKnownServices(savedPath);
      this.adopt(saved.filter(({ given }) => this.spec.given.some(({ address }) => address === given)));
    } catch (error) {
      this.runtime.log.warn(`ignoring the list of cluster DNS saved in ${savedPath}: ${messageOf(error)}`);
    }
    this.expectChange();
  }

  override expectChange(): void {
    this.pauses.reset();
    void this.refresh();
  }

  override save(): Promise<void> {
    return this.saver.flush();
  }

  override close(): void {
    this.saver.close();
    this.closed = true;
    this.nextLookup.clear();
  }

  private readonly refresh = serial(async () => {
    const { spec, lookup } = this;
    const servers = usable([...this.servers, ...spec.given], spec.listeners);
    const find = ({ address: given }: Endpoint) =>
      findService(
        lookup.ask,
        servers,
        { given, domain: spec.domain },
        this.known.find((it) => it.given === given),
      );
    const found = (await Promise.all(spec.given.map(find))).filter((service) => service !== undefined);
    if (this.closed) return;
    const hasChanged = JSON.stringify(found) !== JSON.stringify(this.known);
    if (hasChanged) this.pauses.reset();
    this.nextLookup.set(this.pauses.next(), () => void this.refresh());
    if (!hasChanged) return;
    this.adopt(found);
    this.saver.changed();
  });

  private adopt(known: readonly KnownService[]): void {
    if (known.length === 0) return;
    this.known = known;
    this.replace(usable(this.members, this.spec.listeners));
    this.runtime.log.info(`cluster DNS is at ${this.servers.map(formatEndpoint).join(', ')}`);
  }
}
