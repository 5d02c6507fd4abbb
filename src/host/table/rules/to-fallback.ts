import { type Chains, holdRules, MID_CONNECTION, PROTOCOLS, type Vocabulary } from './vocabulary.js';

// These rules send a query to a fallback, and make its reply seem to come from the listener.

/** A query from the node for `neardns-selftest.N.DOMAIN` always goes to fallback N, counted from 0. */
export const SELF_TEST_LABEL = 'neardns-selftest';

/** Each rule writes one fallback's address into the packet, and the first that `try` accepts keeps it. */
function choiceChains({ source, destination, connection, fallbacks, chain, set, count }: Vocabulary): Chains {
  const [waiting, grace] = [set('fallback_waiting'), set('fallback_grace')];
  const send = `goto ${chain('send')}`;
  const each = fallbacks.map(({ address }) => `${destination} set ${address}`);
  const forgetConnection = `delete ${set('held')} { ${connection} }`;
  return {
    [chain('divert')]: [
      count('diverted'),
      forgetConnection,
      ...each.map((choose) => `${choose} jump ${chain('try')}`),
      // Every fallback is silent by now. One that has replied lately is probably just slow.
      ...each.map((choose) => `${choose} ${destination} ${set('fallback_heard')} ${send}`),
      // No fallback has replied lately, so each gets another turn.
      ...each.map((choose) => `${choose} delete ${waiting} { ${destination} }`),
      `${each[0]} ${send}`,
    ],
    // This chain returns if the fallback is silent.
    [chain('try')]: [
      `${destination} ${grace} ${send}`,
      forgetConnection,
      `${destination} ${waiting} ${destination} != ${grace} update ${waiting} { ${destination} } return`,
      // A packet in mid-connection or from a blocked client may get no reply, so it must not start the wait for one.
      `${MID_CONNECTION} ${send}`,
      `${source} ${set('client_waiting')} ${send}`,
      `update ${grace} { ${destination} } update ${waiting} { ${destination} }`,
      send,
    ],
  };
}

function selfTestChains({ address, port, destination, fallbacks, chain }: Vocabulary): Chains {
  // Offsets are in bits. The name starts after 8 bytes of UDP and 12 of DNS, and nft compares at most 16 bytes.
  const label = Buffer.from(String.fromCharCode(SELF_TEST_LABEL.length) + SELF_TEST_LABEL).toString('hex', 0, 16);
  const digitOffset = 160 + 8 * (SELF_TEST_LABEL.length + 2);
  return {
    output: [`${destination} ${address} udp dport ${port} @th,160,128 0x${label} goto ${chain('self_test')}`],
    [chain('self_test')]: [
      `${destination} set ${fallbacks[0].address}`,
      ...fallbacks.map(
        (fallback, index) =>
          `@th,${digitOffset},8 ${String(index).charCodeAt(0)} ${destination} set ${fallback.address}`,
      ),
      // The test keeps the kernel's record of silent fallbacks current, and is sent even to one that is silent.
      `jump ${chain('try')}`,
      `goto ${chain('send')}`,
    ],
  };
}

function sendChains(words: Vocabulary): Chains {
  const { port, zone, source, fallbacks, aclNetworks, chain, set, has } = words;
  const fallbackPort = fallbacks[0].port;
  return {
    // The address is rewritten without NAT, because two DNATs do not chain. kube-proxy then translates it as usual.
    [chain('send')]: [
      `ct original zone set ${zone}`,
      ...PROTOCOLS.map((protocol) => fallbackPort !== port && `${protocol} dport set ${fallbackPort}`),
      'meta l4proto udp accept',
      ...holdRules(words, 'accept'),
    ],
    // Under eBPF routing a reply to a pod skips netfilter, but a reply to the node does not. A blocked client keeps
    // its own address, so that it cannot pass a policy elsewhere as the node. So does one that an `acl` names.
    source_nat: [
      ...aclNetworks.map(
        ({ address, bits }) => has('masquerade') && `ct original zone ${zone} ${source} ${address}/${bits} return`,
      ),
      has('masquerade') &&
        `ct original zone ${zone} oif != lo ${source} != ${set('client_waiting')} masquerade fully-random`,
    ],
  };
}

function replyChains(words: Vocabulary): Chains {
  const { address, port, zone, source, destination, fallbacks, ownFallbacks, chain, set, count, has } = words;
  const restore = `ct direction reply ct original zone ${zone} jump ${chain('restore')}`;
  const heard = `delete ${set('fallback_waiting')} { ${source} } update ${set('fallback_heard')} { ${source} }`;
  return {
    // A packet that already has a zone is tracked even if a later rule exempts the pods' addresses. A reply on
    // loopback is left out, because it may be the agent's own, from a kube-dns address that it holds.
    prerouting: fallbacks.map(
      (fallback) =>
        has('fib') &&
        `${source} ${fallback.address} th sport ${fallback.port} iif != lo fib daddr type local ct zone set 0`,
    ),
    input: [
      restore,
      // Nothing has translated this Service address, and the agent must not pass for its own fallback.
      ...ownFallbacks.map((own) => `${destination} ${own.address} ct direction original ct original zone ${zone} drop`),
    ],
    postrouting: [restore],
    [chain('restore')]: [
      // An ICMP error or a reset does not prove that a server is there.
      `meta l4proto udp ${heard}`,
      `tcp flags & rst == 0 ${heard}`,
      has('counters') && `${destination} ${set('client_waiting')} ${count('reached')}`,
      ...PROTOCOLS.map(
        (protocol) =>
          `meta l4proto ${protocol} ${source} set ${address} ${fallbacks[0].port === port ? '' : `${protocol} sport set ${port}`}`,
      ),
    ],
  };
}

export function fallbackChains(words: Vocabulary): Chains[] {
  // With nowhere to go the packet is left as it came, so a Service address that we hold goes back to kube-proxy.
  if (words.fallbacks.length === 0) return [{ [words.chain('divert')]: ['accept'] }];
  return [selfTestChains(words), choiceChains(words), sendChains(words), replyChains(words)];
}
