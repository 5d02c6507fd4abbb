import { type Answer, mapAnswer, remakeAnswer } from '../wire/answer.js';
import { isProof } from '../wire/chain.js';
import { Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import type { StageDescriptor } from './descriptor.js';

function trim(query: Query, answer: Answer): Answer {
  if (answer.rcode !== Rcode.NOERROR || answer.answerCount === 0) return answer;
  const { flags, answers, authority } = answer.decode();
  // Behind an alias, an SOA record says for how long the target's lack of records may be cached.
  const sections = { answers, authority: authority.filter(isProof), additional: [] };
  return remakeAnswer(answer, query.spelledQuestion, flags, sections);
}

/** Leaves the authority and additional sections out of successful answers. */
export const minimal: StageDescriptor<object> = {
  name: 'minimal',
  plan: (zone) => (zone.minimal ? [{}] : []),
  mayAnswerIn: () => false,
  build: () => (next) => (query) => mapAnswer(next(query), (answer) => trim(query, answer)),
};
