import { ipToBytes, type Network } from '../base/address.js';
import { pushTo } from '../base/lists.js';
import type { AclPolicy } from '../config/model.js';

const ANY_TYPE = -1;

/** A policy's place in the order of its block. The first that matches decides. */
export interface Ranked {
  readonly rank: number;
  readonly action: AclPolicy['action'];
}

const BITS = Array.from({ length: 256 }, (_, byte) => byte.toString(2).padStart(8, '0'));

/** An address as its family and then its bits, so that a network is a prefix of it. */
export function bitsOf(address: string): string {
  const bytes = ipToBytes(address.replace(/%.*/, ''));
  return bytes.reduce((bits, byte) => bits + BITS[byte], bytes.length === 4 ? '4' : '6');
}

const prefixOf = ({ address, bits }: Network): string => bitsOf(address).slice(0, 1 + bits);

export const earlier = <T extends Ranked>(left: T | undefined, right: T | undefined): T | undefined =>
  !left || (right && right.rank < left.rank) ? right : left;

/** Finds the first policy for a type and an address, at a cost that does not grow with the number of policies. */
export class PolicyTable {
  private readonly byPrefix = new Map<string, { types: ReadonlySet<number>; ranked: Ranked }[]>();
  private readonly lengths = new Set<number>();

  /** Policies must be added in their order. */
  add({ action, types, networks }: AclPolicy, rank: number): void {
    const entry = { types: new Set(types.length > 0 ? types : [ANY_TYPE]), ranked: { rank, action } };
    for (const prefix of networks.length > 0 ? networks.map(prefixOf) : ['']) {
      this.lengths.add(prefix.length);
      pushTo(this.byPrefix, prefix, entry);
    }
  }

  /** @param source Gives `bitsOf` the client's address, which a table without networks never needs. */
  first(type: number, source: () => string): Ranked | undefined {
    let best: Ranked | undefined;
    for (const length of this.lengths) {
      const entries = this.byPrefix.get(length === 0 ? '' : source().slice(0, length));
      best = earlier(best, entries?.find(({ types }) => types.has(ANY_TYPE) || types.has(type))?.ranked);
    }
    return best;
  }
}
