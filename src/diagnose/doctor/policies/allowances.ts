import { DNS_PORT, type Endpoint, withPrefix } from '../../../base/address.js';
import { TLS_PORT } from '../../../config/server-address.js';
import type { DnsService } from '../dns-services.js';
import { type DnsRule, NAMESPACE_KEY, type Peer, type Policy, type Port } from './model.js';
import { NAMESPACE_NAME_LABEL, type Replica } from './pods.js';

// An allowance is a new policy that mends a finding, so whatever manages the faulty policy does not undo the fix.

export interface Destination {
  readonly service: DnsService;
  readonly replicas: readonly Replica[];
}

const SUFFIX = '-neardns';
/** This policy also opens the ports that are not for DNS, so no allowance may replace it. */
const CONFINEMENT = 'dns-only-through-neardns';
const MAX_STEM_LENGTH = 230;
const MAX_PORT = 65_535;

export const portsOf = ({ port }: Endpoint): Port[] => [
  { protocol: 'UDP', number: port },
  { protocol: 'TCP', number: port },
];

/** Under Cilium no address range matches a pod, so the replica goes without its address there. */
export function replicaPeer({ labels, address }: Replica, service: DnsService, onCilium: boolean): Peer {
  return { kind: 'pod', labels, address: onCilium ? undefined : address, service: service.object };
}

const cidrOf = ({ address }: Endpoint): string => withPrefix(address);

function distinct(ports: readonly Port[]): Port[] {
  return [...new Map(ports.map((port) => [`${port.number}/${port.protocol}`, port])).values()];
}

const kubernetesPorts = (ports: readonly Port[]) =>
  distinct(ports).map(({ number, protocol }) => ({ port: number, protocol }));

function networkPolicy(namespace: string | undefined, name: string, spec: object): object {
  return { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { namespace, name }, spec };
}

/** An allowance keeps its name, so that a wider one replaces it. Two policies never share an allowance. */
function nameFor({ name, part, kind }: Policy, onCilium: boolean): string {
  const origin = onCilium && kind === 'NetworkPolicy' ? '-k8s' : '';
  if (name.endsWith(SUFFIX) && name !== CONFINEMENT && part === undefined && !origin) return name;
  return `${name.slice(0, MAX_STEM_LENGTH)}${origin}${part === undefined ? '' : `-${part}`}${SUFFIX}`;
}

function egressRules(listeners: readonly Endpoint[], servers: readonly Destination[]): object[] {
  const toServers = servers.map(({ service, replicas }) => ({
    to: [
      {
        namespaceSelector: { matchLabels: { [NAMESPACE_NAME_LABEL]: service.namespace } },
        podSelector: { matchLabels: service.selector },
      },
    ],
    ports: kubernetesPorts(replicas.flatMap(({ ports }) => ports)),
  }));
  const toAgent = {
    to: listeners.map((listener) => ({ ipBlock: { cidr: cidrOf(listener) } })),
    ports: kubernetesPorts(listeners.flatMap(portsOf)),
  };
  return [toAgent, ...toServers];
}

export function egressAllowance(
  policy: Policy,
  listeners: readonly Endpoint[],
  servers: readonly Destination[],
): object {
  const spec = { podSelector: policy.selector, policyTypes: ['Egress'], egress: egressRules(listeners, servers) };
  return networkPolicy(policy.namespace, nameFor(policy, false), spec);
}

/**
 * Lets a namespace's pods ask the agent and no other name server, as manifests/policies/filtered-namespace.yaml does.
 * `opensRest` leaves the other ports open, which would undo any other egress policy of those pods.
 */
export function dnsConfinement(
  namespace: string,
  listeners: readonly Endpoint[],
  servers: readonly Destination[],
  { opensRest, failsOpen }: { opensRest: boolean; failsOpen: boolean },
): object {
  const served = servers.flatMap(({ replicas }) => replicas.flatMap(({ ports }) => ports.map(({ number }) => number)));
  const closed = [...new Set([0, DNS_PORT, TLS_PORT, ...served, MAX_PORT + 1])].sort((a, b) => a - b);
  const ranges = closed.slice(1).map((next, index) => ({ port: closed[index] + 1, endPort: next - 1 }));
  const ports = ['UDP', 'TCP'].flatMap((protocol) =>
    ranges.filter(({ port, endPort }) => port <= endPort).map((range) => ({ ...range, protocol })),
  );
  const egress = [...egressRules(listeners, failsOpen ? servers : []), ...(opensRest ? [{ ports }] : [])];
  return networkPolicy(namespace, CONFINEMENT, { podSelector: {}, policyTypes: ['Egress'], egress });
}

/** Only Cilium's own kinds can name the entity `host`. `dns` keeps the limits on names that the pods have now. */
export function ciliumEgressAllowance(
  policy: Policy,
  listeners: readonly Endpoint[],
  servers: readonly Destination[],
  dns: readonly DnsRule[],
): object {
  const toPorts = (ports: readonly Port[]) => [
    {
      ports: distinct(ports).map(({ number, protocol }) => ({ port: String(number), protocol })),
      rules: dns.length > 0 ? { dns } : undefined,
    },
  ];
  const agentPorts = toPorts(listeners.flatMap(portsOf));
  const { namespace, selector, isolates } = policy;
  return {
    apiVersion: 'cilium.io/v2',
    kind: namespace ? 'CiliumNetworkPolicy' : 'CiliumClusterwideNetworkPolicy',
    metadata: { namespace, name: nameFor(policy, true) },
    spec: {
      endpointSelector: selector,
      // An allowance must not isolate pods that were not.
      enableDefaultDeny: isolates ? undefined : { egress: false },
      egress: [
        { toEntities: ['host'], toPorts: agentPorts },
        { toCIDR: listeners.map(cidrOf), toPorts: agentPorts },
        ...servers.map(({ service, replicas }) => ({
          toEndpoints: [{ matchLabels: { [`k8s:${NAMESPACE_KEY}`]: service.namespace, ...service.selector } }],
          toPorts: toPorts(replicas.flatMap(({ ports }) => ports)),
        })),
      ],
    },
  };
}

/** No selector matches a node, and the address that it sends from depends on the CNI, so the rule names no source. */
export function ingressAllowance({ service, replicas }: Destination): object {
  return networkPolicy(service.namespace, `${service.name}-from-nodes`, {
    podSelector: { matchLabels: service.selector },
    policyTypes: ['Ingress'],
    ingress: [{ ports: kubernetesPorts(replicas.flatMap(({ ports }) => ports)) }],
  });
}
