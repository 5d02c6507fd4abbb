import { isWildcard, parseEndpoint } from '../base/address.js';
import { parseName } from '../wire/name.js';
import type { Server } from './model.js';

const TLS_PORT = 853;

export const SERVER_FORMS = 'write IP, IP:PORT, [IPv6]:PORT or tls://IP%server.name';

/** Reads an upstream: `IP[:PORT]`, `dns://IP[:PORT]` or `tls://IP[%name][:PORT]`. */
export function parseServer(text: string): Server | undefined {
  const [, scheme, rest] = /^(?:(dns|tls):\/\/)?(.*)$/is.exec(text) ?? [];
  const secure = scheme?.toLowerCase() === 'tls';
  const serverName = secure ? /%([^:\]]*)/.exec(rest)?.[1] : undefined;
  if (serverName !== undefined && !parseName(serverName)) return undefined;
  const endpoint = secure ? parseEndpoint(rest.replace(/%[^:\]]*/, ''), TLS_PORT) : parseEndpoint(rest);
  if (!endpoint || isWildcard(endpoint.address)) return undefined;
  return secure ? { ...endpoint, tls: serverName ? { serverName: serverName.toLowerCase() } : {} } : endpoint;
}
