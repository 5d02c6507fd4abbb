// Cluster DNS on the two-node lab: our resolver in two pods behind a Service, and a third pod behind kube-dns.
import type { Command, Host, Lab, LaunchOptions } from './lab.js';
import { startUpstream } from './load.js';
import { ADDRESS } from './netns.js';
import { list, namespace, service, slice } from './objects.js';
import { buildPlane, type DualStack, FAMILIES, type Machine, type PlaneName } from './planes.js';

export const CLUSTER_LISTENER: DualStack = { 4: ADDRESS.clusterListener, 6: ADDRESS.clusterListener6 };
export const NODE_LISTENER: DualStack = { 4: ADDRESS.nodeListener, 6: ADDRESS.nodeListener6 };
export const RESOLVER_SERVICE: DualStack = { 4: ADDRESS.clusterDns, 6: ADDRESS.clusterDns6 };
export const KUBE_DNS: DualStack = { 4: ADDRESS.kubeDns, 6: 'fd00:96::10' };

/** The resolver and kube-dns give this name different addresses, which tells who answered. */
export const WITNESS = { name: 'witness.demo.svc.cluster.local', resolver: '10.96.1.1', kubeDns: '10.96.1.2' };

/** The resolver's Service, if it exists, and its ready pods. */
interface Resolver {
  address: DualStack | undefined;
  pods: readonly Machine[];
}

/** The objects of the dual-stack overlay, and kube-dns. */
function objectsFor({ address, pods }: Resolver, witness: string) {
  const resolver = FAMILIES.flatMap((family) => {
    const id = `kube-system/node-local-dns-resolver${family === 6 ? '-v6' : ''}`;
    const endpoints = pods.map((pod) => pod.address[family]);
    return [
      ...(address ? [service(id, address[family])] : []),
      service(`${id}-pods`, 'None'),
      slice(`${id}-pods`, endpoints),
    ];
  });
  return list([
    ...['demo', 'kube-system'].map((name) => namespace(name)),
    service('demo/witness', witness),
    service('kube-system/kube-dns', { clusterIP: KUBE_DNS[4], clusterIPs: Object.values(KUBE_DNS) }),
    ...resolver,
  ]);
}

export async function startTwoNodes(lab: Lab, plane: PlaneName) {
  const network = await buildPlane(lab, plane);
  const { node, outside, dnsPods } = network;
  const [kubeDnsPod] = dnsPods.slice(-1);
  const resolverPods = dnsPods.slice(0, -1);
  const directory = lab.directory();
  const recordsOf = (pod: Machine) => `${directory}/${pod.name}.json`;

  /** Changes the records and the data plane together, as the control plane would. */
  async function setResolver(resolver: Resolver): Promise<void> {
    for (const pod of dnsPods)
      lab.file(recordsOf(pod), objectsFor(resolver, pod === kubeDnsPod ? WITNESS.kubeDns : WITNESS.resolver));
    const services = new Map<string, string[]>();
    for (const family of FAMILIES) {
      services.set(KUBE_DNS[family], [kubeDnsPod.address[family]]);
      const endpoints = resolver.pods.map((pod) => pod.address[family]);
      if (resolver.address && endpoints.length > 0) services.set(resolver.address[family], endpoints);
    }
    await network.setServices(services);
  }

  await setResolver({ address: RESOLVER_SERVICE, pods: resolverPods });
  await Promise.all(FAMILIES.map((family) => startUpstream(outside, outside.address[family])));
  const servers = await Promise.all(dnsPods.map((pod) => pod.serve(['resolver', '--records', recordsOf(pod)])));
  const flags = Object.entries({
    '--cluster-listen': CLUSTER_LISTENER,
    '--node-listen': NODE_LISTENER,
    '--cluster-dns': RESOLVER_SERVICE,
  }).flatMap(([flag, address]) => [flag, Object.values(address).join()]);
  const startAgent = (args: Command = [], options?: LaunchOptions) => node.serve(['agent', ...flags, ...args], options);
  return { ...network, servers, resolverPods, kubeDnsPod, setResolver, startAgent };
}

/** A pod that has vanished sends nothing back, not even an ICMP error. Returns the function that brings it back. */
export async function vanish(pod: Machine): Promise<() => Promise<string>> {
  await pod.nft('table inet gone { chain input { type filter hook input priority 0; policy drop; }; }');
  return () => pod.nft('delete table inet gone');
}

/** Asks once, from a connected socket. Only the agent sends this NSID. */
export async function whoAnswers(client: Host, server: string, ...options: string[]) {
  const { stdout } = await client.attempt([
    'dig',
    '+tries=1',
    '+time=1',
    '+nsid',
    `@${server}`,
    WITNESS.name,
    ...options,
  ]);
  if (!stdout.includes('ANSWER: 1')) return 'nobody';
  if (stdout.includes('localdns')) return 'agent';
  if (stdout.includes(WITNESS.resolver)) return 'resolver';
  return stdout.includes(WITNESS.kubeDns) ? 'kube-dns' : 'upstream';
}
