import { Rcode } from '../../../wire/protocol.js';
import { SILENT_MS } from './state.js';
import {
  type Chains,
  holdRules,
  isSilent,
  leaveRules,
  MID_CONNECTION,
  PROTOCOLS,
  type Vocabulary,
} from './vocabulary.js';

// These rules send a query to a fallback, and make its reply seem to come from the listener. Each client is judged by
// its own queries alone, so none can move another.

/** A query from the node for `neardns-selftest.N.DOMAIN` always goes to fallback N, counted from 0. */
export const SELF_TEST_LABEL = 'neardns-selftest';
/** Offsets are in bits. The name starts after 8 bytes of UDP and 12 of DNS. */
const NAME_OFFSET = 160;
const RCODE_OFFSET = 92;
export const INDEX_OFFSET = NAME_OFFSET + 8 * (SELF_TEST_LABEL.length + 2);
const LABEL = Buffer.from(String.fromCharCode(SELF_TEST_LABEL.length) + SELF_TEST_LABEL);
/** This test has the start of the label, because nft compares at most 16 bytes. */
export const IS_SELF_TEST = `@th,${NAME_OFFSET},128 0x${LABEL.toString('hex', 0, 16)}`;

/** A name server is left after two such rounds without a reply, which is nearly the 5 s that a C library waits. */
const SERVER_GRACE = '2s';
/** Each retry of the first member may cost the client a query, so they pause after this many, which take 20 s. */
const MEMBER_RETRIES = 4;
const LONG = 'timeout 1h';

/** Name servers may have different views, so a client leaves one only for a retry, or after two silent rounds. */
function serverChains(words: Vocabulary): Chains {
  const { destination, connection, path, query, choices, chain, shared, set } = words;
  // After SERVFAIL or REFUSED, glibc asks its next server from a new port. Such a query is noted under the server's port.
  const refusedQuery = query.replace('th sport', 'th dport');
  const beginRound = `${path} != ${set('grace')} update ${set('grace')} { ${path} timeout ${SERVER_GRACE} }`;
  const send = `goto ${shared('send')}`;
  return {
    [chain('divert')]: [
      ...choices.map(({ address }) => `${destination} set ${address} jump ${shared('try_server')}`),
      `${destination} set ${choices[0].address} ${send}`,
    ],
    // This chain returns if the server is to be skipped.
    [shared('try_server')]: [
      `delete ${set('held')} { ${connection} } ${isSilent(words)} return`,
      `meta l4proto udp ${query} ${set('asked')} delete ${set('asked')} { ${query} } return`,
      `meta l4proto udp ${refusedQuery} ${set('asked')} delete ${set('asked')} { ${refusedQuery} } return`,
      `meta l4proto udp update ${set('asked')} { ${query} }`,
      `${path} ${set('missed')} ${beginRound} update ${set('silent')} { ${path} } update ${set('missed')} { ${path} }`,
      `${beginRound} update ${set('missed')} { ${path} }`,
      send,
    ],
  };
}

/** Members of cluster DNS have one view, so a client skips one after a single silent round, and soon returns only to the first. */
function memberChains(words: Vocabulary): Chains {
  const { address, destination, connection, path, query, choices, lastResort, chain, shared, set, has } = words;
  const send = `goto ${shared('send')}`;
  const to = (server: { address: string }): string => `${destination} set ${server.address}`;
  const isRetry = `meta l4proto udp ${query} ${set('asked')}`;
  const tryLast = `${to(lastResort)} jump ${shared('try_spare')}`;
  const retryRules = [
    // A C library tries only twice. So if nothing has answered it, its retry goes to the member that did before we came.
    `${isRetry} ${path} ${set('missed')} ${tryLast}`,
    `${to({ address })} ${isRetry} ${to(choices[0])} ${path} ${set('missed')} ${tryLast}`,
    `${to({ address })} meta l4proto udp update ${set('asked')} { ${query} }`,
    // The queries that come with a retry, such as AAAA with A, stay in its round.
    `${to(lastResort)} meta l4proto udp ${path} ${set('grace')} ${send}`,
  ];
  const skip = `delete ${set('held')} { ${connection} } ${isSilent(words)} return`;
  // A packet in mid-connection may get no reply, so it must not begin a round.
  const inRound = [`${path} ${set('grace')} ${send}`, `${MID_CONNECTION} ${send}`];
  const beginRound = `update ${set('grace')} { ${path} }`;
  const stayAway = `update ${set('silent')} { ${path} ${LONG} }`;
  const isOutOfRetries = `update ${set('missed')} { ${path} timeout 1d limit rate over 1/day burst ${MEMBER_RETRIES} packets }`;
  return {
    [chain('divert')]: [
      ...(lastResort === choices[0] ? [] : retryRules),
      ...choices.map((member, index) => `${to(member)} jump ${shared(index === 0 ? 'try_member' : 'try_spare')}`),
      // Every member is silent by now, so each gets another turn.
      ...choices
        .toReversed()
        .map((member) => `${to(member)} delete ${set('silent')} { ${path} } delete ${set('missed')} { ${path} }`),
      `goto ${shared('try_member')}`,
    ],
    // These chains return if the member is to be skipped.
    [shared('try_member')]: [
      skip,
      ...inRound,
      `${beginRound} update ${set('silent')} { ${path} timeout ${SILENT_MS}ms }`,
      has('limit') ? `${isOutOfRetries} ${stayAway}` : `update ${set('missed')} { ${path} }`,
      send,
    ],
    [shared('try_spare')]: [skip, ...inRound, `${beginRound} ${stayAway}`, send],
  };
}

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
  const refusedQuery = queryBack.replace('th dport', 'th sport');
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
          `meta l4proto udp @th,${RCODE_OFFSET},4 ${rcode} update ${set('asked')} { ${refusedQuery} timeout 3s }`,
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
  const choice = words.differentViews ? serverChains(words) : memberChains(words);
  const diverting = words.holdsService ? [serviceChains(words)] : [sendChains(words), choice];
  return [selfTestChains(words), ...diverting, trackingChains(words), proxyChains(words), restoreChains(words)];
}
