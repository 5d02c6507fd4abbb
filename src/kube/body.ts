import { MIB } from '../base/units.js';

/** The limit applies to one watch event, or to one reply that is not a list. */
export const MAX_BODY_BYTES = 128 * MIB;

export async function readAll(body: AsyncIterable<string>): Promise<string> {
  let text = '';
  for await (const chunk of body) {
    text += chunk;
    if (text.length > MAX_BODY_BYTES) throw new Error(`the reply is over ${MAX_BODY_BYTES / MIB} MiB`);
  }
  return text;
}
