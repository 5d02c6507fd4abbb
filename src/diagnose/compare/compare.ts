import { OperatorError } from '../../base/errors.js';
import { groupBy } from '../../base/lists.js';
import type { Survey } from '../../config/corefile/survey.js';
import { type Name, under } from '../../wire/name.js';
import { Type, types } from '../../wire/protocol.js';
import { Report, type Unchecked } from '../report.js';
import { type Difference, groupByCause, silentPath } from './causes.js';
import { type Found, gather, type Origin, questionsOnZone } from './questions.js';
import { type Asking, askInRounds, type Destination } from './rounds.js';
import { measureSavings, type Saving } from './savings.js';
import { type Path, pathsOf, type Vantage } from './vantage.js';

export interface CompareOptions extends Omit<Asking, 'ask'> {
  readonly server: string | undefined;
  readonly against: string | undefined;
  readonly ignored: readonly Name[];
  readonly survey: Survey | undefined;
}

/** The comparison from one vantage. docs/json-output.md explains each field. */
export interface Comparison {
  readonly node: string | undefined;
  readonly pool: string | undefined;
  readonly against: string;
  readonly paths: readonly Pick<Path, 'kind' | 'address'>[];
  readonly questions: Partial<Record<Origin, number>>;
  readonly asked: number;
  readonly unanswered: number;
  readonly varying: readonly { readonly name: Name; readonly type: string }[];
  readonly differences: readonly Difference[];
  readonly savings: readonly Saving[];
  readonly complete: boolean;
  readonly unchecked: readonly Unchecked[];
}

/** Three queries go together, since one lost datagram proves nothing. */
async function replies({ server, fallback }: Destination, { ask, domain }: Asking): Promise<boolean> {
  const request = { server, fallback, name: under(domain, 'kubernetes.default.svc'), type: Type.A };
  return (await Promise.all([ask(request), ask(request), ask(request)])).some(({ reply }) => reply !== undefined);
}

export async function compare(vantage: Vantage, found: Found, options: CompareOptions): Promise<Comparison> {
  const { node, agent, ask } = vantage;
  const report = new Report();
  const asking = { ...options, ask };
  const against = options.against ?? agent?.known.kubeDns;
  if (!against) throw new OperatorError("the agent does not know where today's cluster DNS is: give --against");
  const wanted = pathsOf(vantage, options.server, report);
  if (
    wanted.some(({ kind, server }) => kind !== 'fallback' && server === against) ||
    agent?.status.listeners.some(({ address }) => address === against)
  )
    throw new OperatorError(`${against} would be compared with itself: give --against another address of cluster DNS`);
  const [isReached, ...reached] = await Promise.all(
    [{ server: against }, ...wanted].map((each) => replies(each, asking)),
  );
  if (!isReached)
    throw new OperatorError(
      `${against} gives no reply, so there is nothing to compare with: check that server, or give --against`,
      'unreachable',
    );
  const paths = wanted.filter((_, index) => reached[index]);

  const own = agent && [...agent.known.zones.flatMap(questionsOnZone), ...agent.known.hosts];
  const questions = gather({ ...found, agent: own }, options.domain, options.ignored);
  const rounds = await askInRounds(paths.length > 0 ? questions : [], paths, { server: against }, asking);
  if (rounds.stoppedBecause)
    report.skip(`the last ${questions.length - rounds.asked} questions`, rounds.stoppedBecause);
  const differences = await groupByCause(rounds.differing, vantage, options);
  const path = paths.find(({ kind }) => kind !== 'fallback');
  return {
    node,
    pool: agent?.status.pool,
    against,
    paths: wanted.map(({ kind, address }) => ({ kind, address })),
    questions: Object.fromEntries(
      groupBy(questions, ({ origin }) => origin).map((same) => [same[0].origin, same.length]),
    ),
    asked: rounds.asked,
    unanswered: rounds.unanswered,
    varying: rounds.varying.map(({ name, type }) => ({ name, type: types.name(type) })),
    differences: [...wanted.filter((each) => !paths.includes(each)).map(silentPath), ...differences],
    savings:
      path && !rounds.stoppedBecause ? await measureSavings(rounds.resolved, { path, against }, vantage, asking) : [],
    complete: !rounds.stoppedBecause && rounds.unanswered < rounds.asked,
    unchecked: report.unchecked,
  };
}
