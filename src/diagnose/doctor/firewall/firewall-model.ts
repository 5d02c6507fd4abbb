import type { Endpoint } from '../../../base/address.js';
import type { Protocol } from '../../../wire/query.js';

// nftables and iptables are both read into one model, which holds just enough to trace a DNS packet.

/** A Packet is a pod's query to a listener, or the reply. Nothing is known about the pod. */
export interface Packet {
  readonly listener: Endpoint;
  readonly protocol: Protocol;
  readonly isReply: boolean;
  readonly tracked: boolean;
}

/** 'named' means that the rule names the listener's own address or port. 'unknown' means that doctor cannot tell. */
export type Match = 'no' | 'yes' | 'named' | 'unknown';

export type Test = (packet: Packet) => Match;

export interface Rule {
  readonly text: string;
  readonly tests: readonly Test[];
  readonly verdict: 'accept' | 'drop' | 'return' | { readonly chain: string; readonly comesBack: boolean } | undefined;
}

export interface Chain {
  readonly title: string;
  readonly hook: string | undefined;
  readonly dropsByPolicy: boolean;
  readonly rules: Rule[];
  /** Returns the command that makes the chain accept this packet before any other rule sees it. */
  readonly accepting: (packet: Packet) => readonly string[];
}

export function negate(match: Match): Match {
  if (match === 'unknown') return match;
  return match === 'no' ? 'yes' : 'no';
}

/** Only the listener's side of a packet is known, so a test of the pod's side gives `orElse`. */
export function onListenerSide(
  side: 'source' | 'destination',
  test: (listener: Endpoint) => boolean,
  orElse: Match = 'unknown',
): Test {
  return ({ isReply, listener }) => {
    if (isReply !== (side === 'source')) return orElse;
    return test(listener) ? 'named' : 'no';
  };
}

/** The client's port is unknown, but is assumed not to be a well-known one. */
export function onPorts(side: 'source' | 'destination', ranges: readonly (readonly number[])[]): Test {
  const holds = ({ port }: Endpoint): boolean => ranges.some(([low, high = low]) => port >= low && port <= high);
  return onListenerSide(side, holds, ranges.every(([low, high = low]) => high < 32768) ? 'no' : 'unknown');
}

export function onStates(states: readonly string[]): Test {
  return ({ tracked, isReply }) =>
    states.includes(tracked ? (isReply ? 'established' : 'new') : 'untracked') ? 'yes' : 'no';
}

export interface Drop {
  readonly cause: string;
  /** A drop is uncertain if an earlier rule might accept the packet, depending on the pod. */
  readonly certain: boolean;
}

const MAX_JUMPS = 16;

/** Returns why a base chain drops the packet, if it does. */
export function tracePacket(base: Chain, chains: ReadonlyMap<string, Chain>, packet: Packet): Drop | undefined {
  let certain = true;
  const walk = (chain: Chain | undefined, depth: number): string | 'accept' | undefined => {
    for (const { tests, verdict, text } of depth > MAX_JUMPS ? [] : (chain?.rules ?? [])) {
      const matches = tests.map((test) => test(packet));
      if (!verdict || matches.includes('no')) continue;
      const sure = !matches.includes('unknown');
      // A drop that names our address or port is reported even if it holds for some pods only.
      if (verdict === 'drop' && (sure || matches.includes('named'))) return `${chain?.title}: ${text}`;
      if (verdict === 'drop') continue;
      const outcome = typeof verdict === 'object' ? walk(chains.get(verdict.chain), depth + 1) : verdict;
      if (!sure) certain &&= outcome !== 'accept' && outcome !== 'return';
      else if (outcome === 'return' || (outcome === undefined && typeof verdict === 'object' && !verdict.comesBack))
        return undefined;
      else if (outcome !== undefined) return outcome;
    }
    return undefined;
  };
  const outcome = walk(base, 0);
  if (outcome === 'accept') return undefined;
  if (outcome !== undefined) return { cause: outcome, certain };
  return base.dropsByPolicy ? { cause: `${base.title}: policy drop`, certain } : undefined;
}
