import type { Status } from '../app/status.js';
import { messageOf } from '../base/errors.js';
import { askAgent, NoAgent } from '../server/admin-client.js';

export type RunningAgent =
  | { readonly status: Status }
  /** `silent`: its socket is there, but it does not answer. */
  | { readonly status?: undefined; readonly reason: string; readonly silent: boolean };

export function findRunningAgent(stateDir: string): Promise<RunningAgent> {
  return askAgent<Status>({ stateDir, timeoutMs: 2000 }, { command: 'status' }).then(
    (status) => ({ status }),
    (error) => ({ reason: messageOf(error), silent: !(error instanceof NoAgent) }),
  );
}
