import { OperatorError } from '../../base/errors.js';
import { groupBy } from '../../base/lists.js';
import { placeOfPart } from '../../config/places.js';
import { type Change, changesOf, mayStayLocal, namesOwnServers } from '../../plan/changes.js';
import { takes } from '../../plan/cluster-dns.js';
import type { Plan } from '../../plan/plan.js';
import type { Answer } from '../../wire/answer.js';
import type { Question } from '../../wire/message.js';
import { isWithin, OUTSIDE_NAME, withoutDot } from '../../wire/name.js';
import { CLASS_IN, rcodes, Type, types } from '../../wire/protocol.js';
import { ask, type TrialNetwork } from './ask.js';

// docs/internals/reloading.md gives these rules under "Trying an edit".

/** What goes on serving if an edit is refused. */
export interface Baseline {
  readonly plan: Plan;
  /** The plan only stands in for a configuration, so it knows nothing of the operator's zones. */
  readonly isStandIn: boolean;
}

/** What a zone's present servers gave when its new ones gave nothing. */
export interface FailedTrial {
  readonly zone: string;
  readonly servers: string;
  readonly before: 'records' | 'denials';
  readonly recent: readonly Question[];
}

interface Evidence {
  readonly recent: AsyncIterable<Question> | Iterable<Question>;
  readonly earlier: readonly FailedTrial[];
}

interface Attempt {
  readonly change: Change;
  readonly recent: readonly Question[];
  readonly questions: readonly Question[];
  readonly earlier: FailedTrial | undefined;
}

export class TrialFailed extends OperatorError {
  constructor(
    message: string,
    readonly failures: readonly FailedTrial[],
  ) {
    super(message);
  }
}

export const MAX_TRIED_ZONES = 32;
const RECENT_QUESTIONS = 3;
/** The search of the cache ends after this many entries, and after this many of one zone. */
const MAX_SEARCHED = { all: 20_000, ofZone: 12 };

const isAnswer = ({ conclusive }: Answer): boolean => conclusive;
const hasRecords = (answer: Answer): boolean => answer.conclusive && answer.answerCount > 0;
const describeQuestion = ({ name, type }: Question): string => `${withoutDot(name)} ${types.name(type)}`;

/** The root zone comes first, and then one zone for each set of new servers, so that the bound cuts off mostly repeats. */
function inOrder(changes: readonly Change[]): Change[] {
  const rootFirst = changes.toSorted((a, b) => Number(b.zone === '.') - Number(a.zone === '.'));
  const alike = groupBy(rootFirst, ({ servers }) => servers);
  return [...alike.map(([first]) => first), ...alike.flatMap(([, ...rest]) => rest)];
}

async function recentIn(changes: readonly Change[], all: Evidence['recent']): Promise<Question[][]> {
  const found = changes.map((change) => ({ change, questions: [] as Question[], searched: 0 }));
  let searched = 0;
  for await (const question of all) {
    const { name } = question;
    const open = found.filter((it) => it.questions.length < RECENT_QUESTIONS && it.searched < MAX_SEARCHED.ofZone);
    if (open.length === 0 || ++searched > MAX_SEARCHED.all) break;
    for (const each of open.filter(({ change }) => isWithin(name, change.zone) && change.covers(name))) {
      each.searched++;
      const isRepeat = each.questions.some((other) => other.name === name);
      if (
        !isRepeat &&
        !(await mayStayLocal(each.change.before, name)) &&
        !(await mayStayLocal(each.change.after, name))
      )
        each.questions.push(question);
    }
  }
  return found.map(({ questions }) => questions);
}

/** A node that nobody has asked yet must not take a wrong edit either, so the zone's own name is always asked. */
function attemptOf(change: Change, found: readonly Question[], failed: readonly FailedTrial[]): Attempt {
  const { zone, servers } = change;
  const earlier = failed.find((each) => each.zone === zone && each.servers === servers);
  const all = [...found, ...(earlier?.recent ?? [])];
  const recent = [...new Map(all.map((each) => [each.name, each])).values()].slice(0, RECENT_QUESTIONS);
  const outside = zone === '.' && change.covers(OUTSIDE_NAME) ? [{ name: OUTSIDE_NAME, type: Type.A }] : [];
  const usual = [...outside, { name: zone, type: Type.SOA }].map((question) => ({ ...question, class: CLASS_IN }));
  return { change, recent, questions: [...recent, ...usual], earlier };
}

function describeFailure({ change: { zone, after }, questions }: Attempt, answers: readonly Answer[]): string {
  const place = placeOfPart(after.zone.config.forwards.find((forward) => takes(forward, zone)));
  const reasons = answers.map(({ error, via, rcode }) => error ?? `${via}: ${rcodes.name(rcode)}`);
  const reason = [...new Set(reasons)].sort().join('; ') || 'no reply';
  const outcome = `${questions.map(describeQuestion).join(', ')} (${reason})`;
  return (
    `${place ? `${place}: ` : ''}error: the new servers of the zone ${withoutDot(zone)} give no answer where the present ones do: ${outcome}. ` +
    "Fix: correct the servers, or let this machine reach them. To serve edits untried, give --no-trial, or the chart's tryEdits=false"
  );
}

/**
 * Throws `TrialFailed` if a zone gets answers from the baseline's servers and none from the plan's. Returns how many
 * changed zones were over the bound, and so were not tried.
 */
export async function tryPlan(
  plan: Plan,
  { plan: serving, isStandIn }: Baseline,
  evidence: Evidence,
  network: TrialNetwork,
): Promise<number> {
  const all = (await changesOf(serving, plan)).filter(
    ({ after }) => !isStandIn || after.forwards.some(namesOwnServers),
  );
  if (all.length === 0) return 0;
  const changes = inOrder(all).slice(0, MAX_TRIED_ZONES);
  const recent = await recentIn(changes, evidence.recent);
  const attempts = changes.map((change, index) => attemptOf(change, recent[index], evidence.earlier));
  const errands = (chosen: readonly Attempt[], side: 'before' | 'after') =>
    chosen.map(({ change, questions }) => ({ way: change[side], questions }));

  const fromNew = await ask(errands(attempts, 'after'), isAnswer, network);
  const unanswered = attempts.filter((_, index) => !fromNew[index].some(isAnswer));
  const fromOld = await ask(errands(unanswered, 'before'), hasRecords, network);
  const failed = unanswered.flatMap((attempt, index) => {
    const { change, recent: asked, earlier } = attempt;
    const answers = fromNew[attempts.indexOf(attempt)];
    const now = fromOld[index].some(hasRecords) ? 'records' : fromOld[index].some(isAnswer) && 'denials';
    // A passing outage of the present servers must not let in an edit that has failed before.
    const before = earlier?.before === 'records' ? 'records' : now || earlier?.before;
    // A server that holds only some names may fail on its zone's own, and that is all we have asked.
    const mayBePartial = asked.length === 0 && answers.some(({ error }) => error === undefined);
    if (!before || (before === 'denials' && (isStandIn || mayBePartial))) return [];
    const failure: FailedTrial = { zone: change.zone, servers: change.servers, before, recent: asked };
    return [{ failure, message: describeFailure(attempt, answers) }];
  });
  if (failed.length === 0) return all.length - changes.length;
  throw new TrialFailed(
    failed.map(({ message }) => message).join('\n'),
    failed.map(({ failure }) => failure),
  );
}
