import type { Status } from '../../admin/status.js';
import type { Trace } from '../../admin/trace.js';
import { forEachAtOnce, groupBy } from '../../base/lists.js';
import type { Survey } from '../../config/corefile/survey.js';
import { claimOn } from '../../plan/routing.js';
import { type Name, withoutDot } from '../../wire/name.js';
import { types } from '../../wire/protocol.js';
import type { Outcome } from './outcome.js';
import { isClusterName } from './questions.js';
import type { Dispute } from './rounds.js';
import type { Path, Vantage } from './vantage.js';

interface Cause {
  /** The code never changes between releases, so scripts can rely on it. */
  readonly code: 'own-answer' | 'route' | 'fallback' | 'silent' | 'unknown';
  readonly cause: string;
  /** The line that decides the agent's answer, and the line of the cluster's Corefile for these names. */
  readonly line?: string | undefined;
  readonly corefileLine?: string | undefined;
}

export interface Difference extends Cause {
  readonly questions: readonly {
    readonly name: Name;
    readonly type: string;
    readonly expected: string;
    readonly answers: readonly { readonly path: Path['kind']; readonly address: string; readonly answer: string }[];
  }[];
}

const TRACES_AT_ONCE = 32;
const last = (outcomes: readonly Outcome[]): Outcome => outcomes[outcomes.length - 1];

function routeOf({ zone, routedBy, listener, rule, source }: Trace, { zones }: Status): Cause {
  if (source !== 'forward' && source !== 'push') {
    const origin =
      source === 'kubernetes' ? 'cluster records' : source === 'hosts' ? source : `${rule?.directive ?? source} rule`;
    return { code: 'own-answer', cause: `the agent answers from its own ${origin}`, line: rule?.place };
  }
  const served = zones.find((it) => it.name === zone && it.routedBy === routedBy && it.listeners.includes(listener));
  const servers = [...new Set(served?.forwards.flatMap(({ to }) => to))].join(', ');
  const names = routedBy ? "the Corefile's names" : `the zone ${withoutDot(zone ?? '.')}`;
  return { code: 'route', cause: `the agent sends ${names} to ${servers}`, line: rule?.place };
}

async function causeOf({ question, ours }: Dispute<Path>, { agent }: Vantage, domain: Name): Promise<Cause> {
  const [{ kind, address, server }] = ours.keys();
  if (kind === 'fallback')
    return { code: 'fallback', cause: `while the node fails open, ${address} gives other answers` };
  if (kind === 'server' || !agent)
    return {
      code: 'unknown',
      cause: `${address} gives other answers for ${isClusterName(question.name, domain) ? 'cluster' : 'outside'} names`,
    };
  const { name, type } = question;
  const trace = await agent.session.request<Trace>({ command: 'trace', server, name, type, uncached: true });
  return routeOf(trace, agent.status);
}

export function silentPath({ kind, address }: Path): Difference {
  const path = kind === 'fallback' ? `the kernel's fallback path to ${address}` : address;
  return { code: 'silent', cause: `${path} gives no reply at all`, questions: [] };
}

/** Gathers the differences that have one cause. The commonest cause comes first. */
export async function groupByCause(
  disputes: readonly Dispute<Path>[],
  vantage: Vantage,
  { survey, domain }: { survey: Survey | undefined; domain: Name },
): Promise<Difference[]> {
  const causes = new Map<Dispute<Path>, Cause>();
  await forEachAtOnce(disputes, TRACES_AT_ONCE, async (dispute) => {
    const corefileLine = survey && claimOn(survey, dispute.question.name)?.line?.place;
    const cause = await causeOf(dispute, vantage, domain);
    causes.set(dispute, { ...cause, line: cause.line === corefileLine ? undefined : cause.line, corefileLine });
  });
  const inOrder = disputes.toSorted(
    (a, b) => a.question.name.localeCompare(b.question.name, 'en') || a.question.type - b.question.type,
  );
  const groups = groupBy(inOrder, (dispute) => JSON.stringify(causes.get(dispute)));
  return groups
    .flatMap((same) => {
      const cause = causes.get(same[0]);
      const questions = same.map(({ question, ours, theirs }) => ({
        name: question.name,
        type: types.name(question.type),
        expected: last(theirs).describe(),
        answers: Array.from(ours, ([{ kind, address }, outcomes]) => ({
          path: kind,
          address,
          answer: last(outcomes).describe(),
        })),
      }));
      return cause ? { ...cause, questions } : [];
    })
    .sort((a, b) => b.questions.length - a.questions.length);
}
