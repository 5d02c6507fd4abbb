import { getSystemErrorName } from 'node:util';
import { type Endpoint, familyOf, ipToBytes } from './address.js';
import { messageOf } from './errors.js';
import { require } from './package.js';

// These sizes are shared with native/sockets.c.
export const BATCH_SIZE = 64;
export const INBOX_SLOT_BYTES = 4160;
export const REPLY_SLOT_BYTES = 65_600;
export const PEER_BYTES = 48;

/** A listening socket exchanges batches of datagrams with TypeScript through this memory. */
export interface BatchMemory {
  readonly inbox: Buffer;
  readonly inLengths: Int32Array;
  readonly inPeers: Int32Array;
  /** Replies lie end to end; `outEnds` marks where each stops. */
  readonly outbox: Buffer;
  readonly outEnds: Int32Array;
  readonly outPeers: Int32Array;
}

/** All the sockets that ask upstreams share this memory. A length below zero is that socket's error. */
export interface UpstreamMemory extends Omit<BatchMemory, 'inPeers' | 'outPeers'> {
  readonly inDescriptors: Int32Array;
}

/** The socket add-on. Numbers below zero are system errors; addresses are 4 or 16 bytes. */
export interface NativeSockets {
  /** A bound socket's descriptor. `share` lets another agent bind the same port. */
  bind(address: Uint8Array, port: number, stream: boolean, share: boolean): number;
  /** Calls back with the number of datagrams in the inbox. */
  listen(descriptor: number, memory: BatchMemory, onBatch: (count: number) => void): number;
  /** Sends a listener's outbox from `first` up to `last` through the socket `via`. Returns how many left, or the first one's error. */
  flush(descriptor: number, first: number, last: number, via: number): number;
  /** The descriptor of a socket that sends from the listener's address and port, and receives nothing. */
  openSpare(descriptor: number): number;
  /** Returns 1 if about five thousand queries are waiting, which is half of what the socket holds. */
  isBacklogged(descriptor: number): number;
  /** The memory that the kernel holds for a connection's unread and unacknowledged data. */
  heldBytes(descriptor: number): number;
  sendByte(descriptor: number, address: Uint8Array, port: number): number;
  /** Makes the kernel give new datagrams to other sockets. Queued ones still arrive, and replies still leave. */
  stopReceiving(descriptor: number): number;
  /** Names the memory and the callback for every connected socket. */
  onReplies(memory: UpstreamMemory, onBatch: (count: number) => void): number;
  /** The descriptor of a UDP socket that is connected to this server, from a random port. */
  connect(address: Uint8Array, port: number): number;
  /** Sends the outbox from a connected socket. */
  send(descriptor: number, count: number): number;
  close(descriptor: number): number;
  /** Asks a netlink socket for the number that the kernel raises at every change to any nftables table. */
  rulesGeneration(): number;
  /** This number rises at every change to any link or address, from its first reading on. */
  linksGeneration(): number;
  /** Reads a named counter of a table of the family `inet`. */
  countedPackets(table: string, counter: string): number;
}

/** The add-on, or the reason why it is not there. */
export function loadNativeSockets(): NativeSockets | string {
  try {
    return require('../../build/sockets.node');
  } catch (error) {
    return messageOf(error).startsWith('Cannot find module') ? 'it was not built' : messageOf(error);
  }
}

export function addressBytes({ address }: Endpoint): Uint8Array {
  return Uint8Array.from(ipToBytes(address));
}

/** The add-on knows no IPv6 scopes, so `node:dgram` asks a server such as `fe80::1%eth0`. */
export function isScoped({ address }: Endpoint): boolean {
  return familyOf(address) === 6 && address.includes('%');
}

export function systemError(result: number): Error {
  const code = getSystemErrorName(result);
  return Object.assign(new Error(code), { code });
}
