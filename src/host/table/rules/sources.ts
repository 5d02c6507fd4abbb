import { INDEX_OFFSET, IS_SELF_TEST } from './to-fallback.js';
import { type Chains, checked, type Vocabulary } from './vocabulary.js';

// These rules choose the source address of a diverted query. A pod keeps its own wherever its reply passes netfilter,
// where we must restore it. Under eBPF routing only a reply to the node does, so there the query is masqueraded.

/** A self-test whose index is followed by one of these letters leaves with the address of the pod in that place. */
export const AS_POD = 'pqr';

export function sourceChains(words: Vocabulary): Chains {
  const { address, port, zone, ip, source, sources, lastResort, fallbacks, has } = words;
  if (fallbacks.length === 0 || !has('masquerade')) return {};
  const isDiverted = `ct original zone ${zone}`;
  const masquerades = sources?.result !== 'kept' && !words.holdsService;
  const isUndecided =
    masquerades && !words.differentViews && sources?.result !== 'masqueraded' && lastResort !== words.choices[0];
  const pods = (has('nat') && sources?.pods.slice(0, AS_POD.length)) || [];
  const asPod = (pod: string, index: number): string =>
    `${source} ${address} meta l4proto udp ${IS_SELF_TEST} @th,${INDEX_OFFSET + 8},8 ${AS_POD.charCodeAt(index)} snat ${ip} to ${checked({ address: pod, port }).address}`;
  return {
    source_nat: [
      ...(words.differentViews || words.holdsService ? [] : pods.map(asPod)),
      // A program on the node has the listener's address as its source, which means nothing elsewhere.
      `${source} ${address} th sport != ${port} oif != lo masquerade fully-random`,
      // An `acl` must judge these pods by their own addresses.
      ...words.aclNetworks.map(
        (network) => masquerades && `${isDiverted} ${source} ${network.address}/${network.bits} return`,
      ),
      // Until the test has a result, a pod that is lost when masqueraded gets through to the last fallback.
      isUndecided && `${isDiverted} ct original ${ip} daddr ${lastResort.address} return`,
      masquerades && `${isDiverted} oif != lo masquerade fully-random`,
    ],
  };
}
