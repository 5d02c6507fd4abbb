import { constants } from 'node:os';
import { type Endpoint, type Family, ipFromBytes } from '../base/address.js';
import { afterBatch } from '../base/clock.js';
import {
  addressBytes,
  BATCH_SIZE,
  type BatchMemory,
  INBOX_SLOT_BYTES,
  type NativeSockets,
  PEER_BYTES,
  systemError,
} from '../base/native.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { get16 } from '../wire/bytes.js';
import { LARGE_UDP_BYTES } from '../wire/protocol.js';
import { type Client, parseQuery, type Query } from '../wire/query.js';
import { RENDER_ROOM_BYTES } from '../wire/render.js';
import { BacklogShares } from './backlog.js';
import { nativeBind } from './bind.js';
import type { Outlet, Responder } from './responder.js';
import { LEASE_BYTES, spareSockets, type UdpListener, type UdpWatcher } from './udp-listener.js';

/** A batch leaves early once its replies take more than this. */
const OUTBOX_BYTES = BATCH_SIZE * LARGE_UDP_BYTES;
const IS_FULL = -constants.errno.EAGAIN;
const IS_REFUSED = -constants.errno.EPERM;
const PEER_WORDS = PEER_BYTES / 4;
// Where a socket address keeps its parts.
const PORT_OFFSET = 2;
const IPV4_OFFSET = 4;
const IPV6_OFFSET = 8;
const MAPPED_IPV4_OFFSET = 20;

/** The text of recent addresses, by a hash of their last word. Naming a query's pod needs it, and a node has few clients. */
const knownAddresses = new Array<{ words: number[]; text: string } | undefined>(1024).fill(undefined);
/** Retained peers are cut from a slab, because a typed array for each would cost more than the copy. */
const SLAB_WORDS = 32 * PEER_WORDS;
let slab = new Int32Array(SLAB_WORDS);
let slabUsed = 0;

function addressText(words: Int32Array, first: number, family: Family): string {
  const count = family === 4 ? 1 : 4;
  const last = words[first + count - 1];
  const slot = Math.imul(last ^ (last >>> 16), 0x9e3779b1) >>> 22;
  const known = knownAddresses[slot];
  if (known?.words.length === count) {
    let index = 0;
    while (index < count && known.words[index] === words[first + index]) index++;
    if (index === count) return known.text;
  }
  const text = ipFromBytes(new Uint8Array(words.buffer, 4 * first, 4 * count));
  knownAddresses[slot] = { words: [...words.subarray(first, first + count)], text };
  return text;
}

/** A sender, as the kernel's socket address. Its text is made only when something asks for it. */
class Peer implements Client {
  readonly protocol = 'udp';
  family: Family = 4;
  port = 0;
  addressOffset = IPV4_OFFSET;
  ipv4 = 0;
  text: string | undefined = undefined;

  constructor(
    readonly words: Int32Array,
    readonly firstWord: number,
  ) {}

  get address(): string {
    this.text ??= addressText(this.words, this.firstWord + this.addressOffset / 4, this.family);
    return this.text;
  }

  retain(): Peer {
    if (this.words.length === SLAB_WORDS) return this;
    if (slabUsed === SLAB_WORDS) {
      slab = new Int32Array(SLAB_WORDS);
      slabUsed = 0;
    }
    const copy = new Peer(slab, slabUsed);
    for (let index = 0; index < PEER_WORDS; index++) slab[slabUsed++] = this.words[this.firstWord + index];
    copy.family = this.family;
    copy.port = this.port;
    copy.addressOffset = this.addressOffset;
    copy.text = this.text;
    return copy;
  }
}

function isMappedIpv4(bytes: Uint8Array, address: number): boolean {
  for (let index = 0; index < 10; index++) if (bytes[address + index] !== 0) return false;
  return get16(bytes, address + 10) === 0xffff;
}

/** UDP through the add-on: one system call and one call into TypeScript for each batch of queries. */
export class BatchUdpListener implements UdpListener, Outlet {
  readonly buffer = Buffer.allocUnsafeSlow(OUTBOX_BYTES + RENDER_ROOM_BYTES);
  position = 0;
  pending = 0;
  private readonly memory: BatchMemory = {
    inbox: Buffer.allocUnsafeSlow(BATCH_SIZE * INBOX_SLOT_BYTES),
    inLengths: new Int32Array(BATCH_SIZE),
    inPeers: new Int32Array(BATCH_SIZE * PEER_WORDS),
    outbox: this.buffer,
    outEnds: new Int32Array(BATCH_SIZE),
    outPeers: new Int32Array(BATCH_SIZE * PEER_WORDS),
  };
  private readonly peerBytes = new Uint8Array(this.memory.inPeers.buffer);
  private readonly peers = Array.from(
    { length: BATCH_SIZE },
    (_, slot) => new Peer(this.memory.inPeers, slot * PEER_WORDS),
  );
  private readonly backlog = new BacklogShares();
  private readonly spares = spareSockets<number>((spare) => this.native.close(spare));
  /** Working these bytes out for each renewal of the lease was 3% of an idle agent's CPU. */
  private readonly ownBytes = addressBytes(this.endpoint);
  private readonly isIpv6: boolean;
  private readonly dropped: Record<'malformed' | 'portZero' | 'backlog' | 'unsent', MetricValue>;
  private descriptor: number;
  private queued = 0;
  private flushIsDue = false;

