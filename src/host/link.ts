import { familyOf, localAddresses } from '../base/address.js';
import { OperatorError } from '../base/errors.js';
import { CommandFailed, type Run } from './run.js';

/** Calico already leaves this name out of its address detection. */
export const DEFAULT_LINK = 'nodelocaldns';
export const IPVS_LINK = 'kube-ipvs0';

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

export interface LinkWish {
  readonly name: string;
  readonly addresses: readonly string[];
  /** Addresses that an earlier configuration added. Others on the link may be another agent's, and stay. */
  readonly obsolete: readonly string[];
}

const withPrefix = (address: string): string => `${address}/${familyOf(address) === 4 ? 32 : 128}`;

export function refuseIpvsTakeover(links: readonly LinkState[], addresses: readonly string[]): void {
  const taken = links.find(({ name }) => name === IPVS_LINK)?.addresses.find((address) => addresses.includes(address));
  if (taken === undefined) return;
  throw new OperatorError(
    `cannot take over ${taken}: kube-proxy runs in IPVS mode and holds it on ${IPVS_LINK}, so its packets would never reach us. Listen on the link-local address only, and name that in kubelet's clusterDNS`,
  );
}

/** The arguments of each `ip` command that is needed; none if all is as wished. */
export function planLink(links: readonly LinkState[], { name, addresses, obsolete }: LinkWish): string[][] {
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
  const tolerateRace = (error: unknown): void => {
    if (!(error instanceof CommandFailed && /File exists/.test(error.message))) throw error;
  };
  for (const args of plan) {
    await run('ip', args)
      .catch((error) => {
        // Some kernels have no dummy type. An empty bridge holds addresses just as well.
        if (args.at(-1) !== 'dummy' || !/Unknown device type|not supported/i.test(error.message)) throw error;
        return run('ip', [...args.slice(0, -1), 'bridge']);
      })
      .catch(tolerateRace);
  }
}

/** A check that starts no process. It sees only links that are up and running, so a no must be confirmed. */
export function seemsToHave(addresses: readonly string[]): boolean {
  const present = localAddresses();
  return addresses.every((address) => present.includes(address));
}
