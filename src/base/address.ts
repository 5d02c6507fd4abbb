import { BlockList, isIPv4, isIPv6, SocketAddress } from 'node:net';
import { networkInterfaces } from 'node:os';
import { parseWhole } from './units.js';

export const DNS_PORT = 53;

/** An address in canonical text, or '' for every address of the machine. */
export interface Endpoint {
  readonly address: string;
  readonly port: number;
  /** This flag makes 0.0.0.0 take IPv6 too, as it does in a Corefile. */
  readonly bothFamilies?: boolean;
}

export type Family = 4 | 6;

export function familyOf(address: string): Family {
  return address.includes(':') ? 6 : 4;
}

/** The one spelling of an IP address, or undefined if it is none. Scopes (`%eth0`) are not addresses. */
export function canonicalIp(text: string): string | undefined {
  if (isIPv4(text)) return text;
  // Node's pattern for IPv6 takes 10 ms of a start to compile, and every such address has two colons.
  if (!/:.*:/.test(text) || text.includes('%') || !isIPv6(text)) return undefined;
  return new SocketAddress({ address: text, family: 'ipv6' }).address;
}

export interface Network {
  readonly address: string;
  readonly bits: number;
}

/** Reads a network in CIDR form, or a single address. */
export function parseNetwork(text: string): Network | undefined {
  const [written, length, extra] = text.split('/');
  const address = canonicalIp(written);
  if (!address || extra !== undefined) return undefined;
  const most = familyOf(address) === 4 ? 32 : 128;
  const bits = length === undefined ? most : parseWhole(length, 0, most);
  return bits === undefined ? undefined : { address, bits };
}

/** The network of this address alone, in CIDR form. */
export const withPrefix = (address: string): string => `${address}/${familyOf(address) === 4 ? 32 : 128}`;

/** Tells whether an address lies in a network in CIDR form. Other text holds no address. */
export function inNetwork(address: string, text: string): boolean {
  const network = parseNetwork(text);
  if (!network || familyOf(network.address) !== familyOf(address)) return false;
  const list = new BlockList();
  list.addSubnet(network.address, network.bits, `ipv${familyOf(address)}`);
  return list.check(address, `ipv${familyOf(address)}`);
}

/** Reads `IP`, `IP:PORT`, `[IPv6]:PORT` or `:PORT`. */
export function parseEndpoint(text: string, defaultPort = DNS_PORT): Endpoint | undefined {
  const bare = canonicalIp(text.replace(/^\[(.*)\]$/, '$1'));
  if (bare) return { address: bare, port: defaultPort };
  const match = /^(?:\[([^\]]+)\]|([^:]*)):(\d+)$/.exec(text);
  if (!match) return undefined;
  const host = match[1] ?? match[2];
  const address = host === '' ? '' : canonicalIp(host === 'localhost' ? '127.0.0.1' : host);
  const port = parseWhole(match[3], 1, 65535);
  return address === undefined || port === undefined ? undefined : { address, port };
}

/** Reads a server to ask. It may have an IPv6 scope, as in `fe80::1%eth0` or `[fe80::1%eth0]:53`. */
export function parseServerEndpoint(text: string): Endpoint | undefined {
  const [, head = text, scope = '', tail = ''] = /^([^%]*)(%[\w.-]{1,15})(\](?::\d+)?)?$/.exec(text) ?? [];
  const endpoint = parseEndpoint(head + tail);
  if (!endpoint || isWildcard(endpoint.address) || (scope && familyOf(endpoint.address) === 4)) return undefined;
  return { address: endpoint.address + scope, port: endpoint.port };
}

export function formatEndpoint({ address, port }: Endpoint): string {
  return familyOf(address) === 6 ? `[${address}]:${port}` : `${address}:${port}`;
}

export function isWildcard(address: string): boolean {
  return address === '' || address === '0.0.0.0' || address === '::';
}

export function isLoopback(address: string): boolean {
  return address.startsWith('127.') || address === '::1';
}

export function isLinkLocal(address: string): boolean {
  return address.startsWith('169.254.') || /^fe[89ab].:/.test(address);
}

/** A dual-stack socket reports IPv4 peers as `::ffff:a.b.c.d`. */
export function unmapped(address: string): string {
  return address.startsWith('::ffff:') && address.includes('.') ? address.slice(7) : address;
}

/** The 4 or 16 bytes of a valid address. */
export function ipToBytes(address: string): number[] {
  if (familyOf(address) === 4) return address.split('.').map(Number);
  const groupBytes = (group: string): number[] => {
    if (group.includes('.')) return ipToBytes(group);
    const value = Number.parseInt(group, 16);
    return [value >> 8, value & 0xff];
  };
  const [head, tail = []] = address
    .replace(/%.*/, '')
    .split('::')
    .map((half) => (half === '' ? [] : half.split(':').flatMap(groupBytes)));
  return [...head, ...new Array<number>(16 - head.length - tail.length).fill(0), ...tail];
}

export function ipFromBytes(bytes: ArrayLike<number>): string {
  if (bytes.length === 4) return `${bytes[0]}.${bytes[1]}.${bytes[2]}.${bytes[3]}`;
  const groups = Array.from({ length: 8 }, (_, index) => ((bytes[2 * index] << 8) | bytes[2 * index + 1]).toString(16));
  return new SocketAddress({ address: groups.join(':'), family: 'ipv6' }).address;
}

/** The addresses of this machine's interfaces that are up, or of the named one. */
export function localAddresses(interfaceName?: string): string[] {
  return Object.entries(networkInterfaces())
    .filter(([name]) => interfaceName === undefined || name === interfaceName)
    .flatMap(([, entries]) => entries?.map(({ address }) => address) ?? []);
}
