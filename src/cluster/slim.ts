import { canonicalIp } from '../base/address.js';
import { type Fields, isFields } from '../base/fields.js';
import { NONE } from '../base/lists.js';
import { parseWhole } from '../base/units.js';
import { matchesLabels } from '../config/label-selector.js';
import type { KubernetesConfig } from '../config/model.js';
import { parseName } from '../wire/name.js';
import { MAX_TTL } from '../wire/protocol.js';
import {
  type ClusterObject,
  type EndpointSlice,
  type Kind,
  keyOf,
  type Pod,
  type Port,
  type ReadyEndpoint,
  type Service,
} from './objects.js';
import { asLabel, checked, fields, Malformed, Parts, textOf } from './parts.js';

/** This annotation shortens one Service's TTL, in seconds. */
const TTL_ANNOTATION = 'neardns/ttl';
export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

export type SlimOptions = Pick<
  KubernetesConfig,
  'labels' | 'namespaceLabels' | 'endpointPodNames' | 'externalAddresses'
> &
  Partial<Pick<KubernetesConfig, 'namespaces'>> & { readonly isFromFile?: boolean };

/** The name of a file of saved records has a digest of these options, so their form must stay. */
export const UNFILTERED: SlimOptions = { labels: [], namespaceLabels: [], endpointPodNames: false };

export interface Slimmed {
  /** There is no key if even the object's name cannot be read. */
  readonly key: string | undefined;
  /** An object that is filtered out, not running or malformed gives no records, and is left out. */
  readonly object: ClusterObject | undefined;
  readonly fault?: string | undefined;
}

export const describeFault = (kind: Kind, { key, fault }: Slimmed): string =>
  `${kind} ${key ?? 'without a name'}: ${fault}`;

type Identity = Pick<ClusterObject, 'namespace' | 'name'>;

const asObjectName = (text: string): string | undefined =>
  /^[\w.:-]{1,253}$/.test(text) ? text.toLowerCase() : undefined;
const asProtocol = (text: string): string | undefined =>
  ['tcp', 'udp', 'sctp'].find((known) => known === text.toLowerCase());

const asBoolean = (text: string): boolean | undefined => (/^(true|false)$/i.test(text) ? /t/i.test(text) : undefined);

function readPorts(value: unknown, parts: Parts): Port[] {
  return parts.readEach(value, 'ports', (item) => {
    const { name, protocol, port } = fields(item, 'a port');
    // A slice's port may have no number, which means every port.
    if (port === undefined || port === null) return undefined;
    return {
      name: parts.readLabel(name, "a port's name") ?? '',
      protocol: checked(protocol ?? 'TCP', "a port's protocol", asProtocol),
      port: checked(port, 'a port', (text) => parseWhole(text, 0, 65535)),
    };
  });
}

const readClusterIp = (value: unknown): string =>
  value === 'None' ? value : checked(value, 'spec.clusterIP', canonicalIp);

function readService({ namespace, name }: Identity, raw: Fields, ttl: number | undefined, parts: Parts): Service {
  const spec = fields(raw.spec, 'spec');
  checked(name, 'its name', asLabel);
  const serviceOf = (addresses: readonly string[], ports: readonly Port[]): Service => {
    const service = { kind: 'Service', namespace, name, addresses, ports } as const;
    return ttl === undefined ? service : { ...service, ttl };
  };
  if (spec.type === 'ExternalName')
    return { ...serviceOf(NONE, NONE), alias: checked(spec.externalName, 'spec.externalName', parseName) };
  const clusterIps = parts.readEach(spec.clusterIPs, 'spec.clusterIPs', readClusterIp);
  // A Service without any address would be taken for a headless one, so it is skipped whole.
  const addresses = clusterIps.length > 0 ? clusterIps : [readClusterIp(spec.clusterIP)];
  return serviceOf(addresses.includes('None') ? NONE : addresses, readPorts(spec.ports, parts));
}

/** An outside address that cannot be read is left out, since it must not take the Service's cluster name out of DNS. */
function readExternal({ spec, status }: Fields): Pick<Service, 'external'> {
  const member = (value: unknown, key: string): unknown => (isFields(value) ? value[key] : undefined);
  const items = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
  const ingresses = items(member(member(status, 'loadBalancer'), 'ingress'));
  const external = [
    ...items(member(spec, 'externalIPs')).map((address) => canonicalIp(textOf(address))),
    ...ingresses.map(
      (ingress) => canonicalIp(textOf(member(ingress, 'ip'))) ?? parseName(textOf(member(ingress, 'hostname'))),
    ),
  ].filter((address) => address !== undefined);
  return external.length > 0 ? { external } : {};
}

