import { canonicalIp } from '../base/address.js';
import { isFields, parseJson } from '../base/fields.js';
import type { Pod } from '../wire/query.js';

/** What one file of libcni's cache says. The file also holds the pod's annotations, of which nothing is kept. */
export interface CniResult {
  readonly addresses: readonly string[];
  /** The MAC address of the pod's interface, if it tells this pod from the next one with its addresses. */
  readonly mac?: string | undefined;
  /** A container that Kubernetes has not started holds its addresses too, but is no pod. */
  readonly pod: Pod | undefined;
}

const NAMESPACE = /^[a-z0-9][a-z0-9-]{0,62}$/;
const POD_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;
const UID = /^[\w-]{1,64}$/;
const MAX_ADDRESSES = 64;

function podIn(cniArgs: unknown): Pod | undefined {
  const pairs: unknown[][] = Array.isArray(cniArgs) ? cniArgs.filter(Array.isArray) : [];
  const read = (key: string, form: RegExp): string | undefined => {
    const value = pairs.find(([each]) => each === key)?.[1];
    return typeof value === 'string' && form.test(value) ? value : undefined;
  };
  const [namespace, name] = [read('K8S_POD_NAMESPACE', NAMESPACE), read('K8S_POD_NAME', POD_NAME)];
  return namespace && name ? { namespace, name, uid: read('K8S_POD_UID', UID) } : undefined;
}

/** Before version 0.3.0 of CNI, a result had one field for each family in place of the list. */
function addressesIn(result: unknown): string[] {
  const { ips, ip4, ip6 } = Object(result);
  const written: unknown[] = Array.isArray(ips) ? ips.map((each) => each?.address) : [ip4?.ip, ip6?.ip];
  return written
    .slice(0, MAX_ADDRESSES)
    .flatMap((text) => (typeof text === 'string' && canonicalIp(text.split('/')[0])) || []);
}

export const isMacAddress = (text: string): boolean => /^[\da-f]{2}(:[\da-f]{2}){5}$/.test(text);

/** OVN makes a MAC address that starts with 0a:58 from the IP address, and its router replaces it on the way. */
function macIn(result: unknown, ifName: unknown): string | undefined {
  const { interfaces } = Object(result);
  const own = Array.isArray(interfaces) && interfaces.find((each) => each?.sandbox && each.name === ifName);
  const mac = String(own?.mac).toLowerCase();
  return isMacAddress(mac) && !/^(0a:58:|[0:]+$)/.test(mac) ? mac : undefined;
}

/** Returns undefined if the text is not JSON, as that of a half-written file is not. */
export function parseCniResult(text: string): CniResult | undefined {
  const file = parseJson(text);
  if (file === undefined) return undefined;
  // containerd also keeps a file for each pod's own loopback interface.
  if (!isFields(file) || file.kind !== 'cniCacheV1' || file.ifName === 'lo') return { addresses: [], pod: undefined };
  return { addresses: addressesIn(file.result), mac: macIn(file.result, file.ifName), pod: podIn(file.cniArgs) };
}
