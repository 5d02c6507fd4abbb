import { quickHash } from '../../base/digest.js';
import type { Steps } from '../../base/slices.js';
import type { HostEntry, HostsConfig } from '../../config/model.js';
import { failure, makeAnswer } from '../../wire/answer.js';
import { addressOfReverseName, isWithinAny, type Name } from '../../wire/name.js';
import { Flag, Rcode, Type } from '../../wire/protocol.js';
import { addressRecord, addressType, nameRecord } from '../../wire/records.js';
import type { Stage } from '../stage.js';

/** No message holds more records. Block lists give one address to all their names. */
const MAX_NAMES_PER_ADDRESS = 4700;
const SHARDS = 64;

/** Holds lists of strings by key, in many small maps. At two million names one map pauses 570 ms to grow, and these 4 ms. */
class Lists {
  size = 0;
  /** Most keys have one value, which is held without an array. */
  private readonly shards: Map<string, string | string[]>[] = [];

  get(key: string): readonly string[] | undefined {
    const held = this.shards[quickHash(key) % SHARDS]?.get(key);
    return typeof held === 'string' ? [held] : held;
  }

  add(key: string, value: string, limit = Number.POSITIVE_INFINITY): void {
    const index = quickHash(key) % SHARDS;
    this.shards[index] ??= new Map();
    const shard = this.shards[index];
    const held = shard.get(key);
    if (held === undefined) {
      shard.set(key, value);
      this.size++;
    } else if (typeof held === 'string') {
      if (held !== value) shard.set(key, [held, value]);
    } else if (held.length < limit && held.at(-1) !== value) held.push(value);
  }
}

export class HostsTable {
  private readonly addresses = new Lists();
  private readonly names = new Lists();

  *add(lines: Iterable<readonly HostEntry[]>, { zones, reverse }: HostsConfig): Steps<void> {
    let lastAddress = '';
    for (const entries of lines) {
      if (entries.length === 0) yield;
      for (const { name, address } of entries) {
        yield;
        if (!isWithinAny(name, zones)) continue;
        // Lines that repeat an address share one string for it.
        if (address !== lastAddress) lastAddress = address;
        this.addresses.add(name, lastAddress);
        if (reverse && !name.startsWith('*')) this.names.add(lastAddress, name, MAX_NAMES_PER_ADDRESS);
      }
    }
  }

  get size(): number {
    return this.addresses.size;
  }

  addressesOf(name: Name): readonly string[] | undefined {
    return this.addresses.get(name) ?? this.addresses.get(`*${name.slice(name.indexOf('.'))}`);
  }

  namesOf(address: string): readonly Name[] | undefined {
    return this.names.get(address);
  }
}

export function hostsStage(config: HostsConfig, table: HostsTable): Stage {
  return (next) => (query) => {
    const { name, spelledName, type } = query;
    if (type === Type.PTR) {
      const names = table.namesOf(addressOfReverseName(name) ?? '');
      if (!names) return next(query);
      const answers = [...new Set(names)].map((target) => nameRecord(spelledName, Type.PTR, config.ttl, target));
      return makeAnswer(query.spelledQuestion, Flag.AA, { answers }, 'hosts');
    }
    if (!isWithinAny(name, config.zones)) return next(query);
    const addresses = table.addressesOf(name);
    const passesOn = !addresses || (config.passOtherTypes && type !== Type.A && type !== Type.AAAA);
    if (passesOn && isWithinAny(name, config.fallthrough)) return next(query);
    // As in CoreDNS, an unknown name fails, because there is no SOA to make a denial with.
    if (!addresses) return failure(Rcode.SERVFAIL, 'hosts');
    const matching = [...new Set(addresses)].filter((address) => addressType(address) === type);
    const answers = matching.map((address) => addressRecord(spelledName, config.ttl, address));
    return makeAnswer(query.spelledQuestion, Flag.AA, { answers }, 'hosts');
  };
}
