import { systemClock, within } from '../base/clock.js';
import { Log } from '../base/log.js';
import { runCommand } from '../host/run.js';
import { claimForNodeService, refuseBesideNodeService } from '../host/sole-owner.js';
import type { Settings } from '../plan/settings.js';
import { Metrics } from '../telemetry/metrics.js';
import { reportPanic } from '../telemetry/runtime.js';
import { compileSooner } from './compilers.js';
import { Daemon } from './daemon.js';
import { governYoungGeneration } from './memory.js';
import { openPlatform } from './platform.js';
import { reportToSystemd } from './systemd.js';

/** The deadline counts from the end of the lameduck period, and is well within kubelet's default of 30 s. */
const STOP_DEADLINE_MS = 10_000;
const LOG_DEADLINE_MS = 500;
/** A node counts as busy when its cache holds twice the usual number of entries. */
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
  const { nodeService } = settings;
  if (nodeService) await claimForNodeService(runCommand);
  else if (settings.host) await refuseBesideNodeService(runCommand);
  const clock = systemClock;
  const log = new Log(process.stdout, clock, settings.logFormat);
  const runtime = { clock, log, metrics: new Metrics() };
  const served = {
    whyNotReady: () => daemon.whyNotReady(),
    canAnswer: () => daemon.canAnswer(),
    pods: () => daemon.applier.pods,
  };
  const daemon: Daemon = new Daemon(settings, await openPlatform(settings, served, runtime), runtime);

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
    // A process with a record engine always counts as busy, because it has a whole cluster to load.
    const hasEngine = settings.role === 'resolver' || settings.embedded;
    governYoungGeneration(() => hasEngine || daemon.applier.store.size > BUSY_CACHE_ENTRIES, clock);
    await daemon.start();
    compileSooner();
    const stopReporting = nodeService ? await reportToSystemd(daemon, runtime) : undefined;
    await stopRequest.promise;
    stopReporting?.();
    const stopped = await within(clock, daemon.lameduckMs + STOP_DEADLINE_MS, daemon.stop(hurry.promise));
    if (!stopped) log.error('stopping took too long; exiting anyway');
  } finally {
    await within(clock, LOG_DEADLINE_MS, log.drained());
  }
}
