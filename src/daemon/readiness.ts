import type { HostFault } from '../host/status.js';
import type { Metrics } from '../telemetry/metrics.js';

/** Each reason why a server is not ready, by the `reason` label of its metric. Those that do not apply are undefined. */
export type NotReady = Record<'phase' | 'configuration' | 'records', string | undefined> &
  Partial<Record<HostFault | 'pods', string | undefined>>;

export function exportReadiness(metrics: Metrics, reasons: () => NotReady): void {
  metrics.computed('neardns_not_ready', '1 for each reason why this server is not ready.', () =>
    Object.entries(reasons()).map(([reason, text]) => [{ reason }, Number(text !== undefined)]),
  );
}
