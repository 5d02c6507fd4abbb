import { type Endpoint, formatEndpoint, isWildcard } from '../base/address.js';
import type { Cancel } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { HEALTH_CHECK_NAME } from '../config/defaults.js';
import { runCommand } from '../host/run.js';
import type { Runtime } from '../telemetry/runtime.js';
import { askOnce } from '../transport/ask-once.js';
import { CLASS_IN, Type } from '../wire/protocol.js';
import type { Daemon } from './daemon.js';

/** Two checks in a row may fail before systemd's watchdog runs out. */
const CHECKS_PER_PERIOD = 4;
const QUESTION = { name: HEALTH_CHECK_NAME, type: Type.A, class: CLASS_IN };

function addressToAsk({ address, port }: Endpoint): Endpoint {
  if (!isWildcard(address)) return { address, port };
  return { address: address === '::' ? '::1' : '127.0.0.1', port };
}

/** Any reply counts, because a restart would not mend an upstream, and would lose the cache that stands in for it. */
async function whyNotServing(daemon: Daemon, timeoutMs: number, { clock }: Runtime): Promise<string | undefined> {
  const faults = await Promise.all(
    daemon.servingListeners().map(async (listener) => {
      const query = { server: addressToAsk(listener), question: QUESTION, protocol: 'udp', timeoutMs } as const;
      return (await askOnce(query, clock)) instanceof Error ? `${formatEndpoint(listener)} does not answer` : undefined;
    }),
  );
  // Without the lease, a reply came from the fallback.
  return faults.find((fault) => fault !== undefined) ?? daemon.leaseFault();
}

/** Tells systemd that the start is over, and then feeds its watchdog for as long as every listener answers. */
export async function reportToSystemd(daemon: Daemon, runtime: Runtime): Promise<Cancel | undefined> {
  const { clock, log } = runtime;
  const notify = (message: string) => {
    const reasons = daemon.whyNotReady();
    const status = reasons.length === 0 ? 'ready' : `not ready: ${reasons.join('; ').replaceAll('\n', ' ')}`;
    return runCommand('systemd-notify', [message, `STATUS=${status}`]).catch((error) =>
      log.limited('ERROR', 'systemd', () => `cannot report to systemd: ${messageOf(error)}`),
    );
  };
  // An agent that is not ready still fails open, so kubelet need not wait any longer.
  await notify('READY=1');

  const periodMs = Number(process.env.WATCHDOG_USEC) / 1000;
  if (!(periodMs > 0)) return undefined;
  return clock.every(periodMs / CHECKS_PER_PERIOD, async () => {
    const fault = await whyNotServing(daemon, periodMs / 2, runtime);
    if (fault) log.error(`${fault}; systemd restarts the agent if that lasts for ${periodMs / 1000}s`);
    else await notify('WATCHDOG=1');
  });
}
