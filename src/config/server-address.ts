import { formatEndpoint, isWildcard, parseEndpoint, parseServerEndpoint } from '../base/address.js';
import { parseName } from '../wire/name.js';
import type { Server } from './model.js';

export const TLS_PORT = 853;
const HTTPS_PORT = 443;
const HTTPS_PATH = '/dns-query';

export const SERVER_FORMS = 'write IP, IP:PORT, [IPv6]:PORT, tls://IP%server.name or https://IP%server.name/PATH';

function parseSecure(text: string, defaultPort: number): Server | undefined {
  const serverName = /%([^:\]]*)/.exec(text)?.[1];
  if (serverName !== undefined && !parseName(serverName)) return undefined;
  const endpoint = parseEndpoint(text.replace(/%[^:\]]*/, ''), defaultPort);
  if (!endpoint || isWildcard(endpoint.address)) return undefined;
  return { ...endpoint, tls: serverName ? { serverName: serverName.toLowerCase() } : {} };
}

/** Reads an upstream: `[dns://]IP[:PORT]`, `tls://IP[%name][:PORT]` or `https://IP[%name][:PORT][/PATH]`. */
export function parseServer(text: string): Server | undefined {
  const [, scheme = 'dns', rest] = /^(?:(dns|tls|https):\/\/)?(.*)$/is.exec(text) ?? [];
  if (scheme.toLowerCase() === 'dns') return parseServerEndpoint(rest);
  if (scheme.toLowerCase() === 'tls') return parseSecure(rest, TLS_PORT);
  const [, host = '', path = HTTPS_PATH] = /^([^/]+)(\/[\w.~%/:@+=-]*)?$/.exec(rest) ?? [];
  const server = parseSecure(host, HTTPS_PORT);
  return server && { ...server, tls: { ...server.tls, https: { path, method: 'POST' } } };
}

export function formatServer(server: Server): string {
  return `${server.tls ? `${server.tls.https ? 'https' : 'tls'}://` : ''}${formatEndpoint(server)}`;
}
