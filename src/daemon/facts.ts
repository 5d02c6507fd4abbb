import { delimiter } from 'node:path';
import { localAddresses } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import { Files } from '../config/files.js';
import type { Config } from '../config/model.js';
import { apiAccessesOf } from '../plan/records.js';
import type { Settings } from '../plan/settings.js';
import type { Facts } from '../stages/descriptor.js';

/** The facts of this machine. Each is read when it is first asked for, and then stays as it was. */
export async function readFacts(config: Config, settings: Settings, files = new Files()): Promise<Facts> {
  const identities = new Map<string, string>();
  for (const [key, access] of new Map(apiAccessesOf(config, settings).map((each) => [dataDigest(each), each]))) {
    // Reading a kubeconfig has it watched.
    for (const path of access.kubeconfig?.split(delimiter) ?? []) files.snapshot(path);
    const { identifyApiServer } = await import('../kube/identity.js');
    // If the API server cannot be identified, opening its source fails, and gives the reason.
    identities.set(key, await identifyApiServer(access).catch(() => 'unknown'));
  }
  return {
    files,
    addresses: memoize<string | undefined, string[]>(localAddresses),
    apiServer: (access) => identities.get(dataDigest(access)) ?? 'unknown',
  };
}
