import { createSocket } from 'node:dgram';
import { type Endpoint, familyOf } from '../base/address.js';
import { afterBatch } from '../base/clock.js';
import {
  addressBytes,
  BATCH_SIZE,
  isScoped,
  type NativeSockets,
  REPLY_SLOT_BYTES,
  systemError,
  type UpstreamMemory,
} from '../base/native.js';
import { type Bytes, putBytes } from '../wire/bytes.js';
import { MIN_UDP_BYTES } from '../wire/protocol.js';

/** A socket that is connected to one server, so that the kernel drops datagrams from anyone else. */
export interface DatagramSocket {
  send(payload: Bytes): void;
  /** Nothing is reported after a close, and closing twice is harmless. */
  close(): void;
}

export type OnReceive = (received: Bytes | Error) => void;
/** Opens a socket on a port that the kernel draws at random. Nothing is reported from within a call to it. */
export type OpenSocket = (onReceive: OnReceive) => DatagramSocket;
export type Datagrams = (server: Endpoint) => OpenSocket;

export const nodeDatagrams =
  (server: Endpoint, hopLimit?: number): OpenSocket =>
  (onReceive) => {
    const socket = createSocket(familyOf(server.address) === 4 ? 'udp4' : 'udp6');
    let isOpen = true;
    const report = (received: Bytes | Error | null): unknown => isOpen && received !== null && onReceive(received);
    socket.on('error', report);
    socket.on('message', (message) => report(message.toString('latin1')));
    const connected = new Promise((resolve) => socket.once('connect', resolve));
    if (hopLimit) socket.once('listening', () => socket.setTTL(hopLimit));
    socket.connect(server.port, server.address);
    return {
      send: (payload) => void connected.then(() => isOpen && socket.send(Buffer.from(payload, 'latin1'), report)),
      close() {
        if (isOpen) socket.close();
        isOpen = false;
      },
    };
  };

/** The sockets of the add-on, which exchange a batch of datagrams with the kernel in one call. */
class NativeBatches {
  readonly sockets: (NativeSocket | undefined)[] = [];
  private readonly memory: UpstreamMemory = {
    // Only the pages that a reply touches take up memory.
    inbox: Buffer.allocUnsafeSlow(BATCH_SIZE * REPLY_SLOT_BYTES),
    inLengths: new Int32Array(BATCH_SIZE),
    inDescriptors: new Int32Array(BATCH_SIZE),
    outbox: Buffer.allocUnsafeSlow(BATCH_SIZE * MIN_UDP_BYTES),
    outEnds: new Int32Array(BATCH_SIZE),
  };
  /** The socket whose queries are in the outbox. */
  private sender: NativeSocket | undefined = undefined;
  private queued = 0;

  constructor(readonly native: NativeSockets) {
    const status = native.onReplies(this.memory, (count) => this.receive(count));
    if (status < 0) throw systemError(status);
  }

  queue(socket: NativeSocket, payload: Bytes): void {
    const { outbox, outEnds } = this.memory;
    if (socket !== this.sender || this.queued === BATCH_SIZE) this.flush();
    if (this.queued === 0) afterBatch(this.flush);
    this.sender = socket;
    outEnds[this.queued] = putBytes(outbox, this.queued === 0 ? 0 : outEnds[this.queued - 1], payload);
    this.queued++;
  }

  private readonly flush = (): void => {
    const { sender, queued } = this;
    this.queued = 0;
    if (queued === 0 || !sender?.isOpen) return;
    const status = this.native.send(sender.descriptor, queued);
    if (status < 0) sender.failLater(status);
  };

  private receive(count: number): void {
    const { inbox, inLengths, inDescriptors } = this.memory;
    // A reply's handler may close a socket and open another with the same descriptor, so all are looked up first.
    const receivers: (NativeSocket | undefined)[] = [];
    for (let slot = 0; slot < count; slot++) receivers.push(this.sockets[inDescriptors[slot]]);
    for (let slot = 0; slot < count; slot++) {
      const start = slot * REPLY_SLOT_BYTES;
      const length = inLengths[slot];
      receivers[slot]?.report(length < 0 ? systemError(length) : inbox.toString('latin1', start, start + length));
    }
  }
}

class NativeSocket implements DatagramSocket {
  isOpen = true;

  /** @param descriptor The descriptor is a system error if the socket could not be made. */
  constructor(
    private readonly batches: NativeBatches,
    readonly descriptor: number,
    private readonly onReceive: OnReceive,
  ) {
    if (descriptor < 0) this.failLater(descriptor);
    else batches.sockets[descriptor] = this;
  }

  send(payload: Bytes): void {
    if (this.descriptor >= 0) this.batches.queue(this, payload);
  }

  close(): void {
    if (this.isOpen && this.descriptor >= 0) {
      this.batches.sockets[this.descriptor] = undefined;
      this.batches.native.close(this.descriptor);
    }
    this.isOpen = false;
  }

  report(received: Bytes | Error): void {
    if (this.isOpen) this.onReceive(received);
  }

  failLater(status: number): void {
    queueMicrotask(() => this.report(systemError(status)));
  }
}

/** Call this function only once in a process. */
export function nativeDatagrams(native: NativeSockets): Datagrams {
  const batches = new NativeBatches(native);
  return (server) => {
    if (isScoped(server)) return nodeDatagrams(server);
    const address = addressBytes(server);
    return (onReceive) => new NativeSocket(batches, native.connect(address, server.port), onReceive);
  };
}
