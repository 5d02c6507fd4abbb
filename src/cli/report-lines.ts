import type { Results } from '../diagnose/report.js';
import { paint } from './output.js';

export function reportLines({ passed, unchecked, findings }: Results): string[] {
  return [
    ...passed.map((message) => `${paint('green', 'ok')}       ${paint(undefined, message)}`),
    ...unchecked.map(
      ({ check, reason }) => `${paint('yellow', 'skipped')}  ${paint(undefined, `${check}: ${reason}`)}`,
    ),
    ...findings.flatMap(({ message, fix }) => [
      `${paint('red', 'FOUND')}    ${paint('bold', message)}`,
      ...`Fix: ${fix}`.split('\n').map((line) => `         ${paint(undefined, line)}`),
    ]),
  ];
}
