import type { Steps } from '../../base/slices.js';
import type { ResourceRecord, Sections } from '../../wire/message.js';
import { isWithin, labelsBelow, type Name, readName, under } from '../../wire/name.js';
import { Flag, Rcode, Type } from '../../wire/protocol.js';
import { targetOf } from '../../wire/records.js';

export interface ZoneLookup extends Partial<Sections> {
  readonly flags: number;
  /** The last of `answers`, if it is an alias whose target this zone cannot answer for. */
  readonly leaving?: ResourceRecord;
  /** The name has no record of any type, though there may be names below it. */
  readonly isVacant?: boolean;
}

const MAX_CHAIN_LENGTH = 10;
/** Where the name of a host starts in the data of each type whose addresses go in the additional section. */
const HOST_OFFSETS = new Map<number, number>([
  [Type.NS, 0],
  [Type.MX, 2],
  [Type.SRV, 6],
]);

const parentOf = (name: Name): Name => name.slice(name.indexOf('.') + 1) || '.';
const ofType = (records: readonly ResourceRecord[] = [], wanted: number) =>
  records.filter(({ type }) => type === wanted);

/** The records of one zone file, and the answers that they give (RFC 1034 section 4.3.2). */
export class Zone {
  private readonly soa: readonly ResourceRecord[];
  private readonly nameservers: readonly ResourceRecord[];

  private constructor(
    private readonly origin: Name,
    /** A name that has only names below it is here too, with no records. */
    private readonly nodes: ReadonlyMap<Name, ResourceRecord[]>,
  ) {
    this.soa = ofType(nodes.get(origin), Type.SOA).slice(-1);
    this.nameservers = ofType(nodes.get(origin), Type.NS);
  }

  /** @param records The owners must be in lower case and within the origin. */
  static *of(origin: Name, records: readonly ResourceRecord[]): Steps<Zone> {
    const nodes = new Map<Name, ResourceRecord[]>([[origin, []]]);
    for (const record of records) {
      for (let name = record.name; !nodes.has(name); name = parentOf(name)) nodes.set(name, []);
      nodes.get(record.name)?.push(record);
      yield;
    }
    return new Zone(origin, nodes);
  }

  /** @param name The name must be in lower case and within the origin. */
  lookUp(name: Name, type: number, chain: readonly ResourceRecord[] = []): ZoneLookup {
    const { records, delegation } = this.find(name, type);
    const leaving = chain.at(-1);
    if (leaving && !records) return { flags: Flag.AA, answers: chain, authority: this.nameservers, leaving };
    if (delegation) return { flags: Rcode.NOERROR, authority: delegation, additional: this.addressesFor(delegation) };
    if (!records) return { flags: Flag.AA | Rcode.NXDOMAIN, authority: this.soa, isVacant: true };
    if (records.length === 0 && !leaving) return { flags: Flag.AA, authority: this.soa, isVacant: true };

    const [alias] = type === Type.CNAME || type === Type.ANY ? [] : ofType(records, Type.CNAME);
    if (alias && chain.length >= MAX_CHAIN_LENGTH) return { flags: Rcode.SERVFAIL };
    if (alias) return this.lookUp(targetOf(alias).toLowerCase(), type, [...chain, alias]);
    const found = type === Type.ANY ? records : ofType(records, type);
    if (found.length === 0) return { flags: Flag.AA, answers: chain, authority: this.soa };
    const authority = found.includes(this.nameservers[0]) ? [] : this.nameservers;
    return { flags: Flag.AA, answers: [...chain, ...found], authority, additional: this.addressesFor(found) };
  }

  /** Walks down from the origin, and stops at a delegation or at the first name that is missing. */
  private find(name: Name, type: number): { records?: readonly ResourceRecord[]; delegation?: ResourceRecord[] } {
    if (!isWithin(name, this.origin)) return {};
    let reached = this.origin;
    for (const label of labelsBelow(name, this.origin).reverse()) {
      const records = this.nodes.get(under(reached, label));
      // A wildcard covers only the names whose closest existing ancestor is its parent (RFC 4592).
      if (!records) return { records: this.nodes.get(under(reached, '*'))?.map((record) => ({ ...record, name })) };
      reached = under(reached, label);
      const delegation = ofType(records, Type.NS);
      // A DS record belongs to the parent's side of a delegation.
      if (delegation.length > 0 && !(type === Type.DS && reached === name)) return { delegation };
    }
    return { records: this.nodes.get(name) };
  }

  private addressesFor(records: readonly ResourceRecord[]): ResourceRecord[] {
    const hosts = records.flatMap(({ type, data }) => {
      const offset = HOST_OFFSETS.get(type);
      return offset === undefined ? [] : readName(data, offset).name.toLowerCase();
    });
    const held = [...new Set(hosts)].flatMap((host) => this.nodes.get(host) ?? []);
    return held.filter(({ type }) => type === Type.A || type === Type.AAAA);
  }
}
