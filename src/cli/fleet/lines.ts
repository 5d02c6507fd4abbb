import { describeSpan } from '../../base/text.js';
import { groupNodes, nameNodes } from '../../fleet/node-groups.js';
import { paint, section, type Tone } from '../output.js';

const MAX_GROUPS_SHOWN = 10;
const MAX_LINES_OF_TEXT = 3;

/** Nodes with the same text share an entry, so that the report on a large cluster fits a screen. */
export function nodeLines(pairs: Iterable<readonly [node: string, text: string]>, tone: Tone): string[] {
  const groups = groupNodes(pairs);
  const lines = groups.slice(0, MAX_GROUPS_SHOWN).flatMap(({ nodes, text }) => {
    const [first, ...rest] = text.split('\n');
    const more = rest.length >= MAX_LINES_OF_TEXT ? [`and ${rest.splice(MAX_LINES_OF_TEXT - 1).length} more`] : [];
    return [
      `  ${paint(tone, nameNodes(nodes))}: ${paint(undefined, first)}`,
      ...[...rest, ...more].map((line) => `    ${paint(undefined, line)}`),
    ];
  });
  const hidden = [...new Set(groups.slice(MAX_GROUPS_SHOWN).flatMap(({ nodes }) => nodes))];
  return hidden.length > 0 ? [...lines, `  ${paint(tone, nameNodes(hidden))}: more, which --json shows`] : lines;
}

/** Says which pods were read through their logs, and how old those readings are. */
export function readFromLogLines(pods: readonly { name: string; loggedSecondsAgo?: number | undefined }[]): string[] {
  const ages = pods.flatMap(({ name, loggedSecondsAgo: seconds }) => (seconds === undefined ? [] : { name, seconds }));
  const oldestFirst = ages
    .sort((a, b) => b.seconds - a.seconds)
    .map(({ name, seconds }) => `${name} ${describeSpan(1000 * seconds)} ago`);
  return ages.length > 0 ? [paint('yellow', `Read from logs, as last written: ${nameNodes(oldestFirst)}`)] : [];
}

export function skippedLines(unchecked: readonly { check: string; reason: string }[]): string[] {
  const lines = unchecked.map(({ check, reason }) => paint(undefined, `  ${check}: ${reason}`));
  return section('Not checked', lines);
}
