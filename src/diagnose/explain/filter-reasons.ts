import type { TracedVerdict } from '../../admin/traced-verdict.js';
import type { Report } from '../report.js';
import type { Step } from './step.js';

const REASONS = {
  deny: { why: 'is in the deny list', fix: 'remove the domain from that list' },
  allow: { why: 'is not in the allow list', fix: 'add it to that list' },
  seeNamespaces: { why: 'is in a hidden namespace', fix: 'add the namespace to seeNamespaces' },
} as const;

function reportVerdict(name: string, { filter, isEnforced, key, target, place }: TracedVerdict, report: Report): void {
  const { why, fix } = REASONS[key];
  report.find(
    isEnforced ? 'blocked' : 'would-be-blocked',
    `${name} ${isEnforced ? 'is' : 'would be'} blocked by the filter ${filter}: ${target ? `it leads to ${target}, which` : 'it'} ${why}${place ? `, at ${place}` : ''}`,
    `if the name is meant to resolve, ${fix}${isEnforced ? '' : ' before you enforce the filter'}`,
  );
}

/** Tells whether a filter has kept the name from resolving. A lookup that resolves is judged by the name that it found. */
export function explainFilters(steps: readonly Step[], report: Report): boolean {
  const found = steps.find(({ result }) => result === 'ANSWER');
  const verdicts = (found ? [found] : steps).flatMap(({ name, verdicts = [] }) =>
    verdicts.filter(({ isNeedless }) => !isNeedless).map((verdict) => ({ name, verdict })),
  );
  // A search list gives one reason for several candidates, of which the last is nearest to what was written.
  const distinct = new Map(verdicts.map((each) => [`${each.verdict.filter} ${each.verdict.key}`, each]));
  for (const { name, verdict } of distinct.values()) reportVerdict(name, verdict, report);
  return verdicts.some(({ verdict }) => verdict.isEnforced);
}
