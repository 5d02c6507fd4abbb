import { once } from 'node:events';
import type { AdminRequest, TailLine } from '../../app/admin.js';
import { OperatorError } from '../../base/errors.js';
import { streamFromAgent } from '../../server/admin-client.js';
import type { TailEvent } from '../../telemetry/tail.js';
import { describeAnswers } from '../../wire/record-text.js';
import type { FlagsOf } from '../flags.js';
import { milliseconds, paint, type Tone } from '../output.js';
import { stateDirOf } from '../state-dir.js';

const MAX_ANSWERS_SHOWN = 4;

function describe(event: Omit<TailEvent, 'reply'>, answers: readonly string[]): string {
  const tones: Record<string, Tone | undefined> = { NOERROR: undefined, NXDOMAIN: 'yellow' };
  const origin = `${event.stale ? 'stale ' : ''}${event.via ?? (event.source || 'server')}`;
  const data = answers.slice(0, MAX_ANSWERS_SHOWN).map((record) => record.split(' ').slice(4).join(' '));
  const detail = event.error ?? data.join(', ') + (answers.length > MAX_ANSWERS_SHOWN ? ', ...' : '');
  return [
    paint('dim', new Date(event.time).toISOString().slice(11, 23)),
    `${event.client} ${event.protocol} ${event.type} ${paint(undefined, event.name)}`,
    paint(event.rcode in tones ? tones[event.rcode] : 'red', event.rcode),
    paint('dim', `${origin} ${milliseconds(event.durationMs)}`),
    paint(undefined, detail),
  ]
    .join(' ')
    .trimEnd();
}

export async function run(flags: FlagsOf<'tail'>): Promise<number> {
  const { client, name, rcode } = flags;
  const request: AdminRequest = { command: 'tail', filter: { client, name, rcode } };
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  for await (const { event, skipped } of streamFromAgent<TailLine>({ stateDir: stateDirOf(flags) }, request)) {
    if (skipped > 0) process.stderr.write(`(${skipped} queries were left out: this reader is too slow)\n`);
    if (!event) {
      process.stderr.write('Waiting for queries. Ctrl-C ends this.\n');
      continue;
    }
    const { reply, ...fields } = event;
    const answers = describeAnswers(Buffer.from(reply, 'base64'));
    const line = flags.json ? JSON.stringify({ ...fields, answers }) : describe(fields, answers);
    // Waiting here makes the agent skip events, instead of this process hoarding them.
    if (!process.stdout.write(`${line}\n`)) await once(process.stdout, 'drain');
  }
  throw new OperatorError('the agent has stopped');
}
