import type { Cancel, Clock } from '../base/clock.js';
import { recentSubjectOf, type StampTable, serviceKey } from '../cluster/subjects.js';
import type { ServerDiscovery } from '../destinations/server-discovery.js';
import { labelsOf } from '../wire/name.js';

const CHECK_MS = 1000;

/** Looks cluster DNS up again when a push says that its Service or its pods have changed. */
export function watchClusterDns(list: ServerDiscovery, table: StampTable, clock: Clock): Cancel {
  let seen = '';
  return clock.every(CHECK_MS, () => {
    const subjects = list.serviceNames
      .map(labelsOf)
      .map(([name, namespace]) => recentSubjectOf(serviceKey(namespace, name)));
    const digests = subjects.map((subject) => table.digestOf(subject)).join();
    if (digests !== seen) list.expectChange();
    seen = digests;
  });
}
