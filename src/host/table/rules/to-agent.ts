import { type Chains, holdRules, MID_CONNECTION, PROTOCOLS, type Vocabulary } from './vocabulary.js';

// These rules give a query to the agent. Whatever they do not accept goes to the chain `divert`.

/** The byte that a listener sends to itself renews its lease. */
function leaseChains({ address, port, source, destination, chain, set }: Vocabulary): Chains {
  const toSelf = `${destination} ${address} udp dport ${port}`;
  return {
    [chain('reply')]: [`${toSelf} update ${set('lease')} { ${source} . udp sport }`],
    // If the byte were delivered it would wake the agent, and if the output hook dropped it the send would fail.
    prerouting: [`iif lo ${source} ${address} udp sport ${port} ${toSelf} drop`],
  };
}

function throttle({ clientRate, source, set, count }: Vocabulary): string | false {
  const burst = Math.max(Math.ceil(clientRate / 25), Math.min(clientRate, 200));
  const limit = `limit rate over ${clientRate}/second burst ${burst} packets`;
  return clientRate > 0 && `add ${set('rate')} { ${source} ${limit} } ${count('limited')} drop`;
}

/** Gives a pod's packet to the agent, unless its earlier packets or their replies were lost. `admit` then returns. */
function admissionChains(words: Vocabulary): Chains {
  const { address, port, source, destination, clientRate, untracked, chain, set, count, has } = words;
  const [waiting, grace] = [set('client_waiting'), set('client_grace')];
  const deliver = `goto ${chain('deliver')}`;
  return {
    [chain('admit')]: [
      `${source} ${grace} ${deliver}`,
      // The grace is tested again, because another CPU may have begun it since the rule above.
      `${source} ${waiting} ${source} != ${grace} ${count('blocked')} return`,
      untracked && `${source} ${set('reply_waiting')} ${source} != ${set('reply_grace')} ${count('blocked')} return`,
      clientRate > 0 && has('counters') && `${source} != ${set('rate')} ${count('overflow')}`,
      // A rule stops at a set that is full, so the last rule runs only then.
      `update ${grace} { ${source} } update ${waiting} { ${source} } ${deliver}`,
      `${count('overflow')} ${deliver}`,
    ],
    // This hook runs after every firewall, so a packet that gets here has arrived.
    input: PROTOCOLS.map(
      (protocol) =>
        `${destination} ${address} ${protocol} dport ${port} ${source} ${waiting} delete ${waiting} { ${source} } ${count('reached')}`,
    ),
  };
}

/** A stateful firewall drops untracked replies, since they belong to no flow. These rules notice that for `admit`. */
function replyChains({ address, source, destination, untracked, accept, chain, set }: Vocabulary): Chains {
  const [waiting, grace] = [set('reply_waiting'), set('reply_grace')];
  const isDue = `${destination} != ${grace} ${destination} != ${waiting}`;
  return {
    [chain('reply')]: [
      untracked && `oif != lo ${isDue} update ${grace} { ${destination} } update ${waiting} { ${destination} }`,
      accept,
    ],
    // A fallback's reply has the same source by now, but it is tracked.
    postrouting: [
      untracked &&
        `${source} ${address} ${destination} ${waiting} ct state untracked delete ${waiting} { ${destination} }`,
    ],
  };
}

/** The rules that take a pod's query and the agent's reply come first, so that those packets pass few others. */
export function entryChains({ address, port, source, destination, chain }: Vocabulary): Chains {
  return {
    // A packet from the node itself has already been through the output hook.
    prerouting: PROTOCOLS.map(
      (protocol) => `iif != lo ${destination} ${address} ${protocol} dport ${port} goto ${chain('from_pod')}`,
    ),
    output: [`${source} ${address} th sport ${port} goto ${chain('reply')}`],
  };
}

export function agentChains(words: Vocabulary): Chains[] {
  const { address, port, source, destination, connection, fallbacks, accept, chain, set, has } = words;
  const [deliver, divert, resume] = ['deliver', 'divert', 'resume'].map((name) => `goto ${chain(name)}`);
  const leased = `${destination} . th dport ${set('lease')}`;
  const decisions: Chains = {
    output: PROTOCOLS.map(
      (protocol) => `${destination} ${address} ${protocol} dport ${port} goto ${chain('from_host')}`,
    ),
    [chain('from_pod')]: [
      `${MID_CONNECTION} ${resume}`,
      throttle(words),
      `${leased} ${has('socket') ? 'socket wildcard 0' : ''} jump ${chain('admit')}`,
      // While no agent is there to try it again, a blocked client stays marked.
      `${destination} . th dport != ${set('lease')} ${source} ${set('client_waiting')} update ${set('client_waiting')} { ${source} }`,
      divert,
    ],
    // In the output hook `socket` means the sender's, so the node's own programs go by the lease alone.
    [chain('from_host')]: [`${MID_CONNECTION} ${resume}`, throttle(words), `${leased} ${deliver}`, divert],
    // A TCP connection stays with the server that got its SYN. One that is not remembered is decided again.
    [chain('resume')]: [
      `${connection} ${set('held')} ${deliver}`,
      ...fallbacks.map(
        (fallback) => `${destination} set ${fallback.address} ${connection} ${set('held')} goto ${chain('send')}`,
      ),
      `${destination} set ${address} ${leased} ${deliver}`,
      divert,
    ],
    [chain('deliver')]: [`meta l4proto udp ${accept}`, ...holdRules(words, accept)],
  };
  return [leaseChains(words), replyChains(words), decisions, admissionChains(words)];
}
