import type { NativeSockets } from '../base/native.js';
import { type Counter, TABLE_NAME } from './table/rules/state.js';

/** What the kernel tells without `nft` or `ip`. Each answer is undefined if it cannot be had so, as without the add-on. */
export interface Kernel {
  /** This number differs after any change to any table. */
  rulesGeneration(): number | undefined;
  /** This number differs after any change to any link or address. */
  linksGeneration(): number | undefined;
  packets(counter: Counter): number | undefined;
}

const known = (result = -1): number | undefined => (result < 0 ? undefined : result);

export const kernelOf = (native: NativeSockets | undefined): Kernel => ({
  rulesGeneration: () => known(native?.rulesGeneration()),
  linksGeneration: () => known(native?.linksGeneration()),
  packets: (counter) => known(native?.countedPackets(TABLE_NAME, counter)),
});
