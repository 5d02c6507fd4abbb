import type { FairShare, Slot } from '../../base/fair-share.js';
import type { MaybeAsync } from '../../base/maybe-async.js';
import type { ForwardConfig } from '../../config/model.js';
import type { SubscriptionState } from '../../push/subscription.js';
import type { Metrics } from '../../telemetry/metrics.js';
import type { Exchange, ExchangeResult, Lookup } from '../../upstream/exchange.js';
import type { UpstreamGroup } from '../../upstream/group.js';
import { type Answer, failure, makeAnswer, mapSections, PROVISIONAL_TTL } from '../../wire/answer.js';
import { withRelevantAnswers } from '../../wire/chain.js';
import { findOption } from '../../wire/decode.js';
import type { ResourceRecord } from '../../wire/message.js';
import { isWithin, isWithinAny, type Name } from '../../wire/name.js';
import {
  LARGE_UDP_BYTES,
  MAX_UDP_BYTES,
  MIN_UDP_BYTES,
  Option,
  OWN_UDP_BYTES,
  RCODE_MASK,
  Rcode,
  Type,
} from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { fullRcode } from '../../wire/reply.js';
import type { Request } from '../../wire/request.js';
import { decodeStamps, MAX_STAMPS, type Stamp } from '../../wire/stamps.js';
import type { Stage } from '../stage.js';

/** `maxConcurrent: 0` means this ceiling. Each query in flight holds a socket and a few kilobytes. */
export const CONCURRENCY_CEILING = 4000;
/** An extended error's text must leave a 512-byte reply room for its records. */
const MAX_EXTENDED_ERROR_BYTES = 128;

/** No table confirms this stamp. It drops an answer that was fetched without stamps, once pushes could miss it. */
const UNSTAMPED: readonly Stamp[] = [{ subject: 0, digest: 1 }];

interface ForwardOptions {
  readonly config: ForwardConfig;
  readonly group: UpstreamGroup;
  readonly slots: FairShare;
  /** Only a forward to cluster DNS has a subscription, whose state tells whether that is our resolver. */
  readonly subscription: { readonly state: SubscriptionState; readonly domain: Name } | undefined;
  readonly isJudged: boolean;
  readonly hasNext: boolean;
  /** The zone's `bufsize`, which bounds the upstreams' datagrams too. */
  readonly maxUdpSize: number | undefined;
  readonly metrics: Metrics;
}

/** A TSIG record signs one message, so it cannot be passed on. */
const isRelayed = ({ type }: ResourceRecord): boolean => type !== Type.TSIG;

/** A TTL on the records reaches the client's own cache, and any cache of ours that an alias leads through. */
const briefly = (record: ResourceRecord): ResourceRecord => ({ ...record, ttl: Math.min(record.ttl, PROVISIONAL_TTL) });

function readResult(request: Request, { reply, provisional }: ExchangeResult): Answer {
  if (typeof reply === 'string') return failure(Rcode.SERVFAIL, 'forward', reply);
  // An extended rcode is about our exchange with the upstream, not about the name.
  if (fullRcode(reply.message) > RCODE_MASK)
    return failure(Rcode.SERVFAIL, 'forward', `${reply.via}: an extended error code`);
  const { question } = request;
  const { flags, answers, authority, additional, opt } = withRelevantAnswers(reply.message, question);
  const sections = { answers, authority, additional: additional.filter(isRelayed) };
  const sent = reply.request;
  // Without EDNS, the reply lacks the stamps that were asked for.
  const isBrief = provisional || (!sent.edns && request.wantsStamps === true);
  const answer = makeAnswer(question, flags, isBrief ? mapSections(sections, briefly) : sections, 'forward');
  answer.via = reply.via;
  answer.provisional = isBrief;
  answer.weakened = request.dnssecOk ? !sent.edns : !sent.authenticData;
  answer.extendedError = findOption(opt, Option.EXTENDED_ERROR)?.slice(0, MAX_EXTENDED_ERROR_BYTES);
  const stamps = request.wantsStamps ? findOption(opt, Option.STAMPS) : undefined;
  if (stamps) answer.stamps = decodeStamps(stamps).slice(0, MAX_STAMPS);
  return answer;
}

/** One query from its slot under `maxConcurrent` to its answer. */
class Forwarded implements Lookup, Slot {
  readonly request: Request;
  readonly clientUdpSize: number;
  readonly isPlain: boolean;
  readonly client: string;
  link: Slot['link'] = undefined;
  private readonly state: SubscriptionState | undefined;
  private readonly exchange: Exchange | string;

  constructor(
    query: Query,
    private readonly options: ForwardOptions,
    private readonly refuse: () => Answer,
    private readonly resolve: (answer: MaybeAsync<Answer>) => void,
  ) {
    const { group, slots, subscription, isJudged, maxUdpSize = MAX_UDP_BYTES } = options;
    const { dnssecOk, udpSize, client } = query;
    const state = subscription?.state;
    this.state = state;
    this.client = client.address;
    this.request = {
      question: query.spelledQuestion,
      edns: true,
      udpSize: Math.min(OWN_UDP_BYTES, maxUdpSize),
      dnssecOk,
      authenticData: true,
      needsAuthenticData: query.authenticData,
      checkingDisabled: query.checkingDisabled,
      noRecursion: !query.recursionDesired,
      // Any other server might hand our private option on, or refuse it.
      wantsStamps: state === 'current' || state === 'behind' || (isJudged && state !== undefined),
    };
    this.clientUdpSize = Math.min(client.protocol === 'tcp' ? LARGE_UDP_BYTES : udpSize, maxUdpSize);
    this.isPlain = udpSize <= MIN_UDP_BYTES && !dnssecOk;
    this.exchange = group.ask(this, client.protocol);
    if (typeof this.exchange === 'string') resolve(failure(Rcode.SERVFAIL, 'forward', this.exchange));
    else slots.take(this);
  }

  done(result: ExchangeResult): void {
    this.options.slots.release(this);
    try {
      const answer = this.toAnswer(result);
      // Nobody may be waiting for the late answer, so a fault in it must not become an unhandled rejection.
      answer.late = result.late?.then((late) => late && this.toAnswer(late)).catch(() => undefined);
      this.resolve(answer);
    } catch (error) {
      this.resolve(Promise.reject(error));
    }
  }

  evict(): void {
    if (typeof this.exchange !== 'string') this.exchange.cancel();
    this.resolve(this.refuse());
  }

  private toAnswer(result: ExchangeResult): Answer {
    const { request } = this;
    const domain = this.options.subscription?.domain;
    const answer = readResult(request, result);
    if (this.state === 'connecting') answer.stamps = UNSTAMPED;
    // No chain of trust leads to the cluster domain, so asking again with AD would bring nothing new.
    if (answer.weakened && domain && isWithin(request.question.name, domain)) answer.weakened = false;
    return answer;
  }
}

export function forwardStage(options: ForwardOptions): Stage {
  const { config, group, slots, hasNext, metrics } = options;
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

  return (next) => (query) => {
    if (!isWithin(query.name, config.from) || isWithinAny(query.name, config.except)) return next(query);
    if (query.type === Type.HINFO && group.isReturningProbe(query.name)) return failure(Rcode.REFUSED, 'loop');
    if (!slots.makeRoom(query.client.address)) return refuse();
    const answer = new Promise<Answer>((resolve) => new Forwarded(query, options, refuse, resolve));
    return hasNext ? answer.then((first) => (passesOn(first) ? next(query) : first)) : answer;
  };
}
