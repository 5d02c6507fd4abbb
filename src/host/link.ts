import { createSocket } from 'node:dgram';
import { DNS_PORT, familyOf, withPrefix } from '../base/address.js';
import { CommandFailed, type Run } from './run.js';

/** Calico already leaves this name out of its address detection. */
export const DEFAULT_LINK = 'nodelocaldns';

export interface LinkState {
  readonly name: string;
  readonly up: boolean;
  readonly kind: string | undefined;
  readonly addresses: readonly string[];
}

interface IpLink {
  ifname?: string;
  flags?: string[];
  linkinfo?: { info_kind?: string };
  addr_info?: { local?: string }[];
}

export async function readLinks(run: Run): Promise<LinkState[]> {
  const links: IpLink[] = JSON.parse(await run('ip', ['-json', '-details', 'address', 'show']));
  return links.map(({ ifname = '', flags = [], linkinfo, addr_info = [] }) => ({
    name: ifname,
    up: flags.includes('UP'),
    kind: linkinfo?.info_kind,
    addresses: addr_info.flatMap(({ local }) => local ?? []),
  }));
}

interface DesiredLink {
  readonly name: string;
  readonly addresses: readonly string[];
  /** Addresses that an earlier configuration added. Others on the link may be another agent's, and stay. */
  readonly obsolete: readonly string[];
}

/** The arguments of each `ip` command that is needed; none if all is as desired. */
export function planLink(links: readonly LinkState[], { name, addresses, obsolete }: DesiredLink): string[][] {
  const link = links.find((candidate) => candidate.name === name);
  // An address on another interface is local already.
  const missing = addresses.filter((address) => !links.some((other) => other.addresses.includes(address)));
  if (!link && missing.length === 0) return [];
  return [
    ...(link ? [] : [['link', 'add', name, 'type', 'dummy']]),
    ...(link?.up ? [] : [['link', 'set', name, 'up']]),
    ...missing.map((address) => [
      'address',
      'replace',
      withPrefix(address),
      'dev',
      name,
      ...(familyOf(address) === 6 ? ['nodad'] : []),
    ]),
    ...obsolete
      .filter((address) => link?.addresses.includes(address))
      .map((address) => ['address', 'del', withPrefix(address), 'dev', name]),
  ];
}

export async function applyLinkPlan(run: Run, plan: readonly string[][]): Promise<void> {
  // An overlapping agent may have just made the same change.
  const tolerateRace = (error: unknown): void => {
    if (!(error instanceof CommandFailed && /File exists|Cannot assign|Address not found/.test(error.message)))
      throw error;
  };
  const [creation, additions, removals] = [['add'], ['set', 'replace'], ['del']].map((verbs) =>
    plan.filter(([, verb]) => verbs.includes(verb)),
  );
  for (const args of creation) {
    await run('ip', args)
      .catch((error) => {
        // Some kernels have no dummy type. An empty bridge holds addresses just as well.
        if (!/Unknown device type|not supported/i.test(error.message)) throw error;
        return run('ip', [...args.slice(0, -1), 'bridge']);
      })
      .catch(tolerateRace);
  }
  // These commands cannot lose a race, so they share one process, which saves the start 10 ms.
  if (additions.length > 0) await run('ip', ['-batch', '-'], additions.map((args) => `${args.join(' ')}\n`).join(''));
  for (const args of removals) await run('ip', args).catch(tolerateRace);
}

/** Returns undefined if there is no such link. */
export function isUp(run: Run, name: string): Promise<boolean | undefined> {
  return run('ip', ['-json', 'link', 'show', 'dev', name]).then(
    (text) => (JSON.parse(text) as IpLink[])[0]?.flags?.includes('UP'),
    () => undefined,
  );
}

/**
 * The kernel picks a destination as its own source only if the address is local. Asking that sends no packet and
 * starts no process. Listing the node's addresses instead would hold up queries where IPVS has added thousands.
 */
export async function areLocal(addresses: readonly string[]): Promise<boolean> {
  const isLocal = (address: string): Promise<boolean> => {
    const socket = createSocket(`udp${familyOf(address)}`);
    return new Promise<boolean>((resolve) => {
      socket.on('error', () => resolve(false));
      socket.on('connect', () => resolve(socket.address().address === address)).connect(DNS_PORT, address);
    }).finally(() => socket.close());
  };
  return (await Promise.all(addresses.map(isLocal))).every(Boolean);
}
