import { makeAnswer } from '../wire/answer.js';
import { Rcode, Type } from '../wire/protocol.js';
import { characterStrings, record } from '../wire/records.js';
import type { StageDescriptor } from './descriptor.js';

const TTL = 8482;
const HINFO = characterStrings(['ANY obsoleted', 'See RFC 8482']);

/** Answers every query of type ANY with one small record (RFC 8482). */
export const any: StageDescriptor<object> = {
  name: 'any',
  plan: (zone) => (zone.any ? [{}] : []),
  mayAnswerIn: () => true,
  build: () => (next) => (query) => {
    if (query.type !== Type.ANY) return next(query);
    const answers = [record(query.spelledName, Type.HINFO, TTL, HINFO)];
    return makeAnswer(query.spelledQuestion, Rcode.NOERROR, { answers }, 'any');
  },
};
