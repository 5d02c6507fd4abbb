import type { Clock } from '../base/clock.js';
import { NONE } from '../base/lists.js';
import type { ListenerRole } from '../config/model.js';
import type { SentReply } from '../telemetry/observer.js';
import type { Answer } from '../wire/answer.js';
import { Flag, RCODE_MASK, Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import type { Verdict } from '../wire/verdict.js';
import { countQuery } from './count.js';
import type { Sum } from './entries.js';
import { ResolvedNames } from './resolved-names.js';
import { Sums, withItem } from './sums.js';

/** A lookup of this length is felt by whoever waits for it. */
export const SLOW_LOOKUP_MS = 1000;
/** The log gets no more sums of each kind than this at a time. */
const MAX_SUMS = 200;
const MAX_ERROR_LENGTH = 200;
const HITS_NOTED_PER_SECOND = 2000;
/** The node's listener may deny a name that the pods' listener resolves. */
const viewOf = (role: ListenerRole): number => (role === 'cluster' ? 0 : 0x1bd1e995);

/** Counts the lookups that fail, are slow, are denied a name that has resolved before, or meet a filter. */
export class Trouble {
  private readonly resolved = new ResolvedNames();
  private readonly failed = new Sums('failed', MAX_SUMS);
  private readonly denied = new Sums('denied', MAX_SUMS);
  private readonly slow = new Sums('slow', MAX_SUMS);
  private readonly blocked = new Sums('blocked', MAX_SUMS);
  private readonly wouldBlock = new Sums('would-block', MAX_SUMS);
  private readonly all = [this.failed, this.denied, this.slow, this.blocked, this.wouldBlock];
  private nextHitAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly clock: Clock,
    private readonly onTrouble: () => void,
  ) {}

  count(query: Query, answer: Answer, reply: SentReply, role: ListenerRole): void {
    if (query.verdicts) this.addVerdicts(query, answer, query.verdicts);
    if (answer.source === 'filter') return;
    const sums = this.troubleIn(query, answer, role) ?? (reply.durationMs >= SLOW_LOOKUP_MS ? this.slow : undefined);
    if (sums) this.add(sums, query, answer, reply);
  }

  noteResolved(query: Query, role: ListenerRole): void {
    this.resolved.add(query, viewOf(role));
  }

  /** Returns what has been counted since the last `take`. */
  peek(): Sum[] {
    return this.all.flatMap((sums) => sums.all());
  }

  take(): Sum[] {
    return this.all.flatMap((sums) => sums.take());
  }

  private troubleIn(query: Query, answer: Answer, role: ListenerRole): Sums | undefined {
    const { flags } = answer;
    const rcode = flags & RCODE_MASK;
    if (rcode === Rcode.NXDOMAIN) return this.resolved.has(query, viewOf(role), false) ? this.denied : undefined;
    if (rcode !== Rcode.NOERROR) return this.failed;
    if (answer.answerCount === 0)
      return !(flags & Flag.TC) && this.resolved.has(query, viewOf(role), true) ? this.denied : undefined;
    // A miss has noted the name of nearly every hit, so a flood of hits need not pay for the table.
    if (answer.source !== 'cache' || this.takesHit(query.receivedAt)) this.noteResolved(query, role);
    return undefined;
  }

  private takesHit(now: number): boolean {
    if (now < this.nextHitAt) return false;
    this.nextHitAt = Math.max(this.nextHitAt, now - 1000) + 1000 / HITS_NOTED_PER_SECOND;
    return true;
  }

  /** A query that one filter blocks is counted once, whatever the others would do. */
  private addVerdicts(query: Query, { rcode, source }: Answer, verdicts: readonly Verdict[]): void {
    const isBlocked = source === 'filter';
    const counted = verdicts.filter(({ isEnforced, isNeedless }) => isEnforced === isBlocked && !isNeedless);
    if (counted.length === 0) return;
    const sum = countQuery(isBlocked ? this.blocked : this.wouldBlock, query, rcode, this.clock.wallNow());
    for (const { filter } of counted) sum.filters = withItem(sum.filters ?? NONE, filter);
    this.onTrouble();
  }

  private add(sums: Sums, query: Query, { rcode, error }: Answer, { durationMs }: SentReply): void {
    const sum = countQuery(sums, query, rcode, this.clock.wallNow());
    sum.slowestMs = Math.max(sum.slowestMs ?? 0, Math.round(durationMs));
    sum.error = error?.slice(0, MAX_ERROR_LENGTH) ?? sum.error;
    this.onTrouble();
  }
}
