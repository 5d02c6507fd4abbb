import { NONE } from '../base/lists.js';
import { andThen, type MaybeAsync } from '../base/maybe-async.js';
import { type Bytes, bytes16, read16 } from './bytes.js';
import { decodeMessage } from './decode.js';
import { encodeMessage } from './encode.js';
import type { Message, Question, ResourceRecord, Sections } from './message.js';
import { Flag, isConclusive, RCODE_MASK } from './protocol.js';
import type { Stamp } from './stamps.js';

/** What produced an answer. Most sources are named after a stage. */
export type Source =
  | 'acl'
  | 'any'
  | 'autopath'
  | 'cache'
  | 'cancel'
  | 'chaos'
  | 'dns64'
  | 'file'
  | 'filter'
  | 'forward'
  | 'hosts'
  | 'k8s_external'
  | 'kubernetes'
  | 'local'
  | 'push'
  | 'rewrite'
  | 'template'
  | 'whoami'
  /** A chain of aliases is too long. */
  | 'alias'
  /** Our own probe for loops has come back. */
  | 'loop'
  /** Too many clients are waiting for the cache's misses. */
  | 'overload'
  /** No stage answered, so the server did. */
  | 'server'
  /** The answer is not sent at all. */
  | 'silence';

/** A source as metrics, logs and commands show it. As in CoreDNS, the server's own answers have no plugin. */
export function pluginOf(source: Source): string {
  if (source === 'overload') return 'cache';
  return source === 'server' ? '' : source;
}

/** What a stage returns: a message that belongs to no client yet. Rendering makes it one client's reply. */
export class Answer {
  /** Seconds to take off each TTL. */
  age = 0;
  stale = false;
  /** The cluster state that this answer was made from. */
  stamps: readonly Stamp[] | undefined = undefined;
  /** The error log shows this reason. Only our own failures have one, and an upstream's error reply does not. */
  error: string | undefined = undefined;
  /** The answer came from this upstream, over this transport. */
  via: string | undefined = undefined;
  /** The data of the upstream's extended error (RFC 8914). */
  extendedError: Bytes | undefined = undefined;
  /** The answer takes the place of one that could not be had, such as the first upstream's, so it is cached only briefly. */
  provisional = false;
  /** The upstream was asked without the DO or the AD bit, so the answer does not serve a client that sets one. */
  weakened = false;
  /** A better answer may still come. The promise gives it, or nothing once the wait is over. `mapAnswer` carries it along. */
  late: Promise<Answer | undefined> | undefined = undefined;

  /** @param wire A message without OPT whose question is the query's; or a bare header. */
  constructor(
    readonly wire: Bytes,
    readonly source: Source,
  ) {}

  get flags(): number {
    return read16(this.wire, 2);
  }

  get rcode(): number {
    return this.flags & RCODE_MASK;
  }

  get answerCount(): number {
    return read16(this.wire, 6);
  }

  get conclusive(): boolean {
    return isConclusive(this.rcode);
  }

  /** The records as a client would get them now, for stages that edit or extend an answer. */
  decode(): Message {
    const message = decodeMessage(this.wire);
    if (this.age === 0 && !this.stale) return message;
    return { ...message, ...mapSections(message, (record) => ({ ...record, ttl: agedTtl(record.ttl, this) })) };
  }
}

/** A stale answer's TTL is above zero, so that clients may cache it (RFC 8767), and short, so that they soon ask again. */
const STALE_TTL = 5;

export const PROVISIONAL_TTL = 5;

export function agedTtl(ttl: number, answer: Answer): number {
  return answer.stale ? Math.min(ttl, STALE_TTL) : Math.max(ttl - answer.age, 0);
}

export function mapSections(sections: Sections, map: (record: ResourceRecord) => ResourceRecord): Sections {
  return {
    answers: sections.answers.map(map),
    authority: sections.authority.map(map),
    additional: sections.additional.map(map),
  };
}

/** What is kept of a message's flags; the rest belongs to each client's own query. */
const ANSWER_FLAGS = Flag.AA | Flag.TC | Flag.AD | RCODE_MASK;

/** @param flags The rcode, with AA or AD where they apply. */
export function makeAnswer(question: Question, flags: number, sections: Partial<Sections>, source: Source): Answer {
  const { answers = NONE, authority = NONE, additional = NONE } = sections;
  const message = { id: 0, flags: flags & ANSWER_FLAGS, question, answers, authority, additional };
  return new Answer(encodeMessage(message), source);
}

/** Another message in place of an answer's, with the same origin. Its TTLs must already be aged. */
export function withWire(original: Answer, wire: Bytes, source = original.source): Answer {
  const answer = new Answer(wire, source);
  answer.stale = original.stale;
  answer.stamps = original.stamps;
  answer.error = original.error;
  answer.via = original.via;
  answer.extendedError = original.extendedError;
  answer.provisional = original.provisional;
  answer.weakened = original.weakened;
  return answer;
}

/** An answer from further down may be shared with other clients, so only a copy of it may be changed. */
export function copyAnswer(original: Answer): Answer {
  const answer = withWire(original, original.wire);
  answer.age = original.age;
  return answer;
}

/** Changes an answer from further down, and the late one that may come after it. It makes no promise for a hit. */
export function mapAnswer(
  result: MaybeAsync<Answer>,
  change: (answer: Answer) => MaybeAsync<Answer>,
): MaybeAsync<Answer> {
  return andThen(result, (answer) => {
    if (!answer.late) return change(answer);
    // Nobody may be waiting for the late answer, so a fault in it must not become an unhandled rejection.
    const late = answer.late.then((better) => better && change(better)).catch(() => undefined);
    return andThen(change(answer), (changed) => Object.assign(copyAnswer(changed), { late }));
  });
}

export function remakeAnswer(
  original: Answer,
  question: Question,
  flags: number,
  sections: Sections,
  source = original.source,
): Answer {
  return withWire(original, makeAnswer(question, flags, sections, source).wire, source);
}

const BARE_HEADERS = Array.from({ length: RCODE_MASK + 1 }, (_, rcode) => `\0\0${bytes16(rcode)}${'\0'.repeat(8)}`);

/** Returns an answer with an rcode and no records. That must be cheap, since overload is answered with it. */
export function failure(rcode: number, source: Source, error?: string): Answer {
  const answer = new Answer(BARE_HEADERS[rcode & RCODE_MASK], source);
  answer.error = error;
  return answer;
}
