import { formatEndpoint } from '../base/address.js';
import { pushTo } from '../base/lists.js';
import { listSome } from '../base/text.js';
import type { Server } from '../config/model.js';
import { listenersToServe } from '../plan/routing.js';
import type { Settings } from '../plan/settings.js';
import { withoutDot } from '../wire/name.js';
import type { Applier } from './apply.js';

const MAX_ZONES_NAMED = 3;
const SPARES = { pod: 'a pod of cluster DNS', 'kube-dns': 'kube-dns' };

/** Returns the function that says what an upstream's address is to this server. */
export function upstreamRoles({ serving, clusterDns }: Applier, { follow }: Settings): (address: string) => string {
  const roles = new Map<string, string>();
  const zones = new Map<string, string[]>();
  const name = (servers: readonly Server[], role: string): void => {
    for (const server of servers.filter((each) => !roles.has(formatEndpoint(each))))
      roles.set(formatEndpoint(server), server.spare ? SPARES[server.spare] : role);
  };
  name(clusterDns ?? serving?.plan.clusterDns?.servers ?? [], 'cluster DNS');
  name(follow.kubeDns, 'CoreDNS');
  for (const { config, destinations } of serving ? listenersToServe(serving.plan).flatMap((each) => each.zones) : []) {
    const targets = config.forwards.flatMap(({ from, to }) => to.map((target) => ({ from, target })));
    for (const [index, { from, target }] of targets.entries()) {
      const servers = serving?.lists.get(destinations[index])?.servers ?? [];
      if (target.kind === 'server')
        pushTo(zones, formatEndpoint(target), withoutDot(from === '.' ? config.name : from));
      else if (target.kind === 'cluster') name(servers, 'cluster DNS');
      else name(servers, `a name server of ${target.kind === 'node' ? 'the node' : target.path}`);
    }
  }
  return (address) => {
    const served = [...new Set(zones.get(address))];
    return (
      roles.get(address) ??
      `a server of the ${served.length > 1 ? 'zones' : 'zone'} ${listSome(served, MAX_ZONES_NAMED)}`
    );
  };
}
