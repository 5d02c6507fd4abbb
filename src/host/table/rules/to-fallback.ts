import { Rcode } from '../../../wire/protocol.js';
import { choiceChains } from './choice.js';
import { type Chains, holdRules, leaveRules, MID_CONNECTION, PROTOCOLS, type Vocabulary } from './vocabulary.js';

// These rules send a query to a fallback, and make its reply seem to come from the listener.

/** A query from the node for `neardns-selftest.N.DOMAIN` always goes to fallback N, counted from 0. */
export const SELF_TEST_LABEL = 'neardns-selftest';
/** Offsets are in bits. The name starts after 8 bytes of UDP and 12 of DNS. */
const NAME_OFFSET = 160;
const RCODE_OFFSET = 92;
export const INDEX_OFFSET = NAME_OFFSET + 8 * (SELF_TEST_LABEL.length + 2);
const LABEL = Buffer.from(String.fromCharCode(SELF_TEST_LABEL.length) + SELF_TEST_LABEL);
/** This test has the start of the label, because nft compares at most 16 bytes. */
export const IS_SELF_TEST = `@th,${NAME_OFFSET},128 0x${LABEL.toString('hex', 0, 16)}`;

/** A datagram from the node with this hop limit plus N goes to fallback N, whatever its name. No system's default is near. */
export const DRILL_HOP_LIMIT = 230;

function sendChains(words: Vocabulary): Chains {
  const { connection, chain, shared, set, count } = words;
  return {
    [chain('divert')]: [
      `${count('diverted')} delete ${set('held')} { ${connection} }`,
      ...leaveRules(words, PROTOCOLS),
    ],
    // The address was rewritten without NAT, because two DNATs do not chain. kube-proxy now translates it as usual.
    [shared('send')]: ['meta l4proto != tcp accept', ...holdRules(words, 'accept'), `${count('overflow')} accept`],
  };
}

function selfTestChains(words: Vocabulary): Chains {
  const { address, port, destination, fallbacks, chain } = words;
  return {
    output: [`${destination} ${address} udp dport ${port} ${IS_SELF_TEST} goto ${chain('self_test')}`],
    [chain('self_test')]: [
      ...leaveRules(words, PROTOCOLS),
      ...fallbacks.map(
        (fallback, index) =>
          `${index > 0 ? `@th,${INDEX_OFFSET},8 ${String(index).charCodeAt(0)}` : ''} ${destination} set ${fallback.address}`,
      ),
    ],
  };
}

/** Like the self-test, a drill leaves no mark in any set, so it cannot change where another client's query goes. */
function drillChains(words: Vocabulary): Chains {
  const { address, port, ip, destination, fallbacks, chain } = words;
  const hops = ip === 'ip' ? 'ip ttl' : 'ip6 hoplimit';
  const range = `${hops} >= ${DRILL_HOP_LIMIT} ${hops} < ${DRILL_HOP_LIMIT + fallbacks.length}`;
  return {
    output: [`${destination} ${address} udp dport ${port} ${range} goto ${chain('drill')}`],
    [chain('drill')]: [
      ...leaveRules(words, ['udp']),
      ...fallbacks.map(
        (fallback, index) => `${hops} ${DRILL_HOP_LIMIT + index} ${destination} set ${fallback.address}`,
      ),
    ],
  };
}

/** A packet that already has a zone is tracked even if a later rule exempts it, and only a tracked reply is restored. */
function trackingChains({ source, destination, fallbacks, set, has }: Vocabulary): Chains {
  if (!has('fib')) return {};
  return {
    // A node may exempt the pods' addresses. A reply on loopback is left out, because it may be the agent's own.
    prerouting: fallbacks.map(
      ({ address, port }) => `${source} ${address} th sport ${port} iif != lo fib daddr type local ct zone set 0`,
    ),
    // A transparent proxy, such as Cilium's, replies in the fallback's name and exempts its replies.
    output: [`th sport ${fallbacks[0].port} ${destination} ${set('clients')} fib saddr type != local ct zone set 0`],
  };
}

/** A transparent proxy picks its socket before kube-proxy translates a Service's address, so it must be picked again. */
function proxyChains({ ip, source, fallbacks, set, has }: Vocabulary): Chains {
  const { port } = fallbacks[0];
  const isTranslated = `tcp dport ${port} ${MID_CONNECTION} ${source} ${set('clients')} ct status dnat`;
  return { after_nat: [has('tproxy') && `${isTranslated} tproxy ${ip} to :${port}`] };
}

function restoreChains(words: Vocabulary): Chains {
  const { address, port, zone, source, destination, pathBack, queryBack, fallbacks, chain, shared, set, count } = words;
  const restore = `ct direction reply ct original zone ${zone} jump ${chain('restore')}`;
  const answered = `delete ${set('asked')} { ${queryBack} }`;
  return {
    input: [
      restore,
      // Nothing has translated this Service address, and the agent must not pass for its own fallback.
      ...words.ownFallbacks.map(
        (own) => `${destination} ${own.address} ct direction original ct original zone ${zone} drop`,
      ),
    ],
    postrouting: [restore],
    [chain('restore')]: [
      // An ICMP error is passed on as it is, and proves nothing.
      'meta l4proto != tcp meta l4proto != udp return',
      `jump ${shared('heard')}`,
      ...(words.differentViews ? [Rcode.SERVFAIL, Rcode.REFUSED] : []).map(
        (rcode) =>
          `meta l4proto udp @th,${RCODE_OFFSET},4 ${rcode} update ${set('asked')} { ${words.refusedQueryBack} timeout 3s }`,
      ),
      ...PROTOCOLS.map((protocol) => fallbacks[0].port !== port && `${protocol} sport set ${port}`),
      `${source} set ${address} ${words.differentViews ? '' : answered}`,
    ],
    [shared('heard')]: [
      'tcp flags & rst != 0 return',
      `delete ${set('missed')} { ${pathBack} } delete ${set('silent')} { ${pathBack} } ${answered}`,
      words.has('counters') && `meta l4proto udp ${destination} ${set('clients')} ${count('rescued')}`,
    ],
  };
}

/** The packet goes on to kube-proxy as it came. The zone keeps it tracked in spite of an older agent's NOTRACK rules. */
function serviceChains({ address, port, source, destination, connection, chain, set, count, has }: Vocabulary): Chains {
  return {
    [chain('divert')]: [`${count('diverted')} delete ${set('held')} { ${connection} } ct zone set 0 accept`],
    postrouting: [
      has('counters') &&
        `${source} ${address} udp sport ${port} ${destination} ${set('clients')} ct status dnat ${count('rescued')}`,
    ],
  };
}

export function fallbackChains(words: Vocabulary): Chains[] {
  if (words.fallbacks.length === 0) return [{ [words.chain('divert')]: ['accept'] }];
  const diverting = words.holdsService ? [serviceChains(words)] : [sendChains(words), choiceChains(words)];
  const tests = [selfTestChains(words), drillChains(words)];
  return [...tests, ...diverting, trackingChains(words), proxyChains(words), restoreChains(words)];
}
