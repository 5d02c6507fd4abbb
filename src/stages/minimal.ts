import { type Answer, mapAnswer, remakeAnswer } from '../wire/answer.js';
import { Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { spelledQuestion } from './alias.js';
import type { StageDescriptor } from './descriptor.js';

function trim(query: Query, answer: Answer): Answer {
  if (answer.rcode !== Rcode.NOERROR || answer.answerCount === 0) return answer;
  const { flags, answers, authority } = answer.decode();
  // Behind an alias, an SOA record says for how long the target's lack of records may be cached.
  const sections = { answers, authority: authority.filter(({ type }) => type === Type.SOA), additional: [] };
  return remakeAnswer(answer, spelledQuestion(query), flags, sections);
}

/** Leaves the authority and additional sections out of successful answers. */
export const minimal: StageDescriptor<object> = {
  name: 'minimal',
  plan: (zone) => (zone.minimal ? [{}] : []),
  mayAnswerIn: () => false,
  build: () => (next) => (query) => mapAnswer(next(query), (answer) => trim(query, answer)),
};
