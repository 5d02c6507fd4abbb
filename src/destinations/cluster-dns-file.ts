import { canonicalIp } from '../base/address.js';
import { load, type SavedFormat, save } from '../base/saved-file.js';
import { isValidName, type Name } from '../wire/name.js';

/** What an agent has learned about one address that it was given for cluster DNS. */
export interface KnownService {
  /** The address from the command line or the configuration. What was learned for another one is not used. */
  readonly given: string;
  readonly name: Name;
  /** The Service's present address, which differs from `given` once the Service has been created again. */
  readonly address: string;
  readonly pods: readonly string[];
  /** The address of kube-dns in the same family, if there is one. */
  readonly kubeDns: readonly string[];
}

const FORMAT: SavedFormat = { kind: 'cluster-dns', version: 1 };

const isAddress = (value: unknown): boolean => typeof value === 'string' && canonicalIp(value) === value;
const areAddresses = (value: unknown): boolean => Array.isArray(value) && value.every(isAddress);

function revive(item: unknown): KnownService {
  const { given, name, address, pods, kubeDns } = Object(item);
  const isValid =
    typeof name === 'string' && isValidName(name) && [[given, address], pods, kubeDns].every(areAddresses);
  if (!isValid) throw new Error('it is damaged');
  return { given, name, address, pods, kubeDns };
}

export async function loadKnownServices(path: string): Promise<KnownService[]> {
  return (await load(path, FORMAT, revive))?.items ?? [];
}

export function saveKnownServices(path: string, services: readonly KnownService[], wallNow: number): Promise<void> {
  return save(path, FORMAT, wallNow, services);
}
