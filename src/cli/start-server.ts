import { systemClock } from '../base/clock.js';
import { OperatorError, UsageError } from '../base/errors.js';
import { Log } from '../base/log.js';
import type { Settings } from '../plan/settings.js';

/** The server's code is loaded only now, so that a dry run or `-help` does without it. */
export async function startServer(settings: Settings): Promise<number> {
  try {
    await (await import('../daemon/serve.js')).serve(settings);
    return 0;
  } catch (error) {
    if (settings.logFormat === 'text' || !(error instanceof OperatorError)) throw error;
    // A collector of JSON lines must also get the reason why the server did not start.
    const log = new Log(process.stderr, systemClock, settings.logFormat);
    for (const line of error.message.split('\n')) log.error(line);
    await log.drained();
    return error instanceof UsageError ? 2 : 1;
  }
}
