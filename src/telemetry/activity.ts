import { afterBatch, type Clock } from '../base/clock.js';
import type { Answer } from '../wire/answer.js';
import { Rcode, rcodes } from '../wire/protocol.js';
import type { Pod, Query } from '../wire/query.js';
import { NameList } from './name-list.js';
import type { Observer, SentReply } from './observer.js';
import { Sampler } from './sampler.js';
import { type Ranked, TopList } from './top-list.js';

export interface ActivitySnapshot {
  /** The rate covers the last ten seconds. */
  readonly queriesPerSecond: number;
  /** The fields below cover this many seconds. */
  readonly windowSeconds: number;
  readonly queries: number;
  readonly hitRatio: number;
  /** Each latency is an upper bound, at most 1.2 times the true value. */
  readonly latencyMs: { readonly p50: number; readonly p99: number };
  /** No count in the lists is above the truth. An address has a row for each pod that has had it. */
  readonly clients: readonly (Ranked & { readonly pod?: Pod })[];
  readonly names: readonly Ranked[];
  /** Each key is a name and its rcode. NXDOMAIN does not count as a failure. */
  readonly failingNames: readonly Ranked[];
  readonly missingNames: readonly Ranked[];
}

const PERIOD_MS = 150_000;
const RATE_SECONDS = 10;
const LATENCY_STEPS_PER_DOUBLING = 4;
const LATENCY_BUCKETS = 96;

/**
 * Samples are counted this many at a time. Between two queries the processor's caches go cold, so counting each by
 * itself took 3% of a miss's CPU at 100 a second, before the reply had left.
 */
const SAMPLES_AT_ONCE = 32;

interface Sample {
  readonly query: Query;
  readonly weight: number;
  readonly isCached: boolean;
  readonly isMissing: boolean;
  readonly durationMs: number;
}

const clientKey = ({ client: { address }, pod }: Query): string =>
  pod ? `${address} ${pod.namespace} ${pod.name} ${pod.uid ?? ''}` : address;

function withPod({ key, count }: Ranked): ActivitySnapshot['clients'][number] {
  const [address, namespace, name, uid] = key.split(' ');
  return { key: address, count, pod: name ? { namespace, name, uid: uid || undefined } : undefined };
}

class Period {
  queries = 0;
  hits = 0;
  /** Bucket n holds durations up to 2^(n/4) microseconds. */
  readonly latencies = new Float64Array(LATENCY_BUCKETS);

  constructor(readonly startedAt: number) {}
}

/** Counts who asks for what. Counting is always on, so that `neardns top` covers the minutes before someone looks. */
export class Activity implements Observer {
  private readonly lists = {
    clients: new TopList(),
    names: new NameList(),
    failing: new NameList(),
    missing: new NameList(),
  };
  private readonly sampler = new Sampler();
  /** Failures have their own sampler, so that a rare one is counted in full amid heavy traffic. */
  private readonly failureSampler = new Sampler();
  private samples: Sample[] = [];
  private current: Period;
  private previous: Period;
  private second = { startedAt: Number.NEGATIVE_INFINITY, queries: 0 };
  private seconds: (typeof this.second)[] = [];

  constructor(private readonly clock: Clock) {
    this.current = new Period(clock.now());
    this.previous = new Period(clock.now());
  }

  observe(query: Query, answer: Answer, reply: SentReply): void {
    if (query.receivedAt >= this.second.startedAt + 1000) this.startSecond(query.receivedAt);
    this.second.queries++;
    this.current.queries++;
    if (answer.source === 'cache') this.current.hits++;
    const weight = this.sampler.weigh();
    if (weight > 0) this.sample(query, answer, reply, weight);
    if (!answer.conclusive) this.sampleFailure(query, answer);
  }

  snapshot(limit: number): ActivitySnapshot {
    const now = this.clock.now();
    this.countSamples();
    this.startPeriods(now);
    const { current, previous, lists } = this;
    const queries = current.queries + previous.queries;
    const recent = this.seconds.filter(({ startedAt }) => startedAt >= now - RATE_SECONDS * 1000);
    const rateSeconds = Math.min(RATE_SECONDS, Math.max(1, (now - previous.startedAt) / 1000));
    return {
      queriesPerSecond: recent.reduce((sum, second) => sum + second.queries, 0) / rateSeconds,
      windowSeconds: Math.round((now - previous.startedAt) / 1000),
      queries,
      hitRatio: queries === 0 ? 0 : (current.hits + previous.hits) / queries,
      latencyMs: { p50: this.latencyAt(0.5), p99: this.latencyAt(0.99) },
      clients: lists.clients.top(limit).map(withPod),
      names: lists.names.top(limit),
      failingNames: lists.failing.top(limit),
      missingNames: lists.missing.top(limit),
    };
  }

  private sample(query: Query, { source, rcode }: Answer, { durationMs }: SentReply, weight: number): void {
    query.retain();
    const sample = { query, weight, isCached: source === 'cache', isMissing: rcode === Rcode.NXDOMAIN, durationMs };
    if (this.samples.push(sample) === SAMPLES_AT_ONCE) afterBatch(() => this.countSamples());
  }

  private countSamples(): void {
    const { lists, samples } = this;
    this.samples = [];
    for (const { query, weight, isCached, isMissing, durationMs } of samples) {
      lists.clients.add(clientKey(query), weight);
      lists.names.add(query.name, weight, isCached);
      if (isMissing) lists.missing.add(query.name, weight, isCached);
      const bucket = Math.ceil(Math.log2(Math.max(durationMs * 1000, 1)) * LATENCY_STEPS_PER_DOUBLING);
      this.current.latencies[Math.min(bucket, LATENCY_BUCKETS - 1)] += weight;
    }
  }

  private sampleFailure(query: Query, answer: Answer): void {
    const weight = this.failureSampler.weigh();
    if (weight > 0)
      this.lists.failing.add(`${query.name} ${rcodes.name(answer.rcode)}`, weight, answer.source === 'cache');
  }

  private startSecond(now: number): void {
    const elapsedMs = now - this.second.startedAt;
    this.second = { startedAt: now, queries: 0 };
    this.seconds = [...this.seconds.slice(-RATE_SECONDS), this.second];
    this.sampler.startSecond(elapsedMs);
    this.failureSampler.startSecond(elapsedMs);
    this.startPeriods(now);
  }

  private startPeriods(now: number): void {
    const due = Math.floor((now - this.current.startedAt) / PERIOD_MS);
    const start = this.current.startedAt + due * PERIOD_MS;
    for (let left = Math.min(due, 2); left > 0; left--) {
      this.countSamples();
      this.previous = this.current;
      this.current = new Period(start - (left - 1) * PERIOD_MS);
      for (const list of Object.values(this.lists)) list.startPeriod();
    }
  }

  private latencyAt(quantile: number): number {
    const counts = this.current.latencies.map((count, bucket) => count + this.previous.latencies[bucket]);
    let left = quantile * counts.reduce((sum, count) => sum + count, 0);
    if (left === 0) return 0;
    const bucket = counts.findIndex((count) => {
      left -= count;
      return left <= 0;
    });
    return Math.round(2 ** (bucket / LATENCY_STEPS_PER_DOUBLING)) / 1000;
  }
}
