import { plural } from '../base/text.js';
import type { Difference } from '../diagnose/compare/causes.js';
import type { Comparison } from '../diagnose/compare/compare.js';
import { ORIGINS, type Origin } from '../diagnose/compare/questions.js';
import type { Saving } from '../diagnose/compare/savings.js';
import type { Unchecked } from '../diagnose/report.js';
import type { NodeFailure } from '../fleet/fan-out.js';
import { withoutDot } from '../wire/name.js';
import { nodeLines, skippedLines } from './fleet/lines.js';
import { table } from './layout.js';
import { milliseconds, paint, section } from './output.js';

export interface CompareReport {
  readonly same: boolean;
  readonly comparisons: readonly Comparison[];
  readonly failures: readonly NodeFailure[];
  readonly unchecked: readonly Unchecked[];
}

const MAX_QUESTIONS_SHOWN = 5;
const ORIGIN_TEXTS: Record<Origin, string> = {
  names: 'from --names',
  corefile: 'from the Corefile',
  agent: "from the agent's file",
  caches: 'from caches',
  records: "on the cluster's records",
  services: 'on further Services',
};
const PATH_TEXTS = { server: 'the server', agent: 'the agent', fallback: "the kernel's fallback path to" };

function differenceLines({ cause, line, corefileLine, questions }: Difference, against: string): string[] {
  const rows = questions
    .slice(0, MAX_QUESTIONS_SHOWN)
    .flatMap(({ name, type, expected, answers }) => [
      [`${withoutDot(name)} ${type}`, against, expected],
      ...answers.map(({ path, address, answer }) => [
        '',
        path === 'fallback' ? `failing open, ${address}` : address,
        answer,
      ]),
    ]);
  const hidden = questions.length - MAX_QUESTIONS_SHOWN;
  return [
    '',
    `${paint('red', 'DIFFERS')}  ${paint('bold', cause)}`,
    ...table(
      [...(line ? [[`Its line: ${line}`]] : []), ...(corefileLine ? [[`CoreDNS's line: ${corefileLine}`]] : [])],
      '  ',
    ),
    ...table(rows, '  '),
    ...(hidden > 0 ? [`  and ${hidden} more, which --json shows`] : []),
  ];
}

function savingRows({ names, ms, queriesLeaving: { against, first, repeat } }: Saving): string[][] {
  const leaving = first === undefined ? 'not known' : `${first} at first, then ${repeat}`;
  return [
    [names === 'outside' ? 'An outside name' : 'A Service', 'time', milliseconds(ms.against), milliseconds(ms.server)],
    ['', 'queries off the node', String(against), leaving],
  ];
}

function comparisonLines(comparison: Comparison): string[] {
  const { node, pool, against, paths, questions, asked, unanswered, varying, differences, savings } = comparison;
  const origins = ORIGINS.flatMap((origin) =>
    questions[origin] ? `${questions[origin]} ${ORIGIN_TEXTS[origin]}` : [],
  );
  const differing = differences.reduce((sum, each) => sum + each.questions.length, 0);
  const results = [
    `${asked - differing - varying.length - unanswered} the same`,
    `${differing} different`,
    ...(varying.length > 0 ? [plural(varying.length, 'that varies anyway', 'that vary anyway')] : []),
    ...(unanswered > 0 ? [plural(unanswered, 'that fails on both sides', 'that fail on both sides')] : []),
  ];
  const rows = [
    ...paths.map(({ kind, address }, index) => [index === 0 ? 'Asked' : '', `${PATH_TEXTS[kind]} ${address}`]),
    ['Against', against],
    ['Questions', origins.join(', ')],
    ['Answers', results.join(', ')],
  ];
  const costs = savings.length > 0 ? [['', '', against, paths[0].address], ...savings.flatMap(savingRows)] : [];
  return [
    ...(node ? [paint('bold', `Node ${node}${pool ? `, in the pool ${pool}` : ''}`)] : []),
    ...table(rows),
    ...differences.flatMap((difference) => differenceLines(difference, against)),
    ...section("What a pod's lookup costs, with its search list", table(costs, '  ')),
    '',
  ];
}

function verdictOf({ same, comparisons }: CompareReport): string {
  const causes = new Set(comparisons.flatMap(({ differences }) => differences.map(({ cause, line }) => cause + line)));
  if (causes.size > 0)
    return paint(
      'red',
      `The answers differ, for ${plural(causes.size, 'cause')}. If you mean them to, name their zones in --ignore.`,
    );
  return same ? paint('green', 'No differences.') : paint('red', 'The comparison is not complete.');
}

export function compareLines(report: CompareReport): string[] {
  const { comparisons, failures } = report;
  const unchecked = [...report.unchecked, ...comparisons.flatMap((each) => each.unchecked)];
  const reasons = failures.map(({ node, reason }) => [node, reason] as const);
  const remarks = [
    ...section('Not compared', nodeLines(reasons, 'red')),
    ...skippedLines([...new Map(unchecked.map((each) => [each.check + each.reason, each])).values()]),
  ];
  return [
    ...comparisons.flatMap(comparisonLines),
    ...(remarks.length > 0 ? [...remarks.slice(1), ''] : []),
    verdictOf(report),
  ];
}
