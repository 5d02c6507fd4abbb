import type { V1LabelSelector, V1ObjectMeta } from '@kubernetes/client-node';
import { familyOf } from '../../../base/address.js';
import { matchesLabels } from '../../../config/label-selector.js';
import type { LabelRequirement } from '../../../config/model.js';
import { requirementsOf } from '../selectors.js';
import {
  type Answer,
  answer,
  anyOf,
  type Direction,
  type DnsRule,
  inBlock,
  inNamespace,
  inRange,
  NAMESPACE_KEY,
  NAMESPACE_LABEL_PREFIX,
  type Peer,
  type Policy,
  type Port,
  type Rule,
} from './model.js';

// These types describe CiliumNetworkPolicy and CiliumClusterwideNetworkPolicy in cilium.io/v2.

interface ServiceReference {
  k8sService?: { serviceName?: string; namespace?: string };
  k8sServiceSelector?: { selector?: V1LabelSelector; namespace?: string };
}

/** A rule spells each kind of peer with `to` or `from` before it. */
interface Peers {
  Endpoints: V1LabelSelector[];
  Entities: string[];
  CIDR: string[];
  CIDRSet: { cidr?: string; except?: string[] }[];
  Services: ServiceReference[];
  FQDNs: DnsRule[];
  Nodes: unknown[];
  Groups: unknown[];
  Requires: unknown[];
}

interface PortRule {
  ports?: { port?: string; endPort?: number; protocol?: string }[];
  rules?: { dns?: DnsRule[] };
}

type WrittenRule = { [Key in keyof Peers as `${'to' | 'from'}${Key}`]?: Peers[Key] } & {
  toPorts?: PortRule[];
  icmps?: unknown[];
};

type Spec = { [Key in Direction | `${Direction}Deny`]?: WrittenRule[] } & {
  endpointSelector?: V1LabelSelector;
  nodeSelector?: V1LabelSelector;
  enableDefaultDeny?: { [Key in Direction]?: boolean };
};

export interface CiliumPolicy {
  readonly metadata?: V1ObjectMeta;
  readonly spec?: Spec;
  readonly specs?: Spec[];
}

const isReserved = ({ key }: LabelRequirement): boolean => key.startsWith('reserved:');

/** A key may name its source. The cluster's name is not known here, so a selector is taken to mean this cluster. */
function readSelector(selector: V1LabelSelector | undefined): LabelRequirement[] {
  return requirementsOf(selector, (key) => key.replace(/^(k8s|any):/, '')).filter(
    ({ key }) => key !== 'io.cilium.k8s.policy.cluster',
  );
}

function matchesEndpoint(selector: V1LabelSelector, namespace: string | undefined, peer: Peer): boolean {
  const requirements = readSelector(selector);
  if (peer.kind === 'entity')
    return requirements.some(isReserved) && matchesLabels(requirements, { [`reserved:${peer.entity}`]: '' });
  const namesNamespace = requirements.some(
    ({ key }) => key === NAMESPACE_KEY || key.startsWith(NAMESPACE_LABEL_PREFIX),
  );
  if (namespace && !namesNamespace) requirements.push(inNamespace(namespace));
  return peer.kind === 'pod' && matchesLabels(requirements, peer.labels);
}

function entitiesOf(peer: Peer): string[] {
  if (peer.kind === 'address') return ['all', 'world', `world-ipv${familyOf(peer.address)}`];
  return ['all', 'cluster', ...(peer.kind === 'entity' ? [peer.entity] : [])];
}

function matchesService({ k8sService, k8sServiceSelector }: ServiceReference, peer: Peer): boolean {
  const metadata = peer.kind === 'pod' ? peer.service?.metadata : undefined;
  const namespace = (k8sService ?? k8sServiceSelector)?.namespace;
  if (!metadata || (namespace && namespace !== metadata.namespace)) return false;
  if (k8sService) return k8sService.serviceName === metadata.name;
  return matchesLabels(readSelector(k8sServiceSelector?.selector), metadata.labels ?? {});
}

