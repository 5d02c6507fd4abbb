import { type Endpoint, formatEndpoint, isWildcard } from '../../../base/address.js';
import type { ListenerPlan, Plan } from '../../../plan/plan.js';
import { withoutDot } from '../../../wire/name.js';
import { Type } from '../../../wire/protocol.js';
import { addressType } from '../../../wire/records.js';
import { agree, NO_REPLY, type Outcome, outcomeOf } from '../../compare/outcome.js';
import type { NamedType } from '../../compare/questions.js';
import type { Report } from '../../report.js';
import { ask } from './servers.js';

/** Each name costs two queries, so a file with thousands is sampled. */
const MAX_QUESTIONS = 40;

/** Every zone has an SOA, so that record can be compared without knowing any name in the zone. */
function questionsFor({ zones }: ListenerPlan): NamedType[] {
  return zones.flatMap(({ config: { name, hosts, forwards } }) => [
    ...(name !== '.' && forwards.some(({ to }) => to.some(({ kind }) => kind === 'server'))
      ? [{ name, type: Type.SOA }]
      : []),
    ...(hosts?.entries ?? []).map((entry) => ({ name: entry.name, type: addressType(entry.address) })),
  ]);
}

/** Cluster DNS answers when the node fails open, so it must agree with the agent on the agent's own zones and hosts. */
export async function checkSameAnswers(
  { listeners, clusterDns }: Plan,
  pool: string | undefined,
  report: Report,
): Promise<void> {
  const listener = listeners.find(({ role, endpoint }) => role === 'cluster' && !isWildcard(endpoint.address));
  const all = listener ? questionsFor(listener) : [];
  const questions = all.slice(0, MAX_QUESTIONS);
  if (!listener || !clusterDns || questions.length === 0) return;
  if (all.length > MAX_QUESTIONS)
    report.skip(
      `the fallback's answers for ${all.length - MAX_QUESTIONS} more zones and hosts`,
      `doctor compares the first ${MAX_QUESTIONS}`,
    );
  const [fallback] = clusterDns.servers;
  const outcomeAt = async (server: Endpoint, question: NamedType): Promise<Outcome> => {
    const reply = await ask(server, 'udp', question.name, question.type);
    return outcomeOf(reply instanceof Error ? undefined : reply, question, clusterDns.domain);
  };
  const outcomes = await Promise.all(
    questions.map((question) => Promise.all([outcomeAt(listener.endpoint, question), outcomeAt(fallback, question)])),
  );
  for (const [index, [served, failedOpen]] of outcomes.entries()) {
    const name = withoutDot(questions[index].name);
    const title = `the fallback's answer for ${name}`;
    if (served.kind === 'failure') report.skip(title, `the agent gives ${served.describe()}`);
    else if (failedOpen.describe() === NO_REPLY) report.skip(title, `cluster DNS gives ${NO_REPLY}`);
    else if (agree(served, failedOpen)) continue;
    else if (pool)
      report.skip(title, `it differs, as it does for any zone that only the agents of the pool ${pool} have`);
    else
      report.find(
        'fallback-differs',
        `${name} gives ${served.describe()} through the agent, but ${failedOpen.describe()} from its fallback, ${formatEndpoint(fallback)}`,
        'give our resolver the same file in --agent-config; for CoreDNS, "neardns doctor --only cluster" prints the blocks to add',
      );
  }
  if (outcomes.every(([served, failedOpen]) => served.kind !== 'failure' && agree(served, failedOpen)))
    report.pass("the fallback gives the same answers as the agent for the agent's own zones and hosts");
}
