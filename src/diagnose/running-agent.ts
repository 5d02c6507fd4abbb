import { askStatus } from '../admin/client.js';
import type { Failure, Status } from '../admin/status.js';
import { errorCodeOf, messageOf } from '../base/errors.js';

export type RunningAgent =
  | { readonly status: Status; readonly failure?: undefined }
  | { readonly status?: undefined; readonly failure: Failure };

export function findRunningAgent(stateDir: string): Promise<RunningAgent> {
  return askStatus({ stateDir, timeoutMs: 2000 }).then(
    (status) => ({ status }),
    (error) => ({ failure: { kind: errorCodeOf(error), reason: messageOf(error) } }),
  );
}

/** An agent that does not answer still exists if its admin socket takes connections. */
export const agentExists = ({ failure }: RunningAgent): boolean =>
  failure?.kind !== 'not-running' && failure?.kind !== 'unreachable';
