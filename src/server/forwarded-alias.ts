import type { MaybeAsync } from '../base/maybe-async.js';
import { behindAlias, lookUpTarget } from '../stages/alias.js';
import type { Resolver } from '../stages/stage.js';
import { Answer, mapAnswer } from '../wire/answer.js';
import { fieldsAt, read16 } from '../wire/bytes.js';
import { followChain, isProof, recordsOf, signedType } from '../wire/chain.js';
import { type Name, nameToBytes } from '../wire/name.js';
import { Flag, HEADER_BYTES, QUESTION_TAIL_BYTES, Rcode, RECORD_FIELDS_BYTES, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { targetOf } from '../wire/records.js';
import { joinStamps } from '../wire/stamps.js';

export interface Zones {
  readonly names: readonly Name[];
  route(query: Query): { readonly zone: Name | undefined; readonly isFollowed?: boolean | undefined };
  readonly lookUp: Resolver;
}

/** Whether the upstream has followed the chain to an answer, or to a name that it knows to lack the type. */
function isComplete(answer: Answer, from: number, type: number): boolean {
  const { wire } = answer;
  if (answer.rcode !== Rcode.NOERROR) return false;
  for (let left = answer.answerCount + read16(wire, 8), at = from; left > 0; left--) {
    const fields = fieldsAt(wire, at);
    if (read16(wire, fields) === type || read16(wire, fields) === Type.SOA) return true;
    at = fields + RECORD_FIELDS_BYTES + read16(wire, fields + 8);
  }
  return false;
}

/** Matches the first label of any of the zones, as a message holds it. */
function labelPattern(zones: readonly Name[]): RegExp {
  const labels = zones
    .filter((zone) => zone !== '.')
    .map(nameToBytes)
    .map((bytes) => bytes.slice(0, bytes.charCodeAt(0) + 1))
    .map((label) => Array.from(label, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`).join(''));
  return new RegExp(labels.length > 0 ? [...new Set(labels)].join('|') : '(?!)', 'gi');
}

/**
 * Follows an upstream's CNAME into the listener's other zones, which that upstream may not know. It works in front of
 * the caches, so each zone's part of the chain keeps its own TTL and stamps. The upstream's answer stands unless the
 * target's zone has the name.
 */
export class ForwardedAliases {
  private pattern: RegExp | undefined;

  constructor(private readonly zones: Zones) {}

  around(next: Resolver): Resolver {
    return (query) => {
      const result = next(query);
      return result instanceof Answer ? this.check(query, result) : this.checkLater(query, result);
    };
  }

  /** The closure has a method of its own, so that a hit allocates nothing for it. */
  private checkLater(query: Query, result: Promise<Answer>): Promise<Answer> {
    return result.then((answer) =>
      answer.late ? mapAnswer(answer, (each) => this.check(query, each)) : this.check(query, answer),
    );
  }

  /** Every cache hit passes here, so it decodes nothing. */
  private check(query: Query, answer: Answer): MaybeAsync<Answer> {
    if (answer.answerCount === 0) return answer;
    const { wire, source } = answer;
    const records = HEADER_BYTES + query.nameBytes + QUESTION_TAIL_BYTES;
    const firstType = read16(wire, fieldsAt(wire, records));
    if (firstType === query.type || query.type === Type.ANY) return answer;
    if ((source !== 'forward' && source !== 'cache') || read16(wire, 2) & Flag.TC) return answer;
    const complete = isComplete(answer, records, query.type);
    this.pattern ??= labelPattern(this.zones.names);
    this.pattern.lastIndex = records;
    return complete && !this.pattern.test(wire) ? answer : this.follow(query, answer, complete);
  }

  private follow(query: Query, answer: Answer, complete: boolean): MaybeAsync<Answer> {
    const { route, lookUp } = this.zones;
    const { flags, answers, authority } = answer.decode();
    const links = followChain(query.spelledQuestion, answers);
    const targets = links.flatMap(({ alias }) => (alias ? targetOf(alias) : []));
    // The root zone is only a default, so it does not overrule an upstream that had the answer.
    const from = route(query);
    const known = [undefined, '.', from.zone];
    const leaving = targets.findIndex((target) => {
      const to = route(query.derive(target));
      return !known.includes(to.zone) && !(from.isFollowed && to.isFollowed);
    });
    const isLoop = targets.length === links.length;
    const last = leaving >= 0 || complete || from.isFollowed || isLoop ? leaving : targets.length - 1;
    if (last < 0) return answer;
    const proofs = authority.filter((record) => isProof(record) && signedType(record) !== Type.SOA);
    const aliases = { answers: recordsOf(links.slice(0, last + 1)), proofs, flags: flags & Flag.AD };
    return mapAnswer(lookUpTarget(query, targets[last], lookUp), (target) => {
      if (target.rcode !== Rcode.NOERROR) return answer;
      const joined = behindAlias(query, aliases, target, answer.source);
      joined.stale ||= answer.stale;
      joined.weakened ||= answer.weakened;
      joined.stamps = joinStamps(answer.stamps, target.stamps);
      return joined;
    });
  }
}
