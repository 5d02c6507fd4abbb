import { UsageError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import { type Explanation, explain } from '../../diagnose/explain/explain.js';
import type { Step } from '../../diagnose/explain/step.js';
import { type FlagsOf, readValue } from '../flags.js';
import { milliseconds, paint, printJson, printLines, table } from '../output.js';
import { reportLines } from '../report-lines.js';
import { stateDirOf } from '../state-dir.js';
import * as read from '../values.js';

const MAX_ANSWERS_SHOWN = 6;
const ORIGINS: Record<string, string> = { push: 'denied on the node', kubernetes: 'from the cluster records' };

function describeRoute({ cache, ageSeconds, via, source }: Step): string {
  if (cache === undefined) return '';
  if (cache === 'hit' || cache === 'stale')
    return cache === 'hit' ? `cache hit, ${ageSeconds}s old` : 'stale, from the cache';
  const origin = via ? `forwarded to ${via}` : (ORIGINS[source ?? ''] ?? `answered by ${source || 'the server'}`);
  return `${cache === 'miss' ? 'cache miss' : 'no cache'}, ${origin}`;
}

function describeCandidate(steps: readonly Step[], index: number): string[] {
  const [{ name, listener, role, zone }] = steps;
  const place = role ? `${role} listener ${listener}, zone ${zone ?? 'none'}` : `asked ${listener}`;
  const rows = steps.map((step) => [
    step.type,
    step.result === 'ANSWER' ? 'NOERROR' : step.result,
    milliseconds(step.durationMs),
    describeRoute(step),
    step.error ?? '',
  ]);
  const answers = [...new Set(steps.flatMap((step) => step.answers))];
  const hidden = answers.length - MAX_ANSWERS_SHOWN;
  return [
    `${index + 1}. ${paint('bold', name)}  ${paint('dim', `(${place})`)}`,
    ...table(rows, '   '),
    ...answers.slice(0, MAX_ANSWERS_SHOWN).map((record) => `   ${paint('green', record)}`),
    ...(hidden > 0 ? [`   and ${hidden} more`] : []),
  ];
}

function describe(explanation: Explanation): string[] {
  const { name, resolver, ndots, candidates, steps, resolved, wastedQueries, cure } = explanation;
  const asked = [...new Set(steps.map((step) => step.name))];
  const walk = asked.flatMap((candidate, index) =>
    describeCandidate(
      steps.filter((step) => step.name === candidate),
      index,
    ),
  );
  const verdict = resolved
    ? paint('green', `${name} resolves as ${asked.at(-1)}`)
    : paint('red', `${name} does not resolve.`);
  return [
    paint(undefined, `Looking up ${name} as ${resolver} would, with ndots:${ndots}`),
    '',
    ...(resolved === undefined
      ? candidates.map((candidate, index) => `${index + 1}. ${paint(undefined, candidate)}`)
      : walk),
    '',
    ...reportLines(explanation),
    ...(resolved === undefined
      ? []
      : [verdict, `${wastedQueries} of ${plural(steps.length, 'query', 'queries')} wasted.`]),
    ...cure.map((advice, index) => paint(undefined, `${index === 0 ? 'Cure:' : '  or:'} ${advice}`)),
  ];
}

export async function run(flags: FlagsOf<'explain'>, argument: string): Promise<number> {
  if ([flags.namespace, flags.pod, flags.resolvConf].filter((given) => given !== undefined).length > 1) {
    throw new UsageError('--namespace, --pod and --resolv-conf each say who asks: give one');
  }
  readValue(read.name, argument, 'NAME');
  const explanation = await explain(argument.trim(), { ...flags, stateDir: stateDirOf(flags) });
  if (flags.json) printJson(explanation);
  else printLines(describe(explanation));
  const nothingWasChecked = explanation.resolved === undefined && explanation.passed.length === 0;
  return explanation.findings.length > 0 || nothingWasChecked ? 1 : 0;
}
