import { SILENT_MS } from './state.js';
import { type Chains, isSilent, MID_CONNECTION, type Vocabulary } from './vocabulary.js';

// These rules choose the fallback for a diverted packet. Each client is judged by its own queries, so none can move another.

/** A name server is left after two such rounds without a reply, which is nearly the 5 s that a C library waits. */
const SERVER_GRACE = '2s';
/** Each retry of the first member may cost the client a query, so they pause after this many, which take 20 s. */
const MEMBER_RETRIES = 4;
const LONG = 'timeout 1h';

/** Name servers may have different views, so a client leaves one only for a retry, or after two silent rounds. */
function serverChains(words: Vocabulary): Chains {
  const { destination, connection, path, query, refusedQuery, choices, chain, shared, set } = words;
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
    // The queries that come with a retry, such as AAAA with A, stay in its round. At our own address it may be the agent's round.
    !words.divertedServices.includes(lastResort.address) &&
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

export function choiceChains(words: Vocabulary): Chains {
  return words.differentViews ? serverChains(words) : memberChains(words);
}