function readEndpoint(item: unknown, raw: Fields, options: SlimOptions, parts: Parts): ReadyEndpoint[] {
  const endpoint = fields(item, 'an endpoint');
  // Only the condition `ready` counts, and an endpoint without it is ready.
  const ready = fields(endpoint.conditions, 'conditions').ready ?? true;
  if (!(typeof ready === 'boolean' ? ready : checked(ready, 'conditions.ready', asBoolean))) return [];
  if (!endpoint.addresses) throw new Malformed('an endpoint has no addresses');
  const podName = options.endpointPodNames ? asLabel(textOf(Object(endpoint.targetRef).name)) : undefined;
  const hostname = parts.readLabel(endpoint.hostname, 'a hostname') ?? podName;
  return parts.readEach(endpoint.addresses, 'addresses', (written) => {
    const address = checked(written, 'an address', raw.addressType === 'FQDN' ? parseName : canonicalIp);
    return hostname === undefined ? { address } : { address, hostname };
  });
}

function readSlice(
  { namespace, name }: Identity,
  raw: Fields,
  labels: Fields,
  options: SlimOptions,
  parts: Parts,
): EndpointSlice | undefined {
  // A cluster may have slices that belong to no Service, but a person who writes one has forgotten the label.
  if (!labels[SERVICE_NAME_LABEL] && !options.isFromFile) return undefined;
  const service = checked(labels[SERVICE_NAME_LABEL], `the label ${SERVICE_NAME_LABEL}`, asLabel);
  const endpoints = parts.readEach(raw.endpoints, 'endpoints', (item) => readEndpoint(item, raw, options, parts));
  const ports = readPorts(raw.ports, parts);
  return { kind: 'EndpointSlice', namespace, name, service, ports, endpoints: endpoints.flat().slice() };
}

function readPod({ namespace, name }: Identity, raw: Fields, metadata: Fields): Pod | undefined {
  const { phase, podIP, hostIP } = fields(raw.status, 'status');
  if (!podIP || metadata.deletionTimestamp || phase === 'Succeeded' || phase === 'Failed' || phase === 'Unknown')
    return undefined;
  return {
    kind: 'Pod',
    namespace,
    name,
    address: checked(podIP, 'status.podIP', canonicalIp),
    ...(hostIP === podIP && { onHost: true }),
  };
}

function readTtl({ annotations }: Fields): number | undefined {
  const annotation = fields(annotations, 'metadata.annotations')[TTL_ANNOTATION];
  const ttl = parseWhole(textOf(annotation).trim(), 0, MAX_TTL);
  if (annotation === undefined || ttl !== undefined) return ttl;
  throw new Malformed(`its ${TTL_ANNOTATION} annotation is not a whole number of seconds`);
}

function readObject(
  kind: Kind,
  identity: Identity,
  raw: Fields,
  options: SlimOptions,
  parts: Parts,
): ClusterObject | undefined {
  const metadata = fields(raw.metadata, 'metadata');
  const labels = parts.read(() => fields(metadata.labels, 'metadata.labels')) ?? {};
  if (kind === 'Namespace') {
    const used = options.namespaceLabels.filter(({ key }) => Object.hasOwn(labels, key));
    const kept = used.length > 0 && { labels: Object.fromEntries(used.map(({ key }) => [key, textOf(labels[key])])) };
    return { kind, ...identity, ...kept };
  }
  if (!matchesLabels(options.labels, labels)) return undefined;
  if (kind === 'Pod') return readPod(identity, raw, metadata);
  if (kind === 'EndpointSlice') return readSlice(identity, raw, labels, options, parts);
  const ttl = parts.read(() => readTtl(metadata));
  const service = readService(identity, raw, ttl, parts);
  return options.externalAddresses ? { ...service, ...readExternal(raw) } : service;
}

/**
 * Checks an object as the API server or a file gave it, and keeps only what DNS needs. It never throws for bad input.
 * schemas.ts must list each field that is read here.
 */
export function slim(kind: Kind, value: unknown, options: SlimOptions): Slimmed {
  let key: string | undefined;
  try {
    const raw = fields(value, 'it');
    const metadata = fields(raw.metadata, 'metadata');
    const name = checked(metadata.name, 'metadata.name', asObjectName);
    const written = (metadata.namespace ?? '') === '' ? 'default' : metadata.namespace;
    const namespace = kind === 'Namespace' ? '' : checked(written, 'metadata.namespace', asLabel);
    key = keyOf(namespace, name);
    const parts = new Parts();
    const object = readObject(kind, { namespace, name }, raw, options, parts);
    return { key, object, fault: parts.fault };
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return { key, object: undefined, fault: `${error.message}, so it is skipped` };
  }
}
