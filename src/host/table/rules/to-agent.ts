import { familyOf } from '../../../base/address.js';
import { gateChain, passingRules } from './gate.js';
import { type Chains, holdRules, isSilent, leaveRules, MID_CONNECTION, type Vocabulary } from './vocabulary.js';

// These rules give a query to the agent. Whatever they do not accept goes to the chain `divert`.

/** A tracked query to the agent has a zone of its own, so that it shares no flow with one that kube-proxy translates. */
const AGENT_ZONE = 0x34ff;
/** This test matches the single byte that renews a lease, or that tries whether an untracked reply can leave. */
const ONE_BYTE = 'udp length 9';
/** The second kind of byte goes to the discard port. */
export const PROBE_PORT = 9;

function acceptForAgent({ untracked, has }: Vocabulary): string {
  if (untracked) return 'notrack accept';
  return has('zones') ? `ct zone set ${AGENT_ZONE} accept` : 'accept';
}

/** The rules that take a pod's query and the agent's reply come first, so that those packets pass few others. */
export function entryChains(words: Vocabulary): Chains {
  const { address, port, source, destination, untracked, chain, shared, set, has } = words;
  return {
    // A packet from the node itself has already been through the output hook.
    prerouting: [`${destination} ${address} th dport ${port} iif != lo goto ${chain('from_pod')}`],
    output: [`${source} ${address} th sport ${port} goto ${shared('reply')}`],
    [shared('reply')]: [
      `${ONE_BYTE} udp dport != ${PROBE_PORT} update ${set('lease')} { ${source} . udp sport }`,
      !untracked && has('notrack') && `${ONE_BYTE} notrack accept`,
      acceptForAgent(words),
    ],
  };
}

function throttle({ clientRate, source, set, count }: Vocabulary): string | false {
  const burst = Math.max(Math.ceil(clientRate / 25), Math.min(clientRate, 200));
  const limit = `limit rate over ${clientRate}/second burst ${burst} packets`;
  return clientRate > 0 && `add ${set('rate')} { ${source} ${limit} } ${count('limited')} drop`;
}

/**
 * Gives a pod's packet to the agent, unless its earlier ones were lost on the way. `admit` then returns. Only the first
 * packet of each round is watched, so the others cost one lookup.
 */
function admissionChains(words: Vocabulary): Chains {
  const { address, port, source, destination, path, query, clientRate, sources, shared, set, count, has } = words;
  const deliver = `goto ${shared('deliver')}`;
  const beginRound = `update ${set('grace')} { ${path} }`;
  return {
    [shared('admit')]: [
      `${path} ${set('grace')} ${deliver}`,
      // A retry goes to the fallback, and so do the queries that the client sends with it.
      `meta l4proto udp ${path} ${set('missed')} ${query} ${set('asked')} add ${set('silent')} { ${path} timeout 1s }`,
      `${isSilent(words)} ${count('blocked')} goto ${shared('call')}`,
      // The agent needs a pod's address for its test of the sources.
      !sources && `${source} != ${set('clients')} jump ${shared('call')}`,
      clientRate > 0 && has('counters') && `${source} != ${set('rate')} ${count('overflow')}`,
      `${path} ${set('missed')} ${beginRound} update ${set('silent')} { ${path} }`,
      `meta l4proto udp update ${set('asked')} { ${query} }`,
      // A rule stops at a set that is full, so the last rule runs only then.
      `${beginRound} update ${set('missed')} { ${path} } update ${set('clients')} { ${source} } ${deliver}`,
      `${count('overflow')} ${deliver}`,
    ],
    // The lease's byte is dropped unless its flow is held, so holding that flow calls the agent.
    [shared('call')]: [`update ${set('held')} { ${destination} . th dport . ${destination} timeout 300ms }`],
    // This hook runs after every firewall, so a packet that gets here has arrived.
    input: [`${destination} ${address} th dport ${port} ${path} ${set('missed')} jump ${shared('arrived')}`],
    [shared('arrived')]: [
      // Only the end of the handshake shows that the agent's packets get out too.
      'tcp flags & syn != 0 return',
      `delete ${set('missed')} { ${path} } delete ${set('silent')} { ${path} } delete ${set('asked')} { ${query} }`,
    ],
  };
}

