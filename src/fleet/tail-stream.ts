import type { TailLine } from '../admin/commands.js';
import { recordOf, type TailRecord } from '../admin/tail-record.js';
import { systemClock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { LineReader } from '../base/text.js';
import { MIB } from '../base/units.js';
import type { TailFilter } from '../telemetry/tail.js';
import type { Agent } from './agents.js';
import { type Fleet, faultOf, readAnswer } from './fleet.js';

export interface TailSink {
  /** No more is read from the node until the promise resolves, which makes its agent skip queries rather than queue them. */
  onRecord(record: TailRecord): Promise<void>;
  onSkipped(count: number): void;
}

/** Resolves once the node streams the queries that pass the filter. `ended` then says why it has stopped. */
export async function openTail(
  fleet: Fleet,
  agent: Agent,
  filter: TailFilter,
  sink: TailSink,
  abort: AbortSignal,
): Promise<{ ended: Promise<unknown> }> {
  const timeout = new AbortController();
  const cancel = systemClock.after(fleet.timeoutMs, () => timeout.abort(fleet.timedOut()));
  const reader = new LineReader();
  let own = new Set<string>();
  let written = Promise.resolve();
  return new Promise<{ ended: Promise<unknown> }>((resolve, reject) => {
    const onStdout = (text: string): Promise<void> => {
      if (reader.rest.length > MIB) throw new OperatorError('it sent a line of over 1 MiB');
      for (const line of reader.push(text)) {
        const { event, skipped, ownAddresses } = readAnswer<{ result: TailLine }>(line).result;
        if (ownAddresses) own = new Set(ownAddresses);
        if (skipped > 0) sink.onSkipped(skipped);
        if (event) written = written.then(() => sink.onRecord(recordOf(event, own)));
        else resolve({ ended });
      }
      return written;
    };
    const signal = AbortSignal.any([abort, timeout.signal]);
    const ended = fleet.relay(agent, { command: 'tail', filter }, { signal, holdStdin: true, onStdout }).then(
      (exit) => (exit.exitCode === 0 ? new OperatorError('the agent has stopped', 'not-running') : faultOf(exit)),
      (error) => error,
    );
    void ended.then(reject);
  }).finally(cancel);
}
