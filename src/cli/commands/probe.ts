import { askAgent, streamFromAgent } from '../../admin/client.js';
import { errorCodeOf, messageOf } from '../../base/errors.js';
import { parseJson } from '../../base/fields.js';
import type { FlagsOf } from '../flags.js';
import { paint, printLines } from '../output.js';
import { stateDirOf } from '../state-dir.js';

const TIMEOUT_MS = 2000;

/** Prints what src/base/native/probe.c prints. */
async function relay(results: AsyncIterable<unknown>): Promise<number> {
  const print = (line: object) => new Promise((resolve) => process.stdout.write(`${JSON.stringify(line)}\n`, resolve));
  try {
    for await (const result of results) await print({ result });
    return 0;
  } catch (error) {
    await print({ error: messageOf(error), code: errorCodeOf(error) });
    return 1;
  }
}

/** In a rolling update two agents share every port, so only this container's own socket describes this pod. */
export async function run(flags: FlagsOf<'probe'>): Promise<number> {
  const target = { stateDir: stateDirOf(flags), ownOnly: true, timeoutMs: flags.timeout ?? TIMEOUT_MS };
  const input = flags.untilEof ? process.stdin.on('end', () => process.exit(0)) : undefined;
  if (flags.send !== undefined) return relay(streamFromAgent(target, Object(parseJson(flags.send)), input));
  const reasons = await askAgent<string[]>(target, { command: 'ready' });
  printLines([paint(undefined, reasons.length === 0 ? 'ready' : `not ready: ${reasons.join('; ')}`)]);
  return flags.live || reasons.length === 0 ? 0 : 1;
}
