import { andThen, type MaybeAsync } from '../base/maybe-async.js';
import { type Answer, failure, makeAnswer, remakeAnswer, type Source } from '../wire/answer.js';
import type { ResourceRecord } from '../wire/message.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { targetOf } from '../wire/records.js';
import type { Resolver } from './stage.js';

const MAX_ALIAS_DEPTH = 10;
const LOOP = 'the aliases form a loop';

/** The question as the client wrote it, for an answer that is made for this client alone. */
export function spelledQuestion(query: Query): Query['question'] {
  return { name: query.spelledName, type: query.type, class: query.class };
}

/** A CNAME followed by its target's answer, whose rcode and SOA stand (RFC 6604). */
export function behindAlias(query: Query, cname: ResourceRecord, target: Answer, source: Source): Answer {
  const records = target.decode();
  const sections = {
    answers: [cname, ...records.answers],
    authority: records.authority.filter(({ type }) => type === Type.SOA),
    additional: query.type === Type.SRV ? records.additional : [],
  };
  const rcode = target.conclusive ? target.rcode : Rcode.SERVFAIL;
  return remakeAnswer(target, spelledQuestion(query), Flag.AA | rcode, sections, source);
}

/** Answers with a CNAME, and follows it through the whole server, so that its zones and cache apply. */
export function followAlias(query: Query, cname: ResourceRecord, lookUp: Resolver, source: Source): MaybeAsync<Answer> {
  const alone = (): Answer => makeAnswer(spelledQuestion(query), Flag.AA, { answers: [cname] }, source);
  if (query.type === Type.CNAME || query.type === Type.ANY) return alone();
  if (query.depth >= MAX_ALIAS_DEPTH) return failure(Rcode.SERVFAIL, source, LOOP);
  return andThen(lookUp(query.derive(targetOf(cname))), (target) => {
    // This server has nowhere to ask; the client may have.
    if (target.source === '') return alone();
    if (target.error === LOOP) return target;
    return behindAlias(query, cname, target, source);
  });
}
