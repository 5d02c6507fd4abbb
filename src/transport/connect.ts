import { X509Certificate } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import type * as Tls from 'node:tls';
import { messageOf, OperatorError } from '../base/errors.js';
import { require } from '../base/package.js';
import type { FileSnapshot } from '../config/files.js';
import type { Server, TlsFiles } from '../config/model.js';

export type TlsSnapshots = { readonly [Part in keyof TlsFiles]?: FileSnapshot | undefined };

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
  const target = { host: server.address, port: server.port, noDelay: true };
  if (!server.tls) return () => connect(target);
  const tls: typeof Tls = require('node:tls');
  const options = {
    ...target,
    secureContext: secureContextOf(files),
    servername: server.tls.serverName,
    ...(server.tls.https && { ALPNProtocols: ['h2'] }),
  };
  return () => tls.connect(options).setNoDelay();
}