/** A TCP connection stays with the server that got its SYN. */
function resumeRules(words: Vocabulary): (string | false)[] {
  const { address, destination, connection, leased, holdsService, chain, shared, set } = words;
  const deliver = `goto ${shared('deliver')}`;
  return [
    // Where kube-dns is a later fallback of its own address, only the lease tells its connections from the agent's.
    `${connection} ${set('held')} ${words.divertedServices.includes(address) ? leased : ''} ${deliver}`,
    // On a Service's address every other connection is kube-proxy's, even one that is older than our rules.
    ...(holdsService ? [] : words.choices).map(
      (fallback) =>
        `${destination} set ${fallback.address} ${connection} ${set('held')} ${leaveRules(words, ['tcp']).join(' ')} goto ${shared('send')}`,
    ),
    // A connection that is not remembered is decided again.
    !holdsService && `${destination} set ${address} ${leased} ${deliver}`,
    `goto ${chain('divert')}`,
  ];
}

/** The agent's own flows are translated to themselves, which keeps kube-proxy from translating a Service's address. */
function trackingChains({ ip, destination, untracked, has }: Vocabulary): Chains {
  const keep = !untracked && has('zones') && has('nat') && `ct zone ${AGENT_ZONE} dnat ${ip} to ${destination}`;
  return { destination_nat: [keep], local_destination_nat: [keep] };
}

/** A pod that may not pass goes to the agent's socket, whatever the lease and the marks say, or else nowhere. */
function gateChains(words: Vocabulary): Chains {
  const { address, leased, hasGate, shared, has } = words;
  if (!hasGate) return {};
  const accept = acceptForAgent(words);
  const toAgent = `goto ${shared('deliver_gated')}`;
  return {
    [gateChain(familyOf(address))]: [
      ...passingRules(words),
      `${MID_CONNECTION} ${toAgent}`,
      throttle(words),
      `${has('socket') ? 'socket wildcard 0' : leased} ${toAgent}`,
      // A refusal would end the lookup at once. After silence the client asks again, when an agent may be back.
      'drop',
    ],
    // Unlike `deliver`, this chain leaves nothing to kube-proxy when the set is full.
    [shared('deliver_gated')]: [`meta l4proto != tcp ${accept}`, ...holdRules(words, accept), accept],
  };
}

export function agentChains(words: Vocabulary): Chains[] {
  const { address, port, source, destination, connection, leased, chain, shared, set, count, has } = words;
  const [resume, divert] = ['resume', 'divert'].map((name) => `goto ${chain(name)}`);
  const accept = acceptForAgent(words);
  const decisions: Chains = {
    // If the lease's byte were delivered it would wake the agent, and if the output hook dropped it the send would fail.
    prerouting: [
      `iif lo ${source} ${address} udp sport ${port} ${ONE_BYTE} ${destination} ${address} ${connection} != ${set('held')} drop`,
    ],
    output: [`${destination} ${address} th dport ${port} goto ${chain('from_host')}`],
    [chain('from_pod')]: [
      words.hasGate && `jump ${gateChain(familyOf(address))}`,
      `${MID_CONNECTION} ${resume}`,
      throttle(words),
      `${leased} ${has('socket') ? 'socket wildcard 0' : ''} jump ${shared('admit')}`,
      `update ${set('clients')} { ${source} }`,
      divert,
    ],
    // In the output hook `socket` means the sender's, so the node's own programs go by the lease alone.
    [chain('from_host')]: [
      `${MID_CONNECTION} ${resume}`,
      throttle(words),
      `${leased} goto ${shared('deliver')}`,
      divert,
    ],
    [chain('resume')]: resumeRules(words),
    [shared('deliver')]: [
      `meta l4proto != tcp ${accept}`,
      ...holdRules(words, accept),
      count('overflow'),
      // The later packets of a connection that cannot be remembered go to kube-proxy, so its first must too.
      ...words.heldServices.map((service) => `${destination} ${service.address} accept`),
      accept,
    ],
  };
  return [decisions, gateChains(words), admissionChains(words), trackingChains(words)];
}
