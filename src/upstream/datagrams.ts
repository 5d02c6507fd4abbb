import { createSocket } from 'node:dgram';
import { type Endpoint, familyOf } from '../base/address.js';
import type { Cancel } from '../base/clock.js';
import { addressBytes, isScoped, type NativeSockets, systemError } from '../base/native.js';
import { type Bytes, putBytes } from '../wire/bytes.js';
import { MAX_MESSAGE_BYTES } from '../wire/protocol.js';

/** Sends one datagram from a new socket, whose port the kernel draws at random, and reports what comes back. */
export type SendDatagram = (payload: Bytes, onReceive: (received: Bytes | Error) => void) => Cancel;
export type Datagrams = (server: Endpoint) => SendDatagram;

export const nodeDatagrams: Datagrams = (server) => (payload, onReceive) => {
  const socket = createSocket(familyOf(server.address) === 4 ? 'udp4' : 'udp6');
  let open = true;
  const report = (received: Bytes | Error | null): unknown => open && received !== null && onReceive(received);
  socket.on('error', report);
  socket.on('message', (message) => report(message.toString('latin1')));
  socket.once('connect', () => socket.send(Buffer.from(payload, 'latin1'), report));
  socket.connect(server.port, server.address);
  return () => {
    if (open) socket.close();
    open = false;
  };
};

/** The same through the add-on, at a third of the cost. Call it once in a process. */
export function nativeDatagrams(native: NativeSockets): Datagrams {
  const buffer = Buffer.allocUnsafeSlow(MAX_MESSAGE_BYTES);
  const waiting: (Parameters<SendDatagram>[1] | undefined)[] = [];
  const status = native.onReplies(buffer, (descriptor, length) => {
    waiting[descriptor]?.(length < 0 ? systemError(length) : buffer.toString('latin1', 0, length));
  });
  if (status < 0) throw systemError(status);

  return (server) => {
    if (isScoped(server)) return nodeDatagrams(server);
    const address = addressBytes(server);
    return (payload, onReceive) => {
      const descriptor = native.ask(address, server.port, putBytes(buffer, 0, payload));
      let open = true;
      if (descriptor < 0) queueMicrotask(() => open && onReceive(systemError(descriptor)));
      else waiting[descriptor] = onReceive;
      return () => {
        if (open && descriptor >= 0) {
          waiting[descriptor] = undefined;
          native.release(descriptor, address.length === 16);
        }
        open = false;
      };
    };
  };
}