function reaches(rule: WrittenRule, namespace: string | undefined, peer: Peer): Answer {
  if ((rule.toRequires ?? rule.fromRequires)?.length) return peer.kind === 'pod' ? 'unknown' : 'no';
  // A rule that names ports and no peer is for every peer. A rule that names neither is for no peer.
  if (!Object.keys(rule).some((key) => /^(to|from)(?!Ports)/.test(key))) return answer(Boolean(rule.toPorts?.length));
  const elsewhere: Answer = peer.kind === 'address' ? 'unknown' : 'no';
  return anyOf([
    ...(rule.toEndpoints ?? rule.fromEndpoints ?? []).map((item) => answer(matchesEndpoint(item, namespace, peer))),
    ...(rule.toEntities ?? rule.fromEntities ?? []).map((entity) => answer(entitiesOf(peer).includes(entity))),
    ...(rule.toCIDR ?? rule.fromCIDR ?? []).map((cidr) => inBlock(peer, cidr)),
    ...(rule.toCIDRSet ?? rule.fromCIDRSet ?? []).map(({ cidr, except }) =>
      cidr ? inBlock(peer, cidr, except) : elsewhere,
    ),
    ...(rule.toServices ?? []).map((service) => answer(matchesService(service, peer))),
    rule.toGroups?.length ? elsewhere : 'no',
    rule.fromNodes?.length ? 'unknown' : 'no',
  ]);
}

function opens({ ports }: PortRule, wanted: Port): boolean {
  const matches = ({ port, endPort, protocol }: NonNullable<PortRule['ports']>[number]): boolean =>
    ['ANY', wanted.protocol].includes((protocol || 'ANY').toUpperCase()) && inRange(wanted, port, endPort);
  return !ports?.length || ports.some(matches);
}

/** Each entry of `toPorts` has DNS rules of its own, so it becomes a rule of its own. */
function readRule(rule: WrittenRule, namespace: string | undefined, path: string): Rule[] {
  if (rule.icmps?.length) return [];
  return (rule.toPorts?.length ? rule.toPorts : [{}]).map((ports) => ({
    path,
    reaches: (peer) => reaches(rule, namespace, peer),
    opens: (port) => opens(ports, port),
    dns: ports.rules?.dns ?? [],
  }));
}

/** A host policy is a firewall for nodes, and so for the agent itself. */
export const isHostPolicy = ({ spec, specs }: CiliumPolicy): boolean =>
  [spec, ...(specs ?? [])].some((part) => part?.nodeSelector);

export function readCiliumPolicy({ metadata, spec, specs }: CiliumPolicy): Policy[] {
  const { namespace, name = '' } = metadata ?? {};
  return [spec, ...(specs ?? [])].flatMap((written, position) => {
    const selector = written?.endpointSelector;
    const requirements = readSelector(selector);
    // A reserved label selects one of Cilium's own endpoints, and no pod.
    if (!selector || requirements.some((item) => isReserved(item) && !item.negated)) return [];
    const part = position === 0 ? undefined : position - 1;
    const rulesAt = (key: Direction | `${Direction}Deny`): Rule[] =>
      (written[key] ?? []).flatMap((rule, index) =>
        readRule(rule, namespace, `${part === undefined ? 'spec' : `specs[${part}]`}.${key}[${index}]`),
      );
    return (['egress', 'ingress'] as const).map((direction): Policy => {
      const hasRules = Boolean(written[direction]?.length || written[`${direction}Deny`]?.length);
      return {
        kind: namespace ? 'CiliumNetworkPolicy' : 'CiliumClusterwideNetworkPolicy',
        namespace,
        name,
        part,
        direction,
        selector,
        requirements: namespace ? [inNamespace(namespace), ...requirements] : requirements,
        isolates: written.enableDefaultDeny?.[direction] ?? hasRules,
        allow: rulesAt(direction),
        deny: rulesAt(`${direction}Deny`),
        usesFqdns: written[direction]?.some(({ toFQDNs }) => toFQDNs?.length) ?? false,
      };
    });
  });
}
