import { type Endpoint, formatEndpoint } from '../base/address.js';
import { sleep } from '../base/clock.js';
import type { Runtime } from '../telemetry/runtime.js';
import { type BindOptions, bindFailure, concrete, isTaken } from './bind.js';
import { Responder } from './responder.js';
import type { Router } from './router.js';
import type { StatefulHandler } from './tcp-client.js';
import { type TcpClients, TcpListener } from './tcp-listener.js';
import { BatchUdpListener } from './udp-batch.js';
import type { UdpListener, UdpWatcher } from './udp-listener.js';

interface ListenerOptions extends BindOptions {
  readonly tcpClients: TcpClients;
  readonly watcher?: UdpWatcher | undefined;
  readonly runtime: Runtime;
}

export interface Service {
  readonly router: Router;
  readonly onStateful: StatefulHandler | undefined;
}

const DRAIN_POLL_MS = 20;
/** A drain may last longer than the default upstream timeout, so that queries in flight are answered. */
const MAX_DRAIN_MS = 3500;

async function openUdp(endpoint: Endpoint, options: ListenerOptions, responder: Responder): Promise<UdpListener> {
  const { native, share, watcher } = options;
  try {
    if (native) return new BatchUdpListener(native, concrete(endpoint), share, responder, watcher);
    const listener = new (await import('./udp-dgram.js')).DgramUdpListener(
      concrete(endpoint),
      share,
      responder,
      watcher,
    );
    await listener.listen().catch((error) => {
      listener.close();
      throw error;
    });
    return listener;
  } catch (error) {
    throw bindFailure(endpoint, 'UDP', error);
  }
}

/** One address, over UDP and TCP. Its sockets stay open through reloads. */
export class Listener {
  private constructor(
    readonly endpoint: Endpoint,
    private readonly responder: Responder,
    readonly udp: UdpListener,
    private readonly tcp: TcpListener,
  ) {}

  static async open(endpoint: Endpoint, service: Service, options: ListenerOptions): Promise<Listener> {
    const responder = new Responder(service.router, options.runtime);
    const tcp = new TcpListener(responder, options.tcpClients);
    tcp.onStateful = service.onStateful;
    // Agents that set up the host overlap in every rolling update.
    if (options.share && !options.watcher && isTaken(endpoint, options))
      options.runtime.log.warn(
        `another process already listens on ${formatEndpoint(endpoint)}. If it is an agent, each gets some of the queries. Fix: stop one, or choose another address`,
      );
    // TCP is bound first, because a clash shows there even when the UDP port can be shared.
    await tcp.listen(endpoint, options);
    try {
      return new Listener(endpoint, responder, await openUdp(endpoint, options, responder), tcp);
    } catch (error) {
      tcp.close();
      throw error;
    }
  }

  serve({ router, onStateful }: Service): void {
    this.responder.router = router;
    this.tcp.onStateful = onStateful;
  }

  async drain(): Promise<void> {
    const { clock } = this.responder.runtime;
    this.udp.stopReceiving();
    this.tcp.drain();
    const deadline = clock.now() + MAX_DRAIN_MS;
    do await sleep(clock, DRAIN_POLL_MS);
    while ((this.udp.pending > 0 || this.tcp.connections > 0) && clock.now() < deadline);
    this.close();
  }

  close(): void {
    this.udp.close();
    this.tcp.close();
  }
}
