import { FOLD } from '../wire/bytes.js';
import { HEADER_BYTES } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';

/** With so few zones, trying each is faster than hashing the name's suffixes. */
const MAX_SCANNED = 8;

function hashOf(bytes: Uint8Array, start: number, end: number): number {
  let hash = 0;
  for (let at = start; at < end; at++) hash = (Math.imul(hash, 257) + FOLD[bytes[at]]) & 0x3fffffff;
  return hash;
}

/** Finds the zones that a name may lie in, at a cost that does not grow with their number. */
export class ZoneIndex<Zone extends { readonly suffix: Uint8Array }> {
  private few: Zone[] | undefined = [];
  private readonly byHash = new Map<number, Zone[]>();

  /** @param order The order must put longer suffixes first. */
  constructor(private readonly order: (a: Zone, b: Zone) => number) {}

  add(zone: Zone): void {
    const hash = hashOf(zone.suffix, 0, zone.suffix.length);
    this.byHash.set(hash, [...(this.byHash.get(hash) ?? []), zone].sort(this.order));
    this.few = this.few && this.few.length < MAX_SCANNED ? [...this.few, zone].sort(this.order) : undefined;
  }

  /** Returns every zone that holds the query's name, in order, and perhaps a few others. */
  candidatesFor(query: Query): readonly Zone[] {
    return this.few ?? this.lookUp(query);
  }

  private lookUp({ packet, start, nameBytes }: Query): Zone[] {
    const found: Zone[] = [];
    const end = start + HEADER_BYTES + nameBytes;
    for (let at = start + HEADER_BYTES; at < end; at += packet[at] + 1) {
      const zones = this.byHash.get(hashOf(packet, at, end));
      if (zones) for (const zone of zones) if (zone.suffix.length === end - at) found.push(zone);
    }
    return found;
  }
}
