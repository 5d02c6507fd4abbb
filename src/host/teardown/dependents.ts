import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../base/errors.js';
import { readText } from '../../base/files.js';
import { MIB } from '../../base/units.js';
import { parseResolvConf } from '../../config/resolv-conf.js';

// The API server does not record which nameserver kubelet gave a pod. Only the pod's own resolv.conf does, and the
// node can read that through any of the pod's processes.

interface Dependent {
  /** A pod as `namespace/name`, or the node. */
  readonly name: string;
  /** The pod's resolv.conf could not be read, so it may or may not name our address. */
  readonly unreadable: boolean;
}

interface NodePaths {
  readonly proc: string;
  /** Kubelet keeps a directory here for each pod, named `namespace_name_uid`. */
  readonly podLogs: string;
}

const NODE_PATHS: NodePaths = { proc: '/proc', podLogs: '/var/log/pods' };
const THE_NODE = 'the node itself';
/** The systemd driver writes a UID's hyphens as underscores, and a static pod's UID has none. */
const POD_CGROUP = /pod([0-9a-f]{8}[0-9a-f_-]{24,28})/;

function podUidOf(processDirectory: string): string | undefined {
  try {
    return POD_CGROUP.exec(readText(join(processDirectory, 'cgroup'), MIB))?.[1].replaceAll('_', '-');
  } catch {
    return undefined;
  }
}

/** A process that has ended, or that has no resolv.conf, has no nameservers. */
function nameserversOf(processDirectory: string): string[] | 'unreadable' {
  const path = join(processDirectory, 'root/etc/resolv.conf');
  try {
    // A pod may have put a pipe there, which would never open.
    if (!statSync(path).isFile()) return [];
    return parseResolvConf(readText(path, MIB)).nameservers.map(({ address }) => address);
  } catch (error) {
    return ['ENOENT', 'ENOTDIR', 'ESRCH'].includes(codeOf(error) ?? '') ? [] : 'unreadable';
  }
}

function podNames(podLogs: string): Map<string, string> {
  const directories = statSync(podLogs, { throwIfNoEntry: false }) ? readdirSync(podLogs) : [];
  return new Map(directories.map((name) => name.split('_')).map(([space, pod, uid]) => [uid, `${space}/${pod}`]));
}

/** The pods of this node, and the node, whose resolv.conf names one of the addresses. It leaves out our own pod. */
export function findDependents(addresses: readonly string[], { proc, podLogs } = NODE_PATHS): Dependent[] {
  if (addresses.length === 0) return [];
  const names = podNames(podLogs);
  const ownPod = podUidOf(join(proc, 'self'));
  const found = new Map<string, Dependent>();
  for (const pid of readdirSync(proc).filter((entry) => /^\d+$/.test(entry))) {
    const uid = podUidOf(join(proc, pid));
    if (uid === undefined ? pid !== '1' : uid === ownPod) continue;
    const name = uid === undefined ? THE_NODE : (names.get(uid) ?? `the pod with the UID ${uid}`);
    const nameservers = nameserversOf(join(proc, pid));
    if (nameservers === 'unreadable') found.set(name, found.get(name) ?? { name, unreadable: true });
    else if (nameservers.some((address) => addresses.includes(address))) found.set(name, { name, unreadable: false });
  }
  return [...found.values()].sort((left, right) => left.name.localeCompare(right.name));
}
