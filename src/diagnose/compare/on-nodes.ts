import type { KnownQuestions } from '../../admin/questions.js';
import { OperatorError } from '../../base/errors.js';
import { forEachAtOnce, groupBy } from '../../base/lists.js';
import type { Agent } from '../../fleet/agents.js';
import { failureOf, fanOut, type NodeFailure } from '../../fleet/fan-out.js';
import type { Fleet } from '../../fleet/fleet.js';
import { askNodeStatus } from '../../fleet/status.js';
import { type CompareOptions, type Comparison, compare } from './compare.js';
import type { Found, NamedType } from './questions.js';

export const CACHED_QUESTIONS = 2000;
const MAX_CACHES_READ = 20;
/** The nodes share one rate. Asking a few at once only lets their waits overlap. */
const NODES_AT_ONCE = 4;

/** A pool's caches are read only for that pool, whose zones the others must not hear of. */
async function cachedIn(fleet: Fleet, pool: readonly Agent[]): Promise<NamedType[]> {
  const agents = pool.filter(({ ready }) => ready).slice(0, MAX_CACHES_READ);
  const limit = Math.ceil(CACHED_QUESTIONS / agents.length);
  const results = await fanOut(agents, (agent) =>
    fleet.request<KnownQuestions>(agent, { command: 'questions', limit }),
  );
  return results.flatMap(({ value }) => value?.cached ?? []);
}

/** The first node of each pool, with one that is Ready before one that is not. */
export function leadersOf(agents: readonly Agent[]): Agent[] {
  return groupBy(agents, ({ pool }) => pool).map((pool) => pool.find(({ ready }) => ready) ?? pool[0]);
}

/**
 * Compares on one node of each pool, or on every one of `agents`. Only the first of a pool asks for every Service, since
 * all its nodes get those from the same resolver.
 */
export async function compareOnNodes(
  fleet: Fleet,
  { agents, everyNode }: { agents: readonly Agent[]; everyNode: boolean },
  found: Found,
  optionsFor: (node: string) => CompareOptions,
): Promise<{ comparisons: Comparison[]; failures: NodeFailure[] }> {
  const leaders = leadersOf(agents);
  async function onNode(agent: Agent): Promise<Comparison> {
    const status = await askNodeStatus(fleet, agent);
    const session = await fleet.session(agent);
    try {
      const known = await session.request<KnownQuestions>({ command: 'questions', limit: CACHED_QUESTIONS });
      if (!Array.isArray(known?.cached)) throw new OperatorError('its answer is not one that this version can read');
      const others = everyNode ? [] : agents.filter((other) => other !== agent && other.pool === agent.pool);
      const caches = [...known.cached, ...(await cachedIn(fleet, others))];
      const questions = { ...found, caches, services: leaders.includes(agent) ? found.services : [] };
      const vantage = { node: agent.node, ask: session.ask, agent: { status, session, known } };
      return await compare(vantage, questions, optionsFor(agent.node));
    } finally {
      session.close();
    }
  }
  const chosen = everyNode ? agents : leaders;
  const results = new Map<Agent, Comparison | NodeFailure>();
  await forEachAtOnce(chosen, NODES_AT_ONCE, async (agent) => {
    results.set(agent, await onNode(agent).catch((error) => ({ node: agent.node, ...failureOf(error) })));
  });
  const inOrder = chosen.flatMap((agent) => results.get(agent) ?? []);
  return {
    comparisons: inOrder.filter((result) => 'paths' in result),
    failures: inOrder.filter((result) => 'reason' in result),
  };
}
