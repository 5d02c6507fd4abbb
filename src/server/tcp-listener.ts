import { createServer, type Server, type Socket } from 'node:net';
import { type Endpoint, unmapped } from '../base/address.js';
import { Timer } from '../base/clock.js';
import { FairShare } from '../base/fair-share.js';
import { KernelBuffer } from '../base/kernel-buffer.js';
import { MIB } from '../base/units.js';
import { overflowCounter, type Runtime } from '../telemetry/runtime.js';
import { type BindOptions, listenTcp } from './bind.js';
import type { Responder } from './responder.js';
import { type StatefulHandler, TcpClient } from './tcp-client.js';

const SWEEP_MS = 1000;
/** The bound covers what Node and the kernel hold. Clients are cut off down to the lower mark, so counting is rare. */
const BUFFERED_BYTES = { most: 12 * MIB, afterCut: 10 * MIB };

/** The bounds on TCP clients, for all listeners together. */
export class TcpClients {
  private readonly all = new Set<TcpClient>();
  private readonly slots: FairShare;
  private buffered = 0;
  private readonly sweeper = new Timer(this.runtime.clock);

  constructor(
    maxConnections: number,
    private readonly runtime: Runtime,
  ) {
    this.slots = new FairShare(maxConnections);
    runtime.metrics.computed('neardns_tcp_connections', 'Open TCP connections from clients.', () => this.all.size);
  }

  makeRoom(address: string): boolean {
    const before = this.slots.size;
    const room = this.slots.makeRoom(address);
    if (!room || this.slots.size < before) overflowCounter(this.runtime.metrics, 'tcp_connections').value++;
    return room;
  }

  add(client: TcpClient): void {
    this.all.add(client);
    this.slots.take(client);
    this.sweeper.repeat(SWEEP_MS, () => this.sweep());
  }

  remove(client: TcpClient): void {
    this.all.delete(client);
    this.slots.release(client);
  }

  account(change: number): void {
    this.buffered += change;
    if (change <= 0 || this.buffered <= BUFFERED_BYTES.most) return;
    this.recount();
    if (this.buffered <= BUFFERED_BYTES.afterCut) return;
    for (const client of [...this.all].sort((left, right) => right.buffered - left.buffered))
      if (this.buffered > BUFFERED_BYTES.afterCut) this.cutOff(client, 'tcp_buffers');
  }

  private recount(): void {
    this.buffered = 0;
    for (const client of this.all) {
      if (client.buffered > 0) client.recount();
      this.buffered += client.buffered;
    }
  }

  private sweep(): void {
    const now = this.runtime.clock.now();
    this.recount();
    for (const client of this.all) if (client.deadline <= now) this.cutOff(client, 'tcp_idle');
    if (this.all.size === 0) this.sweeper.clear();
  }

  private cutOff(client: TcpClient, limit: string): void {
    overflowCounter(this.runtime.metrics, limit).value++;
    client.evict();
  }
}

export class TcpListener {
  onStateful: StatefulHandler | undefined;
  private native: BindOptions['native'];
  private readonly own = new Set<TcpClient>();
  private readonly server: Server = createServer(
    { noDelay: true, allowHalfOpen: true, highWaterMark: 16 * 1024 },
    (socket) => this.accept(socket),
  );

  constructor(
    private readonly responder: Responder,
    private readonly clients: TcpClients,
  ) {}

  get connections(): number {
    return this.own.size;
  }

  async listen(endpoint: Endpoint, options: BindOptions): Promise<void> {
    this.native = options.native;
    await listenTcp(this.server, endpoint, options);
    this.server.on('error', (error) =>
      this.responder.runtime.log.limited('ERROR', 'accept', () => `cannot accept a connection: ${error.message}`),
    );
  }

  /** Takes no new connection, and closes each open one after its last answer. */
  drain(): void {
    this.server.close();
    for (const client of this.own) client.finish();
  }

  close(): void {
    this.server.close();
    for (const client of this.own) client.evict();
  }

  private accept(socket: Socket): void {
    socket.on('error', () => socket.destroy());
    if (!socket.remoteAddress || !this.clients.makeRoom(unmapped(socket.remoteAddress))) {
      socket.destroy();
      return;
    }
    const client = new TcpClient(socket, new KernelBuffer(socket, this.native), this.responder, {
      onStateful: (...request) => this.onStateful?.(...request) ?? false,
      onBuffered: (change) => this.clients.account(change),
      onGone: (gone) => {
        this.own.delete(gone);
        this.clients.remove(gone);
      },
    });
    this.own.add(client);
    this.clients.add(client);
  }
}
