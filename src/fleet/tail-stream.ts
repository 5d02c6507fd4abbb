import { systemClock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { parseJson } from '../base/fields.js';
import { LineReader } from '../base/text.js';
import { MIB } from '../base/units.js';
import type { TailEvent } from '../telemetry/tail.js';
import type { Agent } from './agents.js';
import { type Fleet, faultOf, readAnswer } from './fleet.js';

/** `neardns tail --json` prints one record on each line. */
export interface TailRecord extends Omit<TailEvent, 'reply'> {
  readonly answers: readonly string[];
  /** The client's address is one of the node's own. */
  readonly ownAddress?: true;
}

/** `neardns tail --json` prints notices on standard error. The first says that the stream has begun. */
export interface TailNotice {
  readonly skipped: number;
  readonly message: string;
}

export interface TailSink {
  /** No more is read from the node until the promise resolves, which makes its agent skip queries rather than queue them. */
  onRecord(record: TailRecord): Promise<void>;
  onSkipped(count: number): void;
}

/** A runtime leaves a command running when its client has gone, so the remote `tail` must end with its standard input. */
const TAIL = ['neardns', 'tail', '--json', '--until-eof'];

/** Resolves once the node streams the queries that pass the flags in `filter`. `ended` then says why it has stopped. */
export async function openTail(
  fleet: Fleet,
  agent: Agent,
  filter: readonly string[],
  sink: TailSink,
  abort: AbortSignal,
): Promise<{ ended: Promise<unknown> }> {
  await fleet.checkVersion(agent);
  const timeout = new AbortController();
  const cancel = systemClock.after(fleet.timeoutMs, () => timeout.abort(fleet.timedOut()));
  const [records, notices] = [new LineReader(), new LineReader()];
  const linesOf = (reader: LineReader, text: string): string[] => {
    if (reader.rest.length > MIB) throw new OperatorError('it sent a line of over 1 MiB');
    return reader.push(text);
  };
  let written = Promise.resolve();
  const onStdout = (text: string): Promise<void> => {
    for (const line of linesOf(records, text)) {
      const record = readAnswer<TailRecord>(line);
      written = written.then(() => sink.onRecord(record));
    }
    return written;
  };
  return new Promise<{ ended: Promise<unknown> }>((resolve, reject) => {
    const onStderr = (text: string): void => {
      for (const line of linesOf(notices, text)) {
        const { skipped }: Partial<TailNotice> = Object(parseJson(line));
        if (skipped === 0) resolve({ ended });
        else if (skipped) sink.onSkipped(skipped);
      }
    };
    const signal = AbortSignal.any([abort, timeout.signal]);
    const ended = fleet
      .stream(agent, [...TAIL, ...filter], { signal, holdStdin: true, onStdout, onStderr })
      .then(faultOf, (error) => error);
    void ended.then(reject);
  }).finally(cancel);
}
