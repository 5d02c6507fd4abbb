import type { Status } from './status.js';

/** A server logs its status when that changes, and otherwise this often. */
export const STATUS_LOG_PERIOD_MS = 900_000;

/** The logged status leaves out the zones, routes and filters, of which there may be thousands. */
export function briefStatus(status: Status): Status {
  return {
    ...status,
    listeners: status.listeners.map((each) => ({ ...each, zones: [] })),
    zones: [],
    routes: [],
    filters: undefined,
  };
}
