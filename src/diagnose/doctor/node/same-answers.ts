import { type Endpoint, formatEndpoint, ipFromBytes, isWildcard } from '../../../base/address.js';
import type { ListenerPlan, Plan } from '../../../plan/plan.js';
import { type Name, withoutDot } from '../../../wire/name.js';
import { RCODE_MASK, rcodes, Type, types } from '../../../wire/protocol.js';
import { addressType } from '../../../wire/records.js';
import type { Report } from '../../report.js';
import { ask } from './servers.js';

type Question = { readonly name: Name; readonly type: number };

/** Each name costs two queries, so a file with thousands is sampled. */
const MAX_QUESTIONS = 40;

/** Every zone has an SOA, so that record can be compared without knowing any name in the zone. */
function questionsFor({ zones }: ListenerPlan): Question[] {
  return zones.flatMap(({ config: { name, hosts, forwards } }) => [
    ...(name !== '.' && forwards.some(({ to }) => to.some(({ kind }) => kind === 'server'))
      ? [{ name, type: Type.SOA }]
      : []),
    ...(hosts?.entries ?? []).map((entry) => ({ name: entry.name, type: addressType(entry.address) })),
  ]);
}

/** The outcome leaves out what may differ between two right answers: order, TTLs and an SOA's serial. */
async function outcomeOf(server: Endpoint, question: Question): Promise<string | undefined> {
  const reply = await ask(server, 'udp', question.name, question.type);
  if (reply instanceof Error) return undefined;
  const records = reply.answers.map(({ type, data }) =>
    type === Type.A || type === Type.AAAA ? ipFromBytes(Buffer.from(data, 'latin1')) : types.name(type),
  );
  return [rcodes.name(reply.flags & RCODE_MASK), ...records.sort()].join(' ');
}

/** Cluster DNS answers when the node fails open, so it must agree with the agent on the agent's own zones and hosts. */
export async function checkSameAnswers({ listeners, clusterDns }: Plan, report: Report): Promise<void> {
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
  const outcomes = await Promise.all(
    questions.map((question) => Promise.all([outcomeOf(listener.endpoint, question), outcomeOf(fallback, question)])),
  );
  for (const [index, [served, failedOpen]] of outcomes.entries()) {
    const name = withoutDot(questions[index].name);
    if (served === undefined || failedOpen === undefined)
      report.skip(`the fallback's answer for ${name}`, `${served ? 'cluster DNS' : 'the agent'} gave no reply`);
    else if (served !== failedOpen)
      report.find(
        'fallback-differs',
        `${name} gives ${served} through the agent, but ${failedOpen} from its fallback, ${formatEndpoint(fallback)}`,
        'give our resolver the same file in --agent-config; for CoreDNS, "neardns doctor --only cluster" prints the blocks to add',
      );
  }
  if (outcomes.every(([served, failedOpen]) => served !== undefined && served === failedOpen))
    report.pass("the fallback gives the same answers as the agent for the agent's own zones and hosts");
}
