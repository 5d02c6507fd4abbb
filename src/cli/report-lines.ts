import type { Results } from '../diagnose/report.js';
import { hang } from './layout.js';
import { type Line, paint, type Tone } from './output.js';

const LABEL_WIDTH = 9;
const MARGIN = ' '.repeat(LABEL_WIDTH);

const label = (tone: Tone, word: string): string => paint(tone, word) + MARGIN.slice(word.length);

function fixLines(fix: string): Line[] {
  const [advice, ...toPaste] = fix.split('\n').map((line) => paint(undefined, line));
  return [...hang(MARGIN, `Fix: ${advice}`), ...toPaste.map((line) => ({ verbatim: MARGIN + line }))];
}

export function reportLines({ passed, unchecked, findings }: Results): Line[] {
  return [
    ...passed.flatMap((message) => hang(label('green', 'ok'), paint(undefined, message))),
    ...unchecked.flatMap(({ check, reason }) =>
      hang(label('yellow', 'skipped'), paint(undefined, `${check}: ${reason}`)),
    ),
    ...findings.flatMap(({ message, fix }) => [
      ...hang(label('red', 'FOUND'), paint('bold', message)),
      ...fixLines(fix),
    ]),
  ];
}
