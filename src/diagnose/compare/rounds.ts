import { type Ask, type AskRequest, messageIn } from '../../admin/ask.js';
import { type Clock, sleep } from '../../base/clock.js';
import { forEachAtOnce } from '../../base/lists.js';
import type { Name } from '../../wire/name.js';
import { Flag } from '../../wire/protocol.js';
import { agree, type Outcome, outcomeOf, reallyDiffer } from './outcome.js';
import type { Pace } from './pace.js';
import type { NamedType } from './questions.js';

export type Destination = Pick<AskRequest, 'server' | 'fallback'>;

export interface Asking {
  readonly ask: Ask;
  readonly pace: Pace;
  readonly clock: Clock;
  readonly domain: Name;
  /** How long to wait, at most, for cached answers to expire. */
  readonly settleMs: number;
  onProgress(done: number, total: number): void;
  onWait(count: number, waitMs: number): void;
}

/** One question on which some paths have not agreed with the server that they are held against. */
export interface Dispute<Path> {
  readonly question: NamedType;
  /** Each list has an outcome for each round. */
  readonly theirs: Outcome[];
  readonly ours: Map<Path, Outcome[]>;
  expiresAt: number;
}

export interface Rounds<Path> {
  readonly differing: Dispute<Path>[];
  readonly varying: NamedType[];
  /** Every path has agreed on these questions, and has given records. */
  readonly resolved: NamedType[];
  /** How many questions every server has failed. */
  unanswered: number;
  asked: number;
  /** Why the last questions were not asked. */
  stoppedBecause?: string;
}

/** A cache keeps an answer for each value of these bits, so every such round brings a new sample from its upstream. */
const UNCACHED_ROUNDS = [{ checkingDisabled: true }, { dnssecOk: true }, { checkingDisabled: true, dnssecOk: true }];
/** Under `serveStale: Immediate`, the first query after expiry still gets the old answer. */
const LAST_ROUNDS = 2;
const MAX_DISPUTES = 1000;
const MAX_SILENT_IN_A_ROW = 500;
/** This stays below what a session takes. */
const QUERIES_AT_ONCE = 400;

/** Asks every question by every path, and again where a path disagrees with `against`, until that is explained or lasts. */
export async function askInRounds<Path extends Destination>(
  questions: readonly NamedType[],
  paths: readonly Path[],
  against: Destination,
  { ask, pace, clock, domain, settleMs, onProgress, onWait }: Asking,
): Promise<Rounds<Path>> {
  const rounds: Rounds<Path> = { differing: [], varying: [], resolved: [], unanswered: 0, asked: 0 };
  const atOnce = Math.floor(QUERIES_AT_ONCE / (paths.length + 1));
  let silentInARow = 0;

  /** Leaves in the dispute only the paths that still differ. */
  async function round(dispute: Dispute<Path>, bits: Partial<AskRequest> = {}): Promise<void> {
    const { question, ours, theirs } = dispute;
    const asked = [...ours.keys()];
    await pace();
    const results = [against, ...asked].map(({ server, fallback }) =>
      ask({ server, fallback, name: question.name, type: question.type, ...bits }),
    );
    const [reference, ...replies] = (await Promise.all(results)).map(messageIn);
    silentInARow = [reference, ...replies].includes(undefined) ? silentInARow + 1 : 0;
    const expected = outcomeOf(reference, question, domain);
    theirs.push(expected);
    for (const [index, path] of asked.entries()) {
      const outcome = outcomeOf(replies[index], question, domain);
      const outcomes = [...(ours.get(path) ?? []), outcome];
      // The kernel's drill carries no TCP, so an answer that needs it cannot be compared there.
      const isCut = path.fallback !== undefined && ((replies[index]?.flags ?? 0) & Flag.TC) !== 0;
      // Both may fail on the bits alone, which says nothing of the plain question.
      const isSame =
        agree(outcome, expected) && (outcome.kind !== 'failure' || !UNCACHED_ROUNDS.some((it) => it === bits));
      if (isCut || isSame || !reallyDiffer(outcomes, theirs)) ours.delete(path);
      else ours.set(path, outcomes);
      dispute.expiresAt = Math.max(dispute.expiresAt, clock.now() + 1000 * (Math.max(outcome.ttl, expected.ttl) + 1));
    }
  }

  const disputes: Dispute<Path>[] = [];
  await forEachAtOnce(questions, atOnce, async (question) => {
    if (disputes.length >= MAX_DISPUTES) rounds.stoppedBecause ??= `${MAX_DISPUTES} answers differ already`;
    if (silentInARow >= MAX_SILENT_IN_A_ROW) rounds.stoppedBecause ??= 'a server has stopped replying';
    if (rounds.stoppedBecause) return;
    const dispute: Dispute<Path> = {
      question,
      theirs: [],
      ours: new Map(paths.map((path) => [path, []])),
      expiresAt: 0,
    };
    await round(dispute);
    for (const bits of UNCACHED_ROUNDS) if (dispute.ours.size > 0) await round(dispute, bits);
    const [{ kind }] = dispute.theirs;
    if (dispute.ours.size > 0) disputes.push(dispute);
    else if (dispute.theirs.length > 1) rounds.varying.push(question);
    else if (kind === 'records') rounds.resolved.push(question);
    else if (kind === 'failure') rounds.unanswered++;
    onProgress(++rounds.asked, questions.length);
  });
  if (disputes.length === 0) return rounds;

  const waitMs = Math.min(Math.max(...disputes.map(({ expiresAt }) => expiresAt)) - clock.now(), settleMs);
  if (waitMs > 0) onWait(disputes.length, waitMs);
  await sleep(clock, Math.max(waitMs, 0));
  await forEachAtOnce(disputes, atOnce, async (dispute) => {
    for (let count = 0; count < LAST_ROUNDS && dispute.ours.size > 0; count++) await round(dispute);
    if (dispute.ours.size === 0) rounds.varying.push(dispute.question);
  });
  return { ...rounds, differing: disputes.filter(({ ours }) => ours.size > 0) };
}
