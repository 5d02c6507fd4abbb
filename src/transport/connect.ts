import { X509Certificate } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import type * as Tls from 'node:tls';
import type { Endpoint } from '../base/address.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { require } from '../base/package.js';
import { KIB } from '../base/units.js';
import type { FileSnapshot } from '../config/files.js';
import type { Server, TlsFiles } from '../config/model.js';

export type TlsSnapshots = { readonly [Part in keyof TlsFiles]?: FileSnapshot | undefined };

const received = Buffer.allocUnsafeSlow(64 * KIB);

/**
 * Opens a connection whose data comes only as `data` events, and cannot be paused. Node would allocate 64 KiB for each
 * read and pass it through a stream, which took 8% of the CPU for a miss over TCP.
 */
export function connectTcp({ address, port }: Endpoint): Socket {
  const callback = (length: number): boolean => {
    socket.emit('data', Buffer.from(received.subarray(0, length)));
    return true;
  };
  const socket = connect({ host: address, port, noDelay: true, onread: { buffer: received, callback } });
  return socket;
}

function secureContextOf({ ca, cert, key }: TlsSnapshots): Tls.SecureContext {
  const tls: typeof Tls = require('node:tls');
  const files = [ca, cert, key].filter((file) => file !== undefined);
  const unreadable = files.find(({ fault }) => fault !== undefined);
  if (unreadable) throw new OperatorError(`cannot read ${unreadable.path}: ${unreadable.fault}`);
  try {
    // Node takes any text as an authority, and would fail only at the first handshake.
    if (ca) new X509Certificate(ca.text);
    return tls.createSecureContext({ ca: ca?.text, cert: cert?.text, key: key?.text, minVersion: 'TLSv1.2' });
  } catch (error) {
    const paths = files.map(({ path }) => path).join(', ');
    throw new OperatorError(`cannot use the TLS files ${paths}: ${messageOf(error)}. Check that each is in PEM form`);
  }
}

/** Returns how to open a stream to the server. A bad TLS file throws now, so that it refuses the configuration. */
export function connector(server: Server, files: TlsSnapshots): () => Socket {
  if (!server.tls) return () => connectTcp(server);
  const tls: typeof Tls = require('node:tls');
  const options = {
    host: server.address,
    port: server.port,
    secureContext: secureContextOf(files),
    servername: server.tls.serverName,
    ...(server.tls.https && { ALPNProtocols: ['h2'] }),
  };
  return () => tls.connect(options).setNoDelay();
}
