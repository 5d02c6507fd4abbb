import { STATUS_LOG_PERIOD_MS } from '../admin/logged-status.js';
import type { Failure } from '../admin/status.js';
import { OperatorError } from '../base/errors.js';
import { type Fields, isFields, parseJson } from '../base/fields.js';
import { LineReader } from '../base/text.js';
import { MIB } from '../base/units.js';
import type { Agent } from './agents.js';
import { failureOf } from './fan-out.js';
import type { Fleet } from './fleet.js';

export interface LogRecord {
  readonly time: number;
  readonly fields: Fields;
}

/** A log whose agent runs has a status within this time, unless kubelet has begun a new file since. */
export const STATUS_WINDOW_MS = STATUS_LOG_PERIOD_MS + 60_000;
/** A server begins each of its records so. A line of text begins with its level, whatever a pod has asked for. */
const RECORD = /^\{"time":"([^"]+)","level":"INFO","log":"(status|history|audit)"/;

/** Yields the records that a server has logged in the last `windowMs`. This takes only the right to read `pods/log`. */
export async function* recordsOf(fleet: Fleet, agent: Agent, windowMs: number): AsyncGenerator<LogRecord> {
  const reader = new LineReader();
  for await (const piece of fleet.log(agent, windowMs)) {
    for (const line of reader.push(piece)) {
      const time = Date.parse(RECORD.exec(line)?.[1] ?? '');
      const fields = Number.isNaN(time) ? undefined : parseJson(line);
      if (isFields(fields)) yield { time, fields };
    }
    if (reader.rest.length > 4 * MIB) throw new OperatorError('its log has a line of over 4 MiB');
  }
}

/** If the log cannot be read either, the error gives both reasons. */
export function insteadOf<T>(first: Failure, fromLog: Promise<T>): Promise<T> {
  return fromLog.catch((error) => {
    const second = failureOf(error);
    throw new OperatorError(
      `${first.reason}, and ${second.reason}`,
      first.kind === 'forbidden' ? second.kind : first.kind,
    );
  });
}

/** The age is by this machine's clock, which may be behind the node's. */
export const secondsSince = (time: number): number => Math.max(Math.round((Date.now() - time) / 1000), 0);
