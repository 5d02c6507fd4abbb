import type { LabelRequirement } from './model.js';

const KEY = '([\\w./-]+)';
const EXISTS = new RegExp(`^(!?)\\s*${KEY}$`);
const EQUALS = new RegExp(`^${KEY}\\s*(==?|!=)\\s*([\\w.-]*)$`);
const IN_SET = new RegExp(`^${KEY}\\s+(in|notin)\\s*\\(([\\w.,\\s-]*)\\)$`);

function parseRequirement(text: string): LabelRequirement | undefined {
  const exists = EXISTS.exec(text);
  if (exists) return { key: exists[2], negated: exists[1] === '!' };
  const match = EQUALS.exec(text) ?? IN_SET.exec(text);
  if (!match) return undefined;
  const values = match[3].split(',').map((value) => value.trim());
  return { key: match[1], values, negated: match[2] === '!=' || match[2] === 'notin' };
}

export function parseLabelSelector(text: string): LabelRequirement[] | undefined {
  const requirements = (text.match(/(?:[^,(]|\([^)]*\)?)+/g) ?? ['']).map((part) => parseRequirement(part.trim()));
  return requirements.every((requirement) => requirement !== undefined) ? requirements : undefined;
}

export function matchesLabels(
  selector: readonly LabelRequirement[],
  labels: Readonly<Record<string, unknown>>,
): boolean {
  return selector.every(({ key, values, negated }) => {
    const holds = Object.hasOwn(labels, key) && (!values || values.some((value) => value === labels[key]));
    return holds !== negated;
  });
}
