import { canonicalIp, type Family, familyOf } from '../../../base/address.js';
import { namespaceMatcher } from '../../../config/filters.js';
import { isMacAddress } from '../../../pods/cni-result.js';
import type { PodAddress } from '../../../pods/pod-names.js';
import { ipOf, TABLE } from './state.js';
import type { Vocabulary } from './vocabulary.js';

// While a filter is for namespaces, only the pods that the agent has let through the gate can be diverted. An address
// passes together with its pod's MAC address, so a pod that inherits it while no agent runs does not.

export const gateChain = (family: Family): string => `gate${family}`;
const openSets = (family: Family) => ({ pods: `open_pods${family}`, addresses: `open_addresses${family}` });

export function declareGateSets(family: Family): string[] {
  const { pods, addresses } = openSets(family);
  return [`set ${pods} { type ipv${family}_addr . ether_addr; }`, `set ${addresses} { typeof ${ipOf(family)} saddr; }`];
}

/** These rules return from the gate for a pod that may be diverted. */
export function passingRules({ address, source }: Vocabulary): string[] {
  const { pods, addresses } = openSets(familyOf(address));
  return [`${source} . ether saddr @${pods} return`, `${source} @${addresses} return`];
}

/** A script that lets exactly the pods outside the gated namespaces pass. */
export function openingScript(
  pods: readonly PodAddress[],
  gated: readonly string[],
  families: Iterable<Family>,
): string {
  const isGated = namespaceMatcher(gated);
  const open = pods.filter(({ address, namespace }) => !isGated(namespace) && canonicalIp(address) === address);
  const fill = (set: string, elements: readonly string[]): string =>
    `flush set ${TABLE} ${set}\n${elements.length > 0 ? `add element ${TABLE} ${set} { ${elements.join(', ')} }\n` : ''}`;
  return Array.from(families, (family) => {
    const own = open.filter(({ address }) => familyOf(address) === family);
    const withMac = own.flatMap(({ address, mac = '' }) => (isMacAddress(mac) ? `${address} . ${mac}` : []));
    const bare = own.flatMap(({ address, mac }) => (mac === undefined ? address : []));
    return fill(openSets(family).pods, withMac) + fill(openSets(family).addresses, bare);
  }).join('');
}

/** A script that lets every pod pass. It is empty if the table has no gate, or an open one. */
export function liftingScript(listing: string): string {
  return ([4, 6] as const)
    .map(gateChain)
    .filter((chain) => new RegExp(`chain ${chain} \\{\\s*[^\\s}]`).test(listing))
    .map((chain) => `flush chain ${TABLE} ${chain}\n`)
    .join('');
}
