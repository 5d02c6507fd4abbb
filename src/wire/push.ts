import { type Bytes, bytes16, bytes32, read16, read32 } from './bytes.js';
import { type Name, nameToBytes, readName } from './name.js';
import { Flag, HEADER_BYTES, RCODE_MASK, Rcode } from './protocol.js';
import { decodeStamps, encodeStamp, STAMP_BYTES, type Stamp } from './stamps.js';

// The subscription's messages, in the frame of DNS Stateful Operations (RFC 8490). docs/internals/push.md specifies them.

const PUSH_VERSION = 1;
export const DSO_OPCODE = 6 << 11;
/** Both TLV types come from the range that RFC 8490 keeps for experimental and local use. */
const SUBSCRIBE = 0xf9d0;
const UPDATE = 0xf9d1;
const TLV_HEADER_BYTES = 4;
const UPDATE_HEADER_BYTES = 9;
export const STAMPS_PER_MESSAGE = 4000;
const UpdateFlag = { SNAPSHOT: 1, MORE: 2, CURRENT: 4, DENIABLE: 8 } as const;

export const HEARTBEAT_MS = 1000;

/** What the resolver says of itself in every update. */
export interface ResolverState {
  /** The resolver's own watch of the API server is live. */
  readonly current: boolean;
  /** Nothing but the cluster's records answers names in the subscribed domain. */
  readonly deniable: boolean;
  /** The TTL and serial of the domain's SOA record. */
  readonly ttl: number;
  readonly serial: number;
}

export interface Update extends ResolverState {
  /** These stamps are the whole table, not changes to it. */
  readonly snapshot: boolean;
  /** The next message goes on with this update. */
  readonly more: boolean;
  readonly stamps: readonly Stamp[];
}

function dsoMessage(id: number, flags: number, type?: number, data = ''): Bytes {
  const header = `${bytes16(id)}${bytes16(DSO_OPCODE | flags)}${'\0'.repeat(8)}`;
  return type === undefined ? header : header + bytes16(type) + bytes16(data.length) + data;
}

function primaryTlv(message: Bytes, type: number): Bytes | undefined {
  const start = HEADER_BYTES + TLV_HEADER_BYTES;
  if (message.length < start || (read16(message, 2) & (Flag.QR | Flag.OPCODE)) !== DSO_OPCODE) return undefined;
  const end = start + read16(message, HEADER_BYTES + 2);
  return read16(message, HEADER_BYTES) === type && end <= message.length ? message.slice(start, end) : undefined;
}

export function encodeSubscribe(id: number, domain: Name): Bytes {
  return dsoMessage(id, 0, SUBSCRIBE, bytes16(PUSH_VERSION) + nameToBytes(domain));
}

/** The domain asked for, if this is a subscription in a version that we speak. */
export function decodeSubscribe(message: Bytes): Name | undefined {
  const data = primaryTlv(message, SUBSCRIBE);
  if (data === undefined || read16(data, 0) !== PUSH_VERSION) return undefined;
  try {
    return readName(data, 2).name.toLowerCase();
  } catch {
    return undefined;
  }
}

export function encodeVerdict(id: number, rcode: number): Bytes {
  return dsoMessage(id, Flag.QR | rcode);
}

export function isAcceptance(message: Bytes, id: number): boolean {
  const flags = read16(message, 2) & (Flag.QR | Flag.OPCODE | RCODE_MASK);
  return (
    message.length >= HEADER_BYTES && read16(message, 0) === id && flags === (Flag.QR | DSO_OPCODE | Rcode.NOERROR)
  );
}

function updateMessage(
  flags: number,
  { ttl, serial }: Pick<Update, 'ttl' | 'serial'>,
  stamps: readonly Stamp[],
): Bytes {
  const head = String.fromCharCode(flags) + bytes32(ttl) + bytes32(serial);
  return dsoMessage(0, 0, UPDATE, head + stamps.map(encodeStamp).join(''));
}

/** A message of a snapshot that is not its last. It suits any subscriber, as only the last one's state counts. */
export function encodeSnapshotPart(stamps: readonly Stamp[]): Bytes {
  return updateMessage(UpdateFlag.SNAPSHOT | UpdateFlag.MORE, { ttl: 0, serial: 0 }, stamps);
}

/** One update, in as many messages as its stamps need. With no stamps it is a heartbeat. */
export function encodeUpdate(resolverState: ResolverState, stamps: readonly Stamp[], snapshot: boolean): Bytes[] {
  const messages: Bytes[] = [];
  for (let first = 0; first === 0 || first < stamps.length; first += STAMPS_PER_MESSAGE) {
    const end = first + STAMPS_PER_MESSAGE;
    const flags =
      (snapshot ? UpdateFlag.SNAPSHOT : 0) |
      (end < stamps.length ? UpdateFlag.MORE : 0) |
      (resolverState.current ? UpdateFlag.CURRENT : 0) |
      (resolverState.deniable ? UpdateFlag.DENIABLE : 0);
    messages.push(updateMessage(flags, resolverState, stamps.slice(first, end)));
  }
  return messages;
}

export function decodeUpdate(message: Bytes): Update | undefined {
  const data = primaryTlv(message, UPDATE);
  if (data === undefined || data.length < UPDATE_HEADER_BYTES) return undefined;
  if ((data.length - UPDATE_HEADER_BYTES) % STAMP_BYTES !== 0) return undefined;
  const flags = data.charCodeAt(0);
  return {
    snapshot: (flags & UpdateFlag.SNAPSHOT) !== 0,
    more: (flags & UpdateFlag.MORE) !== 0,
    current: (flags & UpdateFlag.CURRENT) !== 0,
    deniable: (flags & UpdateFlag.DENIABLE) !== 0,
    ttl: read32(data, 1),
    serial: read32(data, 5),
    stamps: decodeStamps(data.slice(UPDATE_HEADER_BYTES)),
  };
}
