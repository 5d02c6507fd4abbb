import { isIP } from 'node:net';
import { inNetwork } from '../base/address.js';
import { OperatorError } from '../base/errors.js';

const ALWAYS_DIRECT = ['localhost', '127.0.0.0/8', '::1'];

/** Whether one entry of `NO_PROXY` covers the server: a domain, an address or a network, perhaps with a port. */
function covers(entry: string, host: string, port: string): boolean {
  const [, bracketed, plain, wantedPort = port] = /^(?:\[(.*)\]|([^:]*))(?::(\d+))?$/.exec(entry) ?? [];
  const name = bracketed ?? plain ?? entry;
  if (wantedPort !== port || name === '') return false;
  if (name === '*') return true;
  if (isIP(name.split('/')[0])) return isIP(host) !== 0 && inNetwork(host, name);
  return /^\*?\./.test(name) ? host.endsWith(name.replace('*', '')) : `.${host}`.endsWith(`.${name}`);
}

/** The proxy that the environment sets for a server, by the rules that kubectl follows. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const isSecure = server.protocol === 'https:';
  const variable = isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const read = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const proxy = read(variable);
  const [host, port] = [server.hostname.replace(/^\[|\]$/g, ''), server.port || (isSecure ? '443' : '80')];
  const exceptions = [...ALWAYS_DIRECT, ...read('NO_PROXY').toLowerCase().split(',')];
  if (proxy === '' || exceptions.some((entry) => covers(entry.trim(), host, port))) return undefined;
  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  // The value is not shown, because it may hold a password.
  if (!URL.canParse(url)) throw new OperatorError(`${variable} is not a URL: write it as http://HOST:PORT`);
  return url;
}

/** Returns client-node's settings for reaching a server. A kubeconfig's `proxy-url` goes before the environment. */
export function routeTo(server: URL, proxyUrl?: string): { proxyUrl: string | undefined; skipTLSVerify?: true } {
  return {
    proxyUrl: proxyUrl || proxyFromEnvironment(server, process.env),
    // The library refuses an http:// server, such as `kubectl proxy`, without this flag. There is no TLS to verify then.
    ...(server.protocol === 'http:' && { skipTLSVerify: true }),
  };
}
