import { DNS_PORT, type Endpoint, formatEndpoint, isLoopback, isWildcard, localAddresses } from '../base/address.js';
import type { Cancel } from '../base/clock.js';
import { FileWatch } from '../base/file-watch.js';
import { UnreadableFile } from '../base/files.js';
import { Diagnostics, formatDiagnostic } from '../config/diagnostics.js';
import type { Server } from '../config/model.js';
import { parseResolvConf, RESOLVED_RESOLV_CONF, RESOLVED_STUBS } from '../config/resolv-conf.js';
import { realSources } from '../config/sources.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Name } from '../wire/name.js';

/** A destination's servers, which may change while we run. */
export class ServerDiscovery {
  private readonly watchers = new Set<() => void>();

  constructor(public servers: readonly Server[]) {}

  /** The servers that the kernel may fall back on. They can include an address that we hold, unlike `servers`. */
  get members(): readonly Server[] {
    return this.servers;
  }

  /** The names whose records decide the list. */
  get serviceNames(): Name[] {
    return [];
  }

  /** Says that one of those records has changed. */
  expectChange(): void {}

  watch(onChange: () => void): Cancel {
    this.watchers.add(onChange);
    return () => this.watchers.delete(onChange);
  }

  async save(): Promise<void> {}

  close(): void {}

  protected replace(servers: readonly Server[]): void {
    this.servers = servers;
    for (const watcher of this.watchers) watcher();
  }
}

const MAX_NAMESERVERS = 15;

/** Whether a query to this server would come straight back to one of our listeners. */
export function isOwn(
  server: Endpoint,
  listeners: readonly Endpoint[],
  addresses: () => readonly string[] = localAddresses,
): boolean {
  return listeners.some(({ address, port }) => {
    if (port !== server.port) return false;
    return (
      address === server.address ||
      (isWildcard(address) && (isLoopback(server.address) || addresses().includes(server.address)))
    );
  });
}

export function isResolvedStub({ address, port }: Endpoint): boolean {
  return port === DNS_PORT && RESOLVED_STUBS.includes(address);
}

interface Nameservers {
  readonly servers: readonly Endpoint[];
  readonly remarks: readonly string[];
}

/** The usable nameservers of a resolv.conf: without our own addresses, and with the stub's real servers in its place. */
export function readNameservers(path: string, listeners: readonly Endpoint[], read = realSources.read): Nameservers {
  const remarks: string[] = [];
  const listedIn = (file: string): readonly Endpoint[] => {
    const diagnostics = new Diagnostics();
    try {
      return parseResolvConf(read(file), file, diagnostics).nameservers;
    } catch (error) {
      if (!(error instanceof UnreadableFile)) throw error;
      remarks.push(error.message);
      return [];
    } finally {
      remarks.push(...diagnostics.list().map(formatDiagnostic));
    }
  };
  let listed = listedIn(path);
  if (listed.some(isResolvedStub)) {
    const real = listedIn(RESOLVED_RESOLV_CONF);
    if (real.length > 0) listed = listed.flatMap((server) => (isResolvedStub(server) ? real : [server]));
    remarks.push(
      `${path} names the systemd-resolved stub; ${real.length > 0 ? `using ${RESOLVED_RESOLV_CONF} instead` : 'using it for want of its real servers'}`,
    );
  }
  const servers = new Map<string, Endpoint>();
  for (const server of listed) {
    if (isOwn(server, listeners)) remarks.push(`skipping the nameserver ${server.address}: it is our own address`);
    else if (servers.size >= MAX_NAMESERVERS) remarks.push(`skipping the nameserver ${server.address}: too many`);
    else servers.set(formatEndpoint(server), server);
  }
  return { servers: [...servers.values()], remarks };
}

/** A resolv.conf's nameservers, read again whenever the file changes. */
export class ResolvConfServers extends ServerDiscovery {
  private readonly files: FileWatch;

  constructor(
    private readonly path: string,
    private readonly listeners: readonly Endpoint[],
    private readonly runtime: Runtime,
  ) {
    super([]);
    this.files = new FileWatch(runtime.clock, () => this.read());
    this.read();
  }

  override close(): void {
    this.files.close();
  }

  private read(): void {
    const { log } = this.runtime;
    const { servers, remarks } = readNameservers(this.path, this.listeners, (file) => {
      this.files.add(file);
      return realSources.read(file);
    });
    for (const remark of remarks) log.warn(remark);
    const names = servers.map(formatEndpoint).join(', ');
    if (servers.length === 0) {
      // A node that is pointed at us lists only us, and still needs the servers that it had.
      const outcome =
        this.servers.length > 0
          ? 'keeping the previous ones'
          : 'outside names fail until it does, or until --upstream is given';
      log.warn(`${this.path} lists no usable nameserver: ${outcome}`);
      return;
    }
    if (names === this.servers.map(formatEndpoint).join(', ')) return;
    log.info(`upstreams from ${this.path}: ${names}`);
    this.replace(servers);
  }
}
