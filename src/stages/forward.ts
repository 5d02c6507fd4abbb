import type { FairShare, Place } from '../base/fair-share.js';
import type { ForwardConfig } from '../config/model.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { UpstreamGroup } from '../upstream/group.js';
import type { Reply } from '../upstream/upstream.js';
import { type Answer, failure, makeAnswer } from '../wire/answer.js';
import { findOption } from '../wire/decode.js';
import type { ResourceRecord } from '../wire/message.js';
import { isWithin, isWithinAny } from '../wire/name.js';
import { Option, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { relevantAnswers } from '../wire/request.js';
import { decodeStamps, MAX_STAMPS } from '../wire/stamps.js';
import type { Stage } from './stage.js';

/** What `maxConcurrent: 0` means. Each query in flight holds a socket and a few kilobytes. */
export const CONCURRENCY_CEILING = 4000;

export interface ForwardOptions {
  readonly config: ForwardConfig;
  readonly group: UpstreamGroup;
  readonly places: FairShare;
  /** The upstreams are cluster DNS, which may be our resolver. */
  readonly wantsStamps: boolean;
  /** Whether another forward follows, for `next`. */
  readonly hasNext: boolean;
  readonly metrics: Metrics;
}

/** A signature covers one message, so it cannot be passed on. */
const isRelayed = ({ type }: ResourceRecord): boolean => type !== Type.TSIG;

function toAnswer(query: Query, { message, via }: Reply, wantsStamps: boolean): Answer {
  // An extended rcode is about our exchange with the upstream, not about the name.
  if (message.opt && message.opt.ttl >>> 24 !== 0)
    return failure(Rcode.SERVFAIL, 'forward', `${via}: an extended error code`);
  const { question } = query;
  const sections = {
    answers: relevantAnswers(question, message.answers),
    authority: message.authority,
    additional: message.additional.filter(isRelayed),
  };
  const answer = makeAnswer(question, message.flags, sections, 'forward');
  answer.via = via;
  const stamps = wantsStamps ? findOption(message.opt, Option.STAMPS) : undefined;
  if (stamps) answer.stamps = decodeStamps(stamps).slice(0, MAX_STAMPS);
  return answer;
}

export function forwardStage({ config, group, places, wantsStamps, hasNext, metrics }: ForwardOptions): Stage {
  const rejects = metrics.counter(
    'coredns_forward_max_concurrent_rejects_total',
    'Queries refused because too many were in flight.',
  );
  const overload = `concurrent queries exceeded maximum ${config.maxConcurrent || CONCURRENCY_CEILING}`;
  const refuse = (): Answer => {
    rejects.value++;
    return failure(Rcode.REFUSED, 'forward', overload);
  };
  const passesOn = (answer: Answer): boolean =>
    config.next.includes(answer.rcode) ||
    (config.nextOnNodata && answer.rcode === Rcode.NOERROR && answer.answerCount === 0);

  const ask = (query: Query, client: string): Promise<Answer> =>
    new Promise((resolve, reject) => {
      const { question, dnssecOk, checkingDisabled } = query;
      const cancel = group.ask(
        { question, edns: true, dnssecOk, checkingDisabled, wantsStamps },
        query.client.protocol,
        (result) => {
          places.release(place);
          try {
            resolve(
              typeof result === 'string'
                ? failure(Rcode.SERVFAIL, 'forward', result)
                : toAnswer(query, result, wantsStamps),
            );
          } catch (error) {
            reject(error);
          }
        },
      );
      if (typeof cancel === 'string') {
        resolve(failure(Rcode.SERVFAIL, 'forward', cancel));
        return;
      }
      const place: Place = {
        client,
        evict() {
          cancel();
          resolve(refuse());
        },
      };
      places.take(place);
    });

  return (next) => (query) => {
    if (!isWithin(query.name, config.from) || isWithinAny(query.name, config.except)) return next(query);
    if (query.type === Type.HINFO && group.isReturningProbe(query.name)) return failure(Rcode.REFUSED, 'loop');
    const client = query.client.address;
    if (!places.makeRoom(client)) return refuse();
    const answer = ask(query, client);
    return hasNext ? answer.then((first) => (passesOn(first) ? next(query) : first)) : answer;
  };
}
