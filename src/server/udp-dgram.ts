import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { type Endpoint, familyOf, unmapped } from '../base/address.js';
import { codeOf } from '../base/errors.js';
import { MIB } from '../base/units.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { type Client, KnownClient, parseQuery } from '../wire/query.js';
import { RENDER_ROOM_BYTES } from '../wire/render.js';
import { whenListening } from './bind.js';
import type { Outlet, Responder } from './responder.js';
import { LEASE_BYTES, spareSockets, type UdpListener, type UdpWatcher } from './udp-listener.js';

const SOCKET_BUFFER_BYTES = 2 * MIB;
/** This many replies may wait for a socket whose buffer is full. */
const MAX_QUEUED_REPLIES = 256;

/** UDP on `node:dgram`, for where the add-on cannot be built. */
export class DgramUdpListener implements UdpListener, Outlet {
  readonly buffer = Buffer.allocUnsafeSlow(RENDER_ROOM_BYTES);
  readonly position = 0;
  pending = 0;
  private readonly isIpv6: boolean;
  private readonly socket: Socket;
  private readonly dropped: Record<'malformed' | 'portZero' | 'unsent', MetricValue>;
  private readonly spares = spareSockets<Socket>((spare) => spare.close());
  private leaseWasSent = true;
  private open = true;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly share: boolean,
    private readonly responder: Responder,
    private readonly watcher?: UdpWatcher,
  ) {
    this.isIpv6 = familyOf(endpoint.address) === 6;
    this.dropped = {
      malformed: responder.droppedCounter('malformed'),
      portZero: responder.droppedCounter('port_zero'),
      unsent: responder.droppedCounter('send_failed'),
    };
    this.socket = this.newSocket();
  }

  async listen(): Promise<void> {
    const listening = whenListening(this.socket);
    this.socket.bind(this.endpoint.port, this.endpoint.address);
    await listening;
    this.socket.on('error', () => this.dropped.unsent.value++);
    try {
      this.socket.setRecvBufferSize(SOCKET_BUFFER_BYTES);
    } catch {
      // Some systems refuse a buffer of this size, where Linux settles for less.
    }
  }

  receive(message: Buffer, sender: Pick<RemoteInfo, 'address' | 'port'>): void {
    const address = this.isIpv6 ? unmapped(sender.address) : sender.address;
    const client = new KnownClient('udp', this.isIpv6 ? familyOf(address) : 4, address, sender.port);
    const query = parseQuery(message, 0, message.length, client, this.responder.runtime.clock.now());
    if (sender.port === 0) this.dropped.portZero.value++;
    else if (query) this.responder.serve(query, this);
    else if (message.length !== LEASE_BYTES) this.dropped.malformed.value++;
    else if (address === this.endpoint.address) this.watcher?.onCall();
  }

  commit({ address, port, family }: Client, size: number): void {
    const reply = Buffer.allocUnsafe(size);
    this.buffer.copy(reply, 0, 0, size);
    this.send(reply, { address: this.isIpv6 && family === 4 ? `::ffff:${address}` : address, port }, (error) => {
      if (error) this.dropped.unsent.value++;
      if (codeOf(error) === 'EPERM') this.watcher?.onRefused(this.endpoint, address);
    });
  }

  /** Node reports the outcome of a send later, so the result is that of the renewal before. */
  sendToSelf(): boolean {
    this.send(Buffer.alloc(LEASE_BYTES), this.endpoint, (error) => {
      this.leaseWasSent = !error;
    });
    return this.leaseWasSent;
  }

  isRefused(destination: Endpoint): Promise<boolean> {
    return new Promise((resolve) =>
      this.send(Buffer.alloc(LEASE_BYTES), destination, (error) => resolve(codeOf(error) === 'EPERM')),
    );
  }

  stopReceiving(): void {
    // A newer agent's socket already gets every datagram.
  }

  close(): void {
    if (this.open) this.socket.close();
    this.spares.clear();
    this.open = false;
  }

  private newSocket(): Socket {
    const family = this.isIpv6 ? 6 : 4;
    const socket = createSocket({
      type: `udp${family}`,
      // With this option the socket that bound last gets every query, so a spare must serve them too.
      reuseAddr: this.share,
      // Addresses are literal. The default look-up would cost each reply a turn of the event loop.
      lookup: (address, _, done) => done(null, address, family),
    });
    return socket.on('message', (message, sender) => this.receive(message, sender));
  }

  private send(message: Buffer, { address, port }: Endpoint, done: (error: Error | null) => void): void {
    const isFull = this.open && this.share && this.socket.getSendQueueCount() > 0;
    const socket = isFull ? this.spareFor(address) : this.socket;
    if (!this.open || socket.getSendQueueCount() > MAX_QUEUED_REPLIES) done(new Error('the socket is full or closed'));
    else socket.send(message, port, address, done);
  }

  private spareFor(client: string): Socket {
    const known = this.spares.get(client);
    if (known) return known;
    const spare = this.newSocket().on('error', () => this.spares.delete(client));
    this.spares.set(client, spare);
    return spare.bind(this.endpoint.port, this.endpoint.address);
  }
}
