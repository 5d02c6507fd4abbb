import { type Endpoint, parseServerEndpoint } from '../base/address.js';
import { quote } from '../base/text.js';
import { type Name, parseName } from '../wire/name.js';
import type { Diagnostics } from './diagnostics.js';

export interface ResolvConf {
  readonly nameservers: readonly Endpoint[];
  /** The domains are as the last `search` or `domain` line has them. */
  readonly searches: readonly string[];
  /** Options such as `ndots:5` are in the order in which they were written. */
  readonly options: readonly string[];
}

export const SYSTEM_RESOLV_CONF = '/etc/resolv.conf';
export const RESOLVED_RESOLV_CONF = '/run/systemd/resolve/resolv.conf';
export const RESOLVED_STUBS = ['127.0.0.53', '127.0.0.54'];

export function parseResolvConf(text: string, file = '', diagnostics?: Diagnostics): ResolvConf {
  const nameservers: Endpoint[] = [];
  const options: string[] = [];
  let searches: string[] = [];
  for (const [index, line] of text.split('\n').entries()) {
    const [keyword, ...values] = line
      .replace(/[#;].*/, '')
      .trim()
      .split(/\s+/);
    const skip = (message: string, fix: string): void => diagnostics?.warning({ file, line: index + 1 }, message, fix);
    switch (keyword.toLowerCase()) {
      case 'nameserver': {
        // A port is no part of the format, but it lets a laptop or a test name a server that is not on 53.
        const server = parseServerEndpoint(values[0] ?? '');
        if (server) nameservers.push(server);
        else
          skip(`${quote(values[0] ?? '')} is not an IP address, so this nameserver is skipped`, 'write one IP address');
        if (values.length > 1)
          skip('only the first address of a nameserver line counts', 'give each a line of its own');
        break;
      }
      case 'search':
      case 'domain':
        searches = values;
        break;
      case 'options':
        options.push(...values);
        break;
      case '':
      case 'sortlist':
        break;
      default:
        skip(
          `${quote(keyword)} is not a resolv.conf keyword, so this line is skipped`,
          'use nameserver, search or options',
        );
    }
  }
  return { nameservers, searches, options };
}

export function searchListOf(resolvConf: string): Name[] {
  return parseResolvConf(resolvConf).searches.flatMap((search) => parseName(search) ?? []);
}
