import { isWildcard, parseEndpoint } from '../base/address.js';
import { randomToken } from '../base/random.js';
import { listSome } from '../base/text.js';
import { isValidName, under, withoutDot } from '../wire/name.js';
import { isConclusive, RCODE_MASK, Type } from '../wire/protocol.js';
import { type Ask, messageIn } from './ask.js';
import type { SilentServer, Status } from './status.js';

// Only CoreDNS asks the servers that its Corefile names, so no health check of ours sees them fail.

const MAX_ROUTES = 25;

/** The address at which this machine reaches the pods' listener. */
export function podListenerOf({ listeners }: Status): string | undefined {
  const address = listeners.find(({ role }) => role === 'cluster')?.address;
  const endpoint = parseEndpoint(address ?? '');
  return endpoint && isWildcard(endpoint.address) ? `127.0.0.1:${endpoint.port}` : address;
}

/** The routes of the cluster's Corefile that lead to plain DNS servers. */
export function stubRoutesOf({ routes }: Status) {
  return routes
    .map(({ zones, from, servers = [] }) => ({ zones, from, servers: servers.filter((each) => !each.includes('/')) }))
    .filter(({ zones, servers }) => zones.length > 0 && servers.length > 0)
    .slice(0, MAX_ROUTES);
}

/** A server may be closed to nodes and open to CoreDNS. So its silence counts only if its zone fails, or its fellows answer. */
export async function findSilentServers(status: Status, ask: Ask): Promise<SilentServer[]> {
  const listener = podListenerOf(status);
  const found = stubRoutesOf(status).map(async ({ zones, from, servers }) => {
    const [zone] = zones;
    const replies = async (server: string): Promise<boolean> =>
      (await ask({ server, name: zone, type: Type.SOA })).reply !== undefined;
    const resolves = async (): Promise<boolean> => {
      const name = [under(zone, randomToken()), zone].find(isValidName) ?? zone;
      const message = listener ? messageIn(await ask({ server: listener, name, type: Type.A })) : undefined;
      return !listener || (message !== undefined && isConclusive(message.flags & RCODE_MASK));
    };
    // One lost datagram proves nothing.
    const twice = async (test: () => Promise<boolean>) => (await Promise.all([test(), test()])).includes(true);
    const [works, ...heard] = await Promise.all([twice(resolves), ...servers.map((it) => twice(() => replies(it)))]);
    const silent = works && !heard.includes(true) ? [] : servers.filter((_, index) => !heard[index]);
    return silent.map((address) => ({ address, zones, from: from.replace(/: forward: .*/, '') }));
  });
  return (await Promise.all(found)).flat();
}

export const describeSilentServer = ({ address, zones, from }: SilentServer): string =>
  `the server ${address} does not answer, and CoreDNS forwards ${listSome(zones.map(withoutDot), 3)} to it (${from})`;
