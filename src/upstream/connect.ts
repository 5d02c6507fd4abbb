import { readFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type * as Tls from 'node:tls';
import { messageOf, OperatorError } from '../base/errors.js';
import { require } from '../base/package.js';
import type { Server, TlsFiles } from '../config/model.js';

/** How to open a stream to the server. For TLS it reads the files now, so that a bad one refuses the configuration. */
export function connector(server: Server, files: TlsFiles): () => Socket {
  const target = { host: server.address, port: server.port, noDelay: true };
  if (!server.tls) return () => connect(target);
  const tls: typeof Tls = require('node:tls');
  const read = (path: string | undefined): Buffer | undefined => (path === undefined ? undefined : readFileSync(path));
  try {
    const secureContext = tls.createSecureContext({
      ca: read(files.ca),
      cert: read(files.cert),
      key: read(files.key),
      minVersion: 'TLSv1.2',
    });
    const servername = server.tls.serverName;
    return () => tls.connect({ ...target, secureContext, servername }).setNoDelay();
  } catch (error) {
    throw new OperatorError(`cannot use the TLS files for ${server.address}: ${messageOf(error)}`);
  }
}
