import type { TailEvent } from '../telemetry/tail.js';
import { describeAnswers } from '../wire/record-text.js';

/** `neardns tail --json` prints one record on each line. */
export interface TailRecord extends Omit<TailEvent, 'reply'> {
  readonly answers: readonly string[];
  /** The client's address is one of the node's own. */
  readonly ownAddress?: true | undefined;
}

/** The reader decodes each reply, so that the agent does not have to. */
export function recordOf({ reply, ...fields }: TailEvent, ownAddresses: ReadonlySet<string>): TailRecord {
  const answers = describeAnswers(Buffer.from(reply, 'base64'));
  return { ...fields, answers, ownAddress: ownAddresses.has(fields.client) || undefined };
}