  constructor(
    private readonly native: NativeSockets,
    private readonly endpoint: Endpoint,
    share: boolean,
    private readonly responder: Responder,
    private readonly watcher?: UdpWatcher,
  ) {
    this.isIpv6 = endpoint.address.includes(':');
    this.dropped = {
      malformed: responder.droppedCounter('malformed'),
      portZero: responder.droppedCounter('port_zero'),
      backlog: responder.droppedCounter('backlog'),
      unsent: responder.droppedCounter('send_failed'),
    };
    this.descriptor = nativeBind(native, endpoint, false, share);
    const status = native.listen(this.descriptor, this.memory, (count) => this.receive(count));
    if (status >= 0) return;
    this.close();
    throw systemError(status);
  }

  commit(client: Client, size: number): void {
    const { words, firstWord } = client as Peer;
    const { outPeers, outEnds } = this.memory;
    const target = this.queued * PEER_WORDS;
    for (let index = 0; index < PEER_WORDS; index++) outPeers[target + index] = words[firstWord + index];
    this.position += size;
    outEnds[this.queued++] = this.position;
    if (this.queued === BATCH_SIZE || this.position > OUTBOX_BYTES) this.flush();
    else if (!this.flushIsDue) {
      this.flushIsDue = true;
      afterBatch(() => this.endBatch());
    }
  }

  sendToSelf(): boolean {
    return this.sendByte(this.endpoint, this.ownBytes) === 0;
  }

  async isRefused(destination: Endpoint): Promise<boolean> {
    return this.sendByte(destination) === IS_REFUSED;
  }

  stopReceiving(): void {
    this.native.stopReceiving(this.descriptor);
  }

  close(): void {
    this.flush();
    this.spares.clear();
    if (this.descriptor >= 0) this.native.close(this.descriptor);
    this.descriptor = -1;
  }

  private receive(count: number): void {
    const { inbox, inLengths } = this.memory;
    const { responder } = this;
    const now = responder.runtime.clock.now();
    const queries: Query[] = [];
    // A full socket would drop every client's queries alike. Dropping the busiest one's first keeps it from filling.
    const isBacklogged = count === BATCH_SIZE && this.native.isBacklogged(this.descriptor) === 1;
    for (let slot = 0; slot < count; slot++) {
      const peer = this.readPeer(this.peers[slot], this.peerBytes);
      if (isBacklogged && !this.backlog.admits(peer.address)) {
        this.dropped.backlog.value++;
        continue;
      }
      const query = parseQuery(inbox, slot * INBOX_SLOT_BYTES, inLengths[slot], peer, now);
      if (peer.port === 0) this.dropped.portZero.value++;
      else if (query) queries.push(query);
      else if (inLengths[slot] !== LEASE_BYTES) this.dropped.malformed.value++;
      else if (peer.address === this.endpoint.address) this.watcher?.onCall();
    }
    responder.router.hooks?.prefetch(queries);
    this.flushIsDue = true;
    for (const query of queries) responder.serve(query, this);
    this.endBatch();
  }

  private readPeer(peer: Peer, bytes: Uint8Array): Peer {
    const start = peer.firstWord * 4;
    peer.port = get16(bytes, start + PORT_OFFSET);
    // In a flood, a slot's sender is mostly the same as in the last batch.
    const ipv4 = peer.words[peer.firstWord + IPV4_OFFSET / 4];
    if (this.isIpv6 || ipv4 !== peer.ipv4) peer.text = undefined;
    peer.ipv4 = ipv4;
    if (this.isIpv6) {
      const mapped = isMappedIpv4(bytes, start + IPV6_OFFSET);
      peer.family = mapped ? 4 : 6;
      peer.addressOffset = mapped ? MAPPED_IPV4_OFFSET : IPV6_OFFSET;
    }
    return peer;
  }

  private endBatch(): void {
    this.flushIsDue = false;
    this.flush();
  }

  private flush(): void {
    const { native, descriptor, queued } = this;
    for (let done = 0; done < queued; ) {
      const sent = native.flush(descriptor, done, queued, descriptor);
      // One client that cannot be reached must not cost the others their replies.
      if (sent <= 0) this.handleUnsent(done, sent);
      done += Math.max(sent, 1);
    }
    this.queued = 0;
    this.position = 0;
  }

  private handleUnsent(index: number, error: number): void {
    const { outPeers } = this.memory;
    const client = this.readPeer(new Peer(outPeers, index * PEER_WORDS), new Uint8Array(outPeers.buffer)).address;
    const result =
      error === IS_FULL ? this.native.flush(this.descriptor, index, index + 1, this.spareFor(client)) : error;
    if (result <= 0) this.dropped.unsent.value++;
    if (result === IS_REFUSED) this.watcher?.onRefused(this.endpoint, client);
  }

  private sendByte(destination: Endpoint, address = addressBytes(destination)): number {
    const send = (via: number): number => this.native.sendByte(via, address, destination.port);
    const result = send(this.descriptor);
    return result === IS_FULL ? send(this.spareFor(destination.address)) : result;
  }

  /** Returns a number below zero if no socket can be opened, and sending through that fails. */
  private spareFor(client: string): number {
    const spare = this.spares.get(client) ?? this.native.openSpare(this.descriptor);
    if (spare >= 0) this.spares.set(client, spare);
    return spare;
  }
}
