import type { Socket } from 'node:net';
import { familyOf, unmapped } from '../base/address.js';
import type { Slot } from '../base/fair-share.js';
import type { KernelBuffer } from '../base/kernel-buffer.js';
import { KIB } from '../base/units.js';
import { type Bytes, put16 } from '../wire/bytes.js';
import { FrameReader, LENGTH_PREFIX_BYTES } from '../wire/framing.js';
import { Flag } from '../wire/protocol.js';
import { DSO_OPCODE } from '../wire/push.js';
import { type Client, KnownClient, parseQuery } from '../wire/query.js';
import { RENDER_ROOM_BYTES } from '../wire/render.js';
import type { Outlet, Responder } from './responder.js';

/** The handler is offered each stateful (RFC 8490) request. It returns true if it has taken the socket over. */
export type StatefulHandler = (message: Bytes, socket: Socket, client: Client, kernel: KernelBuffer) => boolean;

interface TcpClientHooks {
  onStateful: StatefulHandler;
  onBuffered(change: number): void;
  onGone(client: TcpClient): void;
}

/** The timeout is well below the minute for which the kernel's rules remember a connection as ours. */
const DEFAULT_TIMEOUT_MS = 15_000;
/** We stop reading from a client that has this many queries open, or this much unread. */
const MAX_PIPELINED = 1024;
const MAX_UNREAD_BYTES = 32 * KIB;
/** Other clients, and the lease, get a turn after this many queries. */
const QUERIES_PER_TURN = 512;

// Replies are gathered here and copied out before anything else runs, so all connections can share it.
const gathered = Buffer.allocUnsafeSlow(MAX_UNREAD_BYTES + LENGTH_PREFIX_BYTES + RENDER_ROOM_BYTES);

/** One client's connection. Its queries are served as they come, and answered in any order (RFC 7766). */
export class TcpClient implements Outlet, Slot {
  readonly buffer = gathered;
  position = LENGTH_PREFIX_BYTES;
  pending = 0;
  readonly client: string;
  /** The client last sent a whole query or was sent a reply at this time. Stray bytes do not count. */
  private activeAt: number;
  private hasAsked = false;
  buffered = 0;
  private readonly peer: Client;
  private readonly reader = new FrameReader();
  private serving = false;
  private turnIsDue = false;
  private finishing = false;

  constructor(
    private readonly socket: Socket,
    private readonly kernel: KernelBuffer,
    private readonly responder: Responder,
    private readonly hooks: TcpClientHooks,
  ) {
    this.client = unmapped(socket.remoteAddress ?? '0.0.0.0');
    this.peer = new KnownClient('tcp', familyOf(this.client), this.client, socket.remotePort ?? 0);
    this.activeAt = responder.runtime.clock.now();
    socket.on('data', (chunk: Buffer) => {
      this.reader.push(chunk);
      this.serveQueued();
    });
    socket.on('drain', () => this.serveSoon());
    // A client may close its half and still wait for its answers.
    socket.on('end', () => this.finish());
    socket.on('close', () => this.leave());
  }

  /** The client is cut off at this time, unless it becomes active again. */
  get deadline(): number {
    const { readMs, writeMs, idleMs } = this.responder.router.tcpTimeouts;
    let timeoutMs = this.hasAsked ? idleMs : readMs;
    if (this.socket.writableLength > 0) timeoutMs = writeMs;
    else if (this.pending > 0) timeoutMs = undefined;
    return this.activeAt + (timeoutMs ?? DEFAULT_TIMEOUT_MS);
  }

  commit(_: Client, size: number): void {
    put16(gathered, this.position - LENGTH_PREFIX_BYTES, size);
    this.position += size + LENGTH_PREFIX_BYTES;
    if (this.serving && this.position < MAX_UNREAD_BYTES) return;
    if (!this.serving) this.serveSoon();
    this.send();
  }

  /** Closes once the queries received so far are answered. */
  finish(): void {
    this.finishing = true;
    this.serveSoon();
  }

  /** Brings `buffered` up to date, since the kernel's part shrinks without a word. */
  recount(): void {
    this.buffered = this.measure();
    if (this.finishing) this.serveSoon();
  }

  evict(): void {
    this.kernel.destroy();
    this.leave();
  }

  private leave(): void {
    this.hooks.onBuffered(-this.buffered);
    this.buffered = 0;
    this.hooks.onGone(this);
  }

  private send(): void {
    const length = this.position - LENGTH_PREFIX_BYTES;
    this.position = LENGTH_PREFIX_BYTES;
    if (length === 0 || !this.socket.writable) return;
    if (this.socket.writableLength < MAX_UNREAD_BYTES) this.activeAt = this.responder.runtime.clock.now();
    this.socket.write(Buffer.from(gathered.subarray(0, length)), this.onWritten);
    this.kernel.onWrite(length);
    this.account();
  }

  private readonly onWritten = (): void => {
    if (this.buffered > 0) this.account();
  };

  private measure(): number {
    return this.socket.destroyed ? 0 : this.socket.writableLength + this.reader.pending + this.kernel.measure();
  }

  private account(): void {
    const change = this.measure() - this.buffered;
    this.buffered += change;
    if (change !== 0) this.hooks.onBuffered(change);
  }

  /** The socket is corked until its queries are served, so that the replies of one turn leave in one write. */
  private serveSoon(): void {
    if (this.turnIsDue) return;
    this.turnIsDue = true;
    this.socket.cork();
    setImmediate(() => {
      this.turnIsDue = false;
      this.socket.uncork();
      this.serveQueued();
    });
  }

  private isBackedUp(): boolean {
    const { socket } = this;
    return (
      this.pending >= MAX_PIPELINED ||
      (socket.writableNeedDrain && socket.writableLength >= MAX_UNREAD_BYTES) ||
      socket.destroyed
    );
  }

  private serveQueued(): void {
    const { reader, socket, responder } = this;
    const now = responder.runtime.clock.now();
    let left = QUERIES_PER_TURN;
    this.serving = true;
    for (; left > 0 && !this.isBackedUp() && reader.next(); left--) {
      const query = parseQuery(reader.buffer, reader.start, reader.size, this.peer, now);
      if (!query) {
        responder.droppedCounter('malformed').value++;
        this.finishing = true;
        reader.clear();
        break;
      }
      this.activeAt = now;
      this.hasAsked = true;
      if ((query.flags & Flag.OPCODE) === DSO_OPCODE && this.handOver()) return;
      responder.serve(query, this);
    }
    this.serving = false;
    this.send();
    this.account();
    if (left === 0) this.serveSoon();
    if (left === 0 || this.isBackedUp()) socket.pause();
    // What a closed socket holds could no longer be counted, so the client must read it first.
    else if (this.finishing && this.pending === 0 && this.kernel.measure() === 0) socket.destroySoon();
    else socket.resume();
  }

  private handOver(): boolean {
    const isFirst = this.pending === 0 && this.position === LENGTH_PREFIX_BYTES && !this.turnIsDue;
    if (!isFirst || !this.hooks.onStateful(this.reader.bytes(), this.socket, this.peer, this.kernel)) return false;
    for (const event of ['data', 'drain', 'end']) this.socket.removeAllListeners(event);
    // A subscriber has nothing more to say.
    this.socket.on('data', () => this.kernel.destroy()).on('end', () => this.kernel.destroy());
    this.leave();
    return true;
  }
}
