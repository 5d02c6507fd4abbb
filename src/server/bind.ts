import type { EventEmitter } from 'node:events';
import { existsSync } from 'node:fs';
import type { ListenOptions, Server } from 'node:net';
import { constants } from 'node:os';
import { type Endpoint, formatEndpoint } from '../base/address.js';
import { codeOf, messageOf, OperatorError } from '../base/errors.js';
import { addressBytes, type NativeSockets, systemError } from '../base/native.js';

export interface BindOptions {
  readonly native: NativeSockets | undefined;
  /** A second agent may bind the same ports, so that it can take over without a gap. */
  readonly share: boolean;
}

/** Every agent of a dead replica may connect at once. The kernel lowers this to `net.core.somaxconn`. */
const BACKLOG = 16_384;

const ADVICE = new Map([
  ['EADDRINUSE', 'another program holds this port; stop it, or choose another address'],
  ['EACCES', 'a port below 1024 needs root or CAP_NET_BIND_SERVICE; or choose a higher port'],
  ['EADDRNOTAVAIL', 'no interface has this address; let the agent set up the host, or choose another address'],
]);

export class PortTaken extends OperatorError {}

export function bindFailure(endpoint: Endpoint, protocol: string, error: unknown): OperatorError {
  const code = codeOf(error);
  return new (code === 'EADDRINUSE' ? PortTaken : OperatorError)(
    `cannot listen on ${formatEndpoint(endpoint)} (${protocol}): ${ADVICE.get(code ?? '') ?? messageOf(error)}${code ? ` (${code})` : ''}`,
  );
}

/** `:53` means both families where the kernel has both. */
export function concrete(endpoint: Endpoint): Endpoint {
  if (endpoint.address !== '' && !endpoint.bothFamilies) return endpoint;
  const hasIpv6 = process.platform !== 'linux' || existsSync('/proc/net/if_inet6');
  return { address: hasIpv6 ? '::' : '0.0.0.0', port: endpoint.port };
}

export function nativeBind(native: NativeSockets, endpoint: Endpoint, stream: boolean, share: boolean): number {
  const descriptor = native.bind(addressBytes(concrete(endpoint)), endpoint.port, stream, share);
  if (descriptor < 0) throw systemError(descriptor);
  return descriptor;
}

/** Only the add-on can try a port without taking connections on it. */
export function isTaken(endpoint: Endpoint, { native }: BindOptions): boolean {
  const result = native?.bind(addressBytes(concrete(endpoint)), endpoint.port, true, false) ?? 0;
  if (result > 0) native?.close(result);
  return result === -constants.errno.EADDRINUSE;
}

export function whenListening(socket: EventEmitter): Promise<void> {
  return new Promise((resolve, reject) => {
    socket.once('error', reject).once('listening', () => {
      socket.off('error', reject);
      resolve();
    });
  });
}

/** Node 20 cannot share a TCP port, so the add-on makes the socket where it is there. Later Nodes know `reusePort`. */
export async function listenTcp(server: Server, endpoint: Endpoint, { native, share }: BindOptions): Promise<void> {
  try {
    const { address: host, port } = concrete(endpoint);
    const options: ListenOptions & { reusePort: boolean } = {
      host,
      port,
      backlog: BACKLOG,
      reusePort: share && process.platform === 'linux',
    };
    if (native) server.listen({ fd: nativeBind(native, endpoint, true, share) }, BACKLOG);
    else server.listen(options);
    await whenListening(server);
  } catch (error) {
    throw bindFailure(endpoint, 'TCP', error);
  }
}
