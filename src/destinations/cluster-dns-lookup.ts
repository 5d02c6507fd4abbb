import { hostname } from 'node:os';
import { type Endpoint, familyOf, ipFromBytes, isLoopback, isWildcard } from '../base/address.js';
import { quickHash } from '../base/digest.js';
import type { Outcome } from '../transport/transport.js';
import type { Question, ResourceRecord } from '../wire/message.js';
import { isWithin, labelsBelow, type Name, reverseName, under } from '../wire/name.js';
import { CLASS_IN, isConclusive, RCODE_MASK, Type } from '../wire/protocol.js';
import { addressType, targetOf } from '../wire/records.js';
import type { KnownService } from './cluster-dns-file.js';

// The agent asks cluster DNS for cluster DNS's own addresses, so it needs no access to the API server. The PTR record of
// the given address names the Service, and the headless Service with that name and the ending `-pods` lists its pods.

export type AskServer = (server: Endpoint, question: Question) => Promise<Outcome>;

/** This many pods outlast the loss of two, and are few enough for the kernel to get past them all quickly. */
const MAX_PODS = 3;

export const podsNameOf = (service: Name): Name => service.replace('.', '-pods.');

/** The records from the first server that knows whether there are any, or undefined if none does. */
async function lookUp(
  ask: AskServer,
  servers: readonly Endpoint[],
  name: Name,
  type: number,
): Promise<ResourceRecord[] | undefined> {
  for (const server of servers) {
    const reply = await ask(server, { name, type, class: CLASS_IN });
    if (reply instanceof Error) continue;
    if (isConclusive(reply.flags & RCODE_MASK))
      return reply.answers.filter((record) => record.type === type && record.name.toLowerCase() === name);
  }
  return undefined;
}

/** Each node has a lasting order of its own, which spreads the nodes over the pods. */
function choosePods(addresses: readonly string[]): string[] {
  const rank = (address: string): number => quickHash(`${hostname()} ${address}`);
  return addresses.toSorted((left, right) => rank(left) - rank(right)).slice(0, MAX_PODS);
}

async function findName(ask: AskServer, servers: readonly Endpoint[], address: string, domain: Name) {
  const names = (await lookUp(ask, servers, reverseName(address), Type.PTR))?.map((it) => targetOf(it).toLowerCase());
  const services = under(domain, 'svc');
  return names?.find((name) => isWithin(name, services) && labelsBelow(name, services).length === 2);
}

/**
 * Returns the Service that had the given address, as it is now, or `before` if nothing can be learned.
 * @param servers Any member of cluster DNS can name the others.
 */
export async function findService(
  ask: AskServer,
  servers: readonly Endpoint[],
  { given, domain }: { given: string; domain: Name },
  before: KnownService | undefined,
): Promise<KnownService | undefined> {
  const name = before?.name ?? (await findName(ask, servers, given, domain));
  if (!name) return undefined;
  const addressesOf = async (owner: Name) =>
    (await lookUp(ask, servers, owner, addressType(given)))
      ?.filter(({ data }) => data.length === (familyOf(given) === 4 ? 4 : 16))
      .map(({ data }) => ipFromBytes(Buffer.from(data, 'latin1')))
      .filter((address) => !isLoopback(address) && !isWildcard(address));
  const [service, pods, kubeDns] = await Promise.all(
    [name, podsNameOf(name), under(domain, 'kube-dns.kube-system.svc')].map(addressesOf),
  );
  // While both Services are deleted, the last known pods are the only way to see them come back.
  const knowsPods = pods !== undefined && (pods.length > 0 || Boolean(service?.length));
  return {
    given,
    name,
    address: service?.at(0) ?? before?.address ?? given,
    pods: knowsPods ? choosePods(pods) : (before?.pods ?? []),
    kubeDns: kubeDns?.slice(0, 1) ?? before?.kubeDns ?? [],
  };
}
