import { once } from 'node:events';
import type { TailRecord } from '../admin/tail-record.js';
import { jsonText } from '../base/text.js';
import { wrap } from './layout.js';
import { milliseconds, paint, type Tone } from './output.js';

const MAX_ANSWERS_SHOWN = 4;
const TONES = new Map<string, Tone | undefined>([
  ['NOERROR', undefined],
  ['NXDOMAIN', 'yellow'],
]);

function describe(record: TailRecord, asker: string): string {
  const { answers, rcode } = record;
  const origin = `${record.stale ? 'stale ' : ''}${record.via ?? (record.source || 'server')}`;
  const data = answers.slice(0, MAX_ANSWERS_SHOWN).map((answer) => answer.split(' ').slice(4).join(' '));
  const detail = record.error ?? data.join(', ') + (answers.length > MAX_ANSWERS_SHOWN ? ', ...' : '');
  return [
    paint('dim', new Date(record.time).toISOString().slice(11, 23)),
    paint(undefined, `${asker} ${record.protocol} ${record.type} ${record.name}`),
    paint(TONES.has(rcode) ? TONES.get(rcode) : 'red', rcode),
    paint('dim', `${origin} ${milliseconds(record.durationMs)}`),
    paint(undefined, detail),
  ]
    .join(' ')
    .trimEnd();
}

let drained: Promise<unknown> | undefined;

/** Waiting for the reader here makes the agent skip events, instead of this process hoarding them. */
export async function printTailLine(record: TailRecord, asker: string, asJson = false): Promise<void> {
  if (process.stdout.write(`${asJson ? jsonText(record) : wrap(describe(record, asker)).join('\n')}\n`)) return;
  // The streams of many nodes share one listener.
  drained ??= once(process.stdout, 'drain');
  await drained;
  drained = undefined;
}
