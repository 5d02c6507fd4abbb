import { andThen, type MaybeAsync } from '../base/maybe-async.js';
import { type Answer, failure, makeAnswer, mapAnswer, remakeAnswer, type Source } from '../wire/answer.js';
import { isProof } from '../wire/chain.js';
import type { ResourceRecord } from '../wire/message.js';
import type { Name } from '../wire/name.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { targetOf } from '../wire/records.js';
import { joinStamps } from '../wire/stamps.js';
import type { Resolver } from './stage.js';

const MAX_ALIAS_DEPTH = 10;
const LOOP = 'the aliases form a loop';

/** The aliases that lead to a target. */
interface Aliases {
  readonly answers: readonly ResourceRecord[];
  /** A wildcard's alias comes with the proof that no closer name exists. */
  readonly proofs?: readonly ResourceRecord[];
  /** AD holds for the whole answer only if the target's has it too. */
  readonly flags: number;
}

const isSameRecord = (left: ResourceRecord, right: ResourceRecord): boolean =>
  left.type === right.type && left.data === right.data && left.name.toLowerCase() === right.name.toLowerCase();

/** A chain of CNAMEs followed by its target's answer, whose rcode and SOA stand (RFC 6604). */
export function behindAlias(query: Query, aliases: Aliases, target: Answer, source: Source): Answer {
  const { answers, proofs = [] } = aliases;
  const records = target.decode();
  const authority = records.authority.filter(isProof);
  const sections = {
    answers: [...answers, ...records.answers],
    authority: [...authority, ...proofs.filter((proof) => !authority.some((other) => isSameRecord(proof, other)))],
    additional: query.type === Type.SRV ? records.additional : [],
  };
  const flags = (aliases.flags & Flag.AA) | (aliases.flags & records.flags & Flag.AD) | (records.flags & Flag.TC);
  const rcode = target.conclusive ? target.rcode : Rcode.SERVFAIL;
  return remakeAnswer(target, query.spelledQuestion, flags | rcode, sections, source);
}

/**
 * Asks the whole listener for an alias's target. Some servers deny or fail a name for every type that it lacks, and
 * musl then discards the addresses that it does have. So such an answer is checked against the other type of address.
 */
export function lookUpTarget(query: Query, name: Name, lookUp: Resolver): MaybeAsync<Answer> {
  if (query.depth >= MAX_ALIAS_DEPTH) return failure(Rcode.SERVFAIL, 'alias', LOOP);
  const derived = query.derive(name);
  return mapAnswer(lookUp(derived), (target) => {
    const isRefusedType = query.type === Type.AAAA && !target.conclusive && target.error === undefined;
    const isDoubtful = (target.rcode === Rcode.NXDOMAIN && !(target.flags & Flag.AD)) || isRefusedType;
    const isForwarded = target.source === 'forward' || target.source === 'cache';
    // An answer with records is a chain, whose own end has been checked.
    if (!isDoubtful || !isForwarded || target.answerCount > 0) return target;
    return andThen(lookUp(query.derive(name, query.type === Type.A ? Type.AAAA : Type.A)), (other) => {
      if (other.rcode !== Rcode.NOERROR || other.answerCount === 0) return target;
      const empty = remakeAnswer(target, derived.question, Rcode.NOERROR, target.decode());
      empty.stamps = joinStamps(target.stamps, other.stamps);
      return empty;
    });
  });
}

/** Answers with a CNAME, and follows it through the whole server, so that its zones and cache apply. */
export function followAlias(query: Query, cname: ResourceRecord, lookUp: Resolver, source: Source): MaybeAsync<Answer> {
  const alone = (): Answer => makeAnswer(query.spelledQuestion, Flag.AA, { answers: [cname] }, source);
  if (query.type === Type.CNAME || query.type === Type.ANY) return alone();
  return mapAnswer(lookUpTarget(query, targetOf(cname), lookUp), (target) => {
    // This server has nowhere to ask; the client may have.
    if (target.source === 'server') return alone();
    if (target.error === LOOP) return failure(Rcode.SERVFAIL, source, LOOP);
    return behindAlias(query, { answers: [cname], flags: Flag.AA }, target, source);
  });
}
