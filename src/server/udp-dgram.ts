import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { type Endpoint, familyOf, unmapped } from '../base/address.js';
import { MIB } from '../base/units.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { type Client, KnownClient, parseQuery } from '../wire/query.js';
import { RENDER_ROOM_BYTES } from '../wire/render.js';
import { whenListening } from './bind.js';
import type { Outlet, Responder } from './responder.js';
import { LEASE_BYTES, type UdpListener } from './udp-listener.js';

const SOCKET_BUFFER_BYTES = 2 * MIB;
const MAX_QUEUED_REPLIES = 4096;
const MAX_QUEUED_BYTES = 16 * MIB;

/** UDP on `node:dgram`, for where the add-on cannot be built. */
export class DgramUdpListener implements UdpListener, Outlet {
  readonly buffer = Buffer.allocUnsafeSlow(RENDER_ROOM_BYTES);
  readonly position = 0;
  pending = 0;
  private readonly isIpv6: boolean;
  private readonly socket: Socket;
  private readonly dropped: Record<'malformed' | 'portZero' | 'unsent', MetricValue>;
  private leaseWasSent = true;
  private open = true;

  constructor(
    private readonly endpoint: Endpoint,
    share: boolean,
    private readonly responder: Responder,
  ) {
    this.isIpv6 = familyOf(endpoint.address) === 6;
    const family = this.isIpv6 ? 6 : 4;
    this.dropped = {
      malformed: responder.droppedCounter('malformed'),
      portZero: responder.droppedCounter('port_zero'),
      unsent: responder.droppedCounter('send_failed'),
    };
    this.socket = createSocket({
      type: this.isIpv6 ? 'udp6' : 'udp4',
      // With this option the socket that bound last gets every query.
      reuseAddr: share,
      // Addresses are literal. The default look-up would cost each reply a turn of the event loop.
      lookup: (address, _, done) => done(null, address, family),
    });
    this.socket.on('message', (message, sender) => this.receive(message, sender));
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
  }

  commit({ address, port, family }: Client, size: number): void {
    const { socket } = this;
    if (!this.open || socket.getSendQueueCount() > MAX_QUEUED_REPLIES || socket.getSendQueueSize() > MAX_QUEUED_BYTES) {
      this.dropped.unsent.value++;
      return;
    }
    const reply = Buffer.allocUnsafe(size);
    this.buffer.copy(reply, 0, 0, size);
    socket.send(reply, port, this.isIpv6 && family === 4 ? `::ffff:${address}` : address);
  }

  /** Node reports the outcome of a send later, so the result is that of the renewal before. */
  sendToSelf(): boolean {
    if (!this.open) return false;
    this.socket.send(Buffer.alloc(LEASE_BYTES), this.endpoint.port, this.endpoint.address, (error) => {
      this.leaseWasSent = !error;
    });
    return this.leaseWasSent;
  }

  stopReceiving(): void {
    // A newer agent's socket already gets every datagram.
  }

  close(): void {
    if (this.open) this.socket.close();
    this.open = false;
  }
}
