// Writes the files that a container runtime keeps for its pods, in the form that containerd gives them.
import { randomBytes, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** @param id The pod, as `NAMESPACE/NAME`. */
export function cniResult(id: string, addresses: string[], extra: object = {}) {
  const [namespace, name] = id.split('/');
  const containerId = randomBytes(32).toString('hex');
  return {
    kind: 'cniCacheV1',
    containerId,
    config: Buffer.from('{"cniVersion":"1.0.0","name":"lab","plugins":[{"type":"bridge"}]}').toString('base64'),
    ifName: 'eth0',
    networkName: 'lab',
    cniArgs: [
      ['K8S_POD_UID', randomUUID()],
      ['IgnoreUnknown', '1'],
      ['K8S_POD_NAMESPACE', namespace],
      ['K8S_POD_NAME', name],
      ['K8S_POD_INFRA_CONTAINER_ID', containerId],
    ],
    capabilityArgs: { 'io.kubernetes.cri.pod-annotations': { 'example.com/token': 'a secret annotation' } },
    result: {
      cniVersion: '1.0.0',
      ips: addresses.map((address) => ({ address: `${address}/${address.includes(':') ? 64 : 24}`, interface: 2 })),
    },
    ...extra,
  };
}

/** Returns the file's path. */
export function writeCniResult(directory: string, ...description: Parameters<typeof cniResult>): string {
  const result = cniResult(...description);
  const path = join(directory, `${result.networkName}-${result.containerId}-${result.ifName}`);
  writeFileSync(path, JSON.stringify(result), { mode: 0o600 });
  return path;
}
