import { join } from 'node:path';
import type { Status } from '../admin/status.js';
import { FairShare } from '../base/fair-share.js';
import { loadNativeSockets } from '../base/native.js';
import { CLUSTER_DNS_FILE } from '../base/state-files.js';
import type { HttpRoute } from '../config/model.js';
import type { Agent, FailOpen, HostSocket } from '../host/fail-open.js';
import type { Settings } from '../plan/settings.js';
import { tcpDial } from '../push/dial.js';
import type { PushNetwork } from '../push/subscription.js';
import { clientLimits } from '../server/client-limits.js';
import { HttpEndpoint } from '../server/http.js';
import { Listener, type Service } from '../server/listener.js';
import { TcpClients } from '../server/tcp-listener.js';
import type { Runtime } from '../telemetry/runtime.js';
import { askOnce } from '../transport/ask-once.js';
import { nativeDatagrams, nodeDatagrams } from '../transport/datagrams.js';
import { networkTransports } from '../transport/network.js';
import type { UpstreamNetwork } from '../upstream/open-upstreams.js';
import type { OpenSocket, ServingSocket } from './sockets.js';

export interface DnsSocket extends ServingSocket<Service> {
  readonly udp: HostSocket['udp'];
}

export type Host = Pick<FailOpen, keyof FailOpen>;

/** Everything through which a daemon touches the network and the host. Tests replace it. */
export interface Platform extends UpstreamNetwork, PushNetwork {
  readonly io: Status['io'];
  readonly openDns: OpenSocket<Service, DnsSocket>;
  readonly openHttp: OpenSocket<readonly HttpRoute[], ServingSocket<readonly HttpRoute[]>>;
  /** There is no host if it is to be left alone. */
  readonly host: Host | undefined;
}

interface Server extends Agent {
  whyNotReady(): readonly string[];
}

const DISCOVERY_TIMEOUT_MS = 1000;

export async function openPlatform(settings: Settings, served: Server, runtime: Runtime): Promise<Platform> {
  const addon = settings.useAddon ? loadNativeSockets() : 'it is turned off';
  const native = typeof addon === 'string' ? undefined : addon;
  const { connections, subscribers, shortage } = clientLimits(settings.role);
  if (shortage) runtime.log.warn(shortage);
  const tcpClients = new TcpClients(connections, runtime);
  const host =
    settings.host &&
    new (await import('../host/fail-open.js')).FailOpen(settings.host, settings, served, native, runtime);
  const options = { native, share: settings.role === 'agent', tcpClients, watcher: host, runtime };
  return {
    io: typeof addon === 'string' ? { path: 'dgram', reason: addon } : { path: 'batched' },
    openTransports: networkTransports(native ? nativeDatagrams(native) : nodeDatagrams),
    dial: tcpDial,
    subscriberSlots: new FairShare(subscribers),
    clusterDnsLookup: {
      ask: (server, question) =>
        askOnce({ server, question, protocol: 'udp', timeoutMs: DISCOVERY_TIMEOUT_MS }, runtime.clock),
      savedPath: join(settings.stateDir, CLUSTER_DNS_FILE),
    },
    openDns: (endpoint, service) => Listener.open(endpoint, service, options),
    async openHttp(endpoint, routes) {
      const server = new HttpEndpoint(endpoint, routes, served.whyNotReady, runtime);
      await server.listen(options);
      return server;
    },
    host,
  };
}
