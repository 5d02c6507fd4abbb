import { systemClock, within } from '../base/clock.js';
import { Log } from '../base/log.js';
import { Metrics } from '../telemetry/metrics.js';
import { reportPanic } from '../telemetry/runtime.js';
import { Daemon } from './daemon.js';
import { governYoungGeneration } from './memory.js';
import type { Settings } from './settings.js';

/** After the lameduck period. Well within the 30 s that kubelet allows by default. */
const STOP_DEADLINE_MS = 10_000;
const LOG_DEADLINE_MS = 500;
/** Twice what a node usually holds. */
const BUSY_CACHE_ENTRIES = 20_000;

function deferred(): { promise: Promise<void>; resolve(): void } {
  let resolve = (): void => undefined;
  const promise = new Promise<void>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Serves until a signal asks it to stop. Signals may come in any order and at any time, even during the start. */
export async function serve(settings: Settings): Promise<void> {
  const clock = systemClock;
  const log = new Log(process.stdout, clock);
  const runtime = { clock, log, metrics: new Metrics() };
  const daemon = new Daemon(settings, runtime);

  const stopRequest = deferred();
  const hurry = deferred();
  let stopping = false;
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGQUIT']) {
    process.on(signal, () => {
      // Only Kubernetes needs the lameduck period; a person at a terminal, or a second signal, does not want it.
      if (stopping || signal !== 'SIGTERM') hurry.resolve();
      if (!stopping) log.info(`${signal}: stopping`);
      stopping = true;
      stopRequest.resolve();
    });
  }
  for (const signal of ['SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => void daemon.reload());
  process.on('uncaughtException', (error) => reportPanic(runtime, error));
  process.on('unhandledRejection', (error) => reportPanic(runtime, error));

  try {
    // A record engine has a whole cluster to load.
    const hasEngine = settings.role === 'resolver' || settings.embedded;
    governYoungGeneration(() => hasEngine || daemon.assembly.store.size > BUSY_CACHE_ENTRIES);
    await daemon.start();
    await stopRequest.promise;
    const stopped = await within(clock, daemon.lameduckMs + STOP_DEADLINE_MS, daemon.stop(hurry.promise));
    if (!stopped) log.error('stopping took too long; exiting anyway');
  } finally {
    await within(clock, LOG_DEADLINE_MS, log.drained());
  }
}
