import { DNS_PORT, type Endpoint, formatEndpoint, isLoopback, isWildcard, localAddresses } from '../base/address.js';
import { FileWatch } from '../base/file-watch.js';
import { UnreadableFile } from '../base/files.js';
import { Diagnostics, formatDiagnostic } from '../config/diagnostics.js';
import type { Server } from '../config/model.js';
import { parseResolvConf, RESOLVED_RESOLV_CONF, RESOLVED_STUBS } from '../config/resolv-conf.js';
import { realSources } from '../config/sources.js';
import type { Runtime } from '../telemetry/runtime.js';

/** Servers that may change while we run. `servers` is a new array exactly when they have. */
export interface ServerList {
  readonly servers: readonly Server[];
}

const MAX_NAMESERVERS = 15;

/** Whether a query to this server would come straight back to one of our listeners. */
export function isOwn(server: Endpoint, listeners: readonly Endpoint[]): boolean {
  return listeners.some(({ address, port }) => {
    if (port !== server.port) return false;
    return (
      address === server.address ||
      (isWildcard(address) && (isLoopback(server.address) || localAddresses().includes(server.address)))
    );
  });
}

export function isResolvedStub({ address, port }: Endpoint): boolean {
  return port === DNS_PORT && RESOLVED_STUBS.includes(address);
}

export interface Nameservers {
  readonly servers: readonly Endpoint[];
  /** What was left out or replaced, and why. */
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

/** A resolv.conf's nameservers, followed as the file changes. */
export class ResolvConfServers implements ServerList {
  servers: readonly Server[] = [];
  private readonly watch: FileWatch;

  constructor(
    private readonly path: string,
    private readonly listeners: readonly Endpoint[],
    private readonly runtime: Runtime,
    private readonly onChange: () => void,
  ) {
    this.watch = new FileWatch(runtime.clock, () => this.read() && this.onChange());
    this.read();
  }

  close(): void {
    this.watch.close();
  }

  private read(): boolean {
    const { log } = this.runtime;
    const { servers, remarks } = readNameservers(this.path, this.listeners, (file) => {
      this.watch.add(file);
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
      return false;
    }
    if (names === this.servers.map(formatEndpoint).join(', ')) return false;
    log.info(`upstreams from ${this.path}: ${names}`);
    this.servers = servers;
    return true;
  }
}
