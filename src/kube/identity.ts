import { fingerprint } from '../base/digest.js';
import { readText } from '../base/files.js';
import { MIB } from '../base/units.js';
import type { ApiAccess } from '../config/model.js';
import { loadCredentials } from './credentials.js';

/** A digest of the API server's URL and certificate authority. Throws if the credentials cannot be read. */
export async function identifyApiServer(access: ApiAccess): Promise<string> {
  const { cluster } = await loadCredentials(access);
  const authority = cluster.caFile ? readText(cluster.caFile, MIB) : cluster.caData;
  return fingerprint([cluster.server, authority]);
}
