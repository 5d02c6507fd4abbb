import { randomToken } from '../../base/random.js';
import { SLOW_LOOKUP_MS } from '../../history/trouble.js';
import { isValidName, isWithin, type Name, under, withoutDot } from '../../wire/name.js';
import { types } from '../../wire/protocol.js';
import type { Report } from '../report.js';
import { type Asker, endsTheAsking, type Step } from './step.js';

// These reasons come from the lookup's own steps. cluster-reasons.ts has those that come from the cluster's objects.

/** The extended errors by which a server says that it withholds an answer (RFC 8914). */
const WITHHELD: Partial<Record<number, string>> = { 15: 'Blocked', 16: 'Censored', 17: 'Filtered', 18: 'Prohibited' };
const BLOCKING_DIRECTIVES = ['acl', 'template'];
/** Block lists answer with these addresses. */
const NOWHERE = / IN A(AAA)? (0\.0\.0\.0|::)$/;

/** Names the server that a step has waited for. Cluster DNS only passes on what its Corefile forwards. */
function serverOf({ rule, via, listener }: Step): string {
  return rule?.servers
    ? `${rule.servers.join(', ')}, to which CoreDNS forwards it (${rule.place})`
    : (via ?? `${listener}`);
}

function blockOf({
  rule,
  extendedError,
  via,
  listener,
  answers,
  result,
  source,
}: Step): { by: string; fix: string } | undefined {
  const isNowhere = answers.some((record) => NOWHERE.test(record));
  const isOwnRule = source === 'acl' || source === 'silence' || source === 'template';
  const isWithheld = result === 'ANSWER' ? isNowhere : isOwnRule || endsTheAsking(result) || result === 'REFUSED';
  if (rule && isWithheld && (BLOCKING_DIRECTIVES.includes(rule.directive) || (isNowhere && rule.directive === 'hosts')))
    return rule.place
      ? { by: `the ${rule.directive} line at ${rule.place}`, fix: 'if the name is meant to resolve, change that line' }
      : { by: 'the agent, as it is by AKS LocalDNS', fix: 'no such name exists in Azure, so check the name' };
  const sign = WITHHELD[extendedError ?? -1] ?? (isNowhere ? 'an address that leads nowhere' : undefined);
  return sign
    ? {
        by: `${via ?? listener}, which answers with ${isNowhere ? sign : `"${sign}"`}`,
        fix: "ask that server's operator to allow the name",
      }
    : undefined;
}

/** Tells whether the name is blocked. A cached answer does not show where it came from, so it is asked for again. */
export async function explainBlock(steps: readonly Step[], ask: Asker, domain: Name, report: Report): Promise<boolean> {
  const isSuspect = ({ result, answers, name }: Step): boolean =>
    result === 'ANSWER' ? answers.some((record) => NOWHERE.test(record)) : !isWithin(name, domain);
  // Only the last candidate has ended a lookup that has got an answer.
  const found = steps.find(({ result }) => result === 'ANSWER');
  for (const step of found ? [found] : steps.toReversed()) {
    const isCached = (step.cache === 'hit' || step.cache === 'stale') && isSuspect(step);
    const [fresh] = isCached ? await ask(step.name, [types.parse(step.type) ?? 0], true) : [step];
    // filter-reasons.ts explains our own filters, and knows which of their denials mean nothing.
    const block = fresh.source === 'filter' ? undefined : blockOf(fresh);
    // A template may deny a search domain on purpose, to spare its servers. That blocks no name that was meant.
    const isMeant =
      step.name === steps.at(-1)?.name || step.name === steps[0].name || fresh.rule?.directive !== 'template';
    if (!block || !isMeant) continue;
    report.find('blocked', `${step.name} is blocked by ${block.by}`, block.fix);
    return true;
  }
  return false;
}

/** Tells whether any server has failed. */
export function explainFailures(steps: readonly Step[], node: string | undefined, report: Report): boolean {
  const failed = steps.filter(({ result }) => !endsTheAsking(result));
  for (const step of failed) {
    const detail = step.error && !step.rule?.servers ? `: ${step.error}` : '';
    report.find(
      'server-failure',
      `${step.name} got ${step.result} from ${serverOf(step)}${detail}`,
      node ? `run "neardns doctor --node ${node}"` : 'run "neardns doctor" on this node',
    );
  }
  return failed.length > 0;
}

/** The types of one candidate are asked together, so each candidate takes as long as the slower of them. */
export function explainSlowness(steps: readonly Step[], report: Report): void {
  const slowestFirst = steps.toSorted((a, b) => b.durationMs - a.durationMs);
  const ofCandidates = new Map(slowestFirst.toReversed().map(({ name, durationMs }) => [name, durationMs]));
  const totalMs = [...ofCandidates.values()].reduce((sum, ms) => sum + ms, 0);
  if (totalMs < SLOW_LOOKUP_MS) return;
  const [step] = slowestFirst;
  const isWasted = step.name !== steps.at(-1)?.name;
  report.find(
    'lookup-slow',
    `the lookup takes ${Math.round(totalMs)} ms, of which ${step.name} ${step.type} waits ${Math.round(step.durationMs)} ms for ${step.cache === 'stale' ? 'a server that does not answer' : serverOf(step)}`,
    isWasted
      ? 'write the name with a trailing dot, so that this query is not made; or mend that server'
      : "check that server's load and the path to it",
  );
}

/** Tells whether a search domain's wildcard has answered in place of the name that was written. */
export async function explainCapture(
  written: string,
  steps: readonly Step[],
  ask: Asker,
  domain: Name,
  report: Report,
): Promise<boolean> {
  const found = steps.findLast(({ result }) => result === 'ANSWER');
  if (!found || written.endsWith('.') || found.name === `${written}.` || isWithin(found.name, domain)) return false;
  const search = found.name.slice(written.length + 1);
  const absent = under(search, randomToken());
  const [other] = isValidName(absent) ? await ask(absent, [types.parse(found.type) ?? 0]) : [];
  const dataOf = ({ answers }: Step): string[] => answers.map((record) => record.split(' ').slice(3).join(' '));
  if (other?.result !== 'ANSWER' || !dataOf(other).some((data) => dataOf(found).includes(data))) return false;
  report.find(
    'captured',
    `the search domain ${withoutDot(search)} has a wildcard, which answers in place of ${written}`,
    `${written.includes('.') ? `write "${written}." with its trailing dot` : 'check the name and its namespace'}, or take that domain out of the search list`,
  );
  return true;
}
