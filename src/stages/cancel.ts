import { within } from '../base/clock.js';
import { Answer, failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { StageDescriptor } from './descriptor.js';

/** Fails a query that takes too long. Its lookup goes on, so that the cache has the answer for the client's retry. */
export const cancel: StageDescriptor<{ readonly afterMs: number }> = {
  name: 'cancel',
  plan: ({ cancelAfterMs }) => (cancelAfterMs ? [{ afterMs: cancelAfterMs }] : []),
  tuning: ['afterMs'],
  mayAnswerIn: () => false,
  build({ afterMs }, { tx: { clock } }) {
    return (next) => (query) => {
      const result = next(query);
      if (result instanceof Answer) return result;
      return within(clock, afterMs, result).then((isInTime) =>
        isInTime ? result : failure(Rcode.SERVFAIL, 'cancel', `no answer within ${afterMs} ms`),
      );
    };
  },
};
