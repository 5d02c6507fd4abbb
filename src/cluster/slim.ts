import { canonicalIp } from '../base/address.js';
import { type Fields, isFields } from '../base/fields.js';
import { NONE } from '../base/lists.js';
import { quote } from '../base/text.js';
import { parseWhole } from '../base/units.js';
import { matchesLabels } from '../config/label-selector.js';
import type { KubernetesConfig } from '../config/model.js';
import { parseName } from '../wire/name.js';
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

/** This annotation shortens one Service's TTL, in seconds. */
const TTL_ANNOTATION = 'neardns/ttl';
export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

export type SlimOptions = Pick<
  KubernetesConfig,
  'labels' | 'namespaceLabels' | 'endpointPodNames' | 'externalAddresses'
> &
  Partial<Pick<KubernetesConfig, 'namespaces'>>;

export interface Slimmed {
  /** There is no key if even the object's name cannot be read. */
  readonly key: string | undefined;
  /** An object that is filtered out, not running or malformed gives no records, and is left out. */
  readonly object: ClusterObject | undefined;
  readonly fault?: string;
}

export const describeFault = (kind: Kind, { key, fault }: Slimmed): string =>
  `${kind} ${key ?? 'without a name'}: ${fault}`;

type Identity = Pick<ClusterObject, 'namespace' | 'name'>;

class Malformed extends Error {}

function fields(value: unknown, what: string): Fields {
  if (value === undefined || value === null) return {};
  if (!isFields(value)) throw new Malformed(`${what} is not an object`);
  return value;
}

function list(value: unknown, what: string): readonly unknown[] {
  if (value === undefined || value === null) return NONE;
  if (!Array.isArray(value)) throw new Malformed(`${what} is not a list`);
  return value;
}

/** `String` would throw on an object such as `{"toString": 1}`. */
function textOf(value: unknown): string {
  return typeof value === 'object' ? '' : String(value ?? '');
}

function checked<T>(value: unknown, what: string, parse: (text: string) => T | undefined): T {
  const isScalar = typeof value === 'string' || typeof value === 'number';
  const result = isScalar ? parse(String(value)) : undefined;
  if (result === undefined)
    throw new Malformed(`${what} is ${isScalar ? `not valid: ${quote(String(value))}` : 'missing'}`);
  return result;
}

const asLabel = (text: string): string | undefined =>
  /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i.test(text) ? text.toLowerCase() : undefined;
const asObjectName = (text: string): string | undefined =>
  /^[\w.:-]{1,253}$/.test(text) ? text.toLowerCase() : undefined;
const asProtocol = (text: string): string | undefined =>
  ['tcp', 'udp', 'sctp'].find((known) => known === text.toLowerCase());

/** kubectl reads YAML 1.1, in which `no` and `off` are false too. */
function asBoolean(text: string): boolean | undefined {
  if (/^(true|y|yes|on)$/i.test(text)) return true;
  return /^(false|n|no|off)$/i.test(text) ? false : undefined;
}

function readPorts(value: unknown): Port[] {
  // A slice's port may have no number, which means every port.
  return list(value, 'ports')
    .map((item) => fields(item, 'a port'))
    .filter(({ port }) => port !== undefined && port !== null)
    .map(({ name, protocol, port }) => ({
      name: name ? checked(name, "a port's name", asLabel) : '',
      protocol: checked(protocol ?? 'TCP', "a port's protocol", asProtocol),
      port: checked(port, 'a port', (text) => parseWhole(text, 0, 65535)),
    }));
}

function readService({ namespace, name }: Identity, raw: Fields, ttl: number | undefined): Service {
  const spec = fields(raw.spec, 'spec');
  checked(name, 'its name', asLabel);
  const serviceOf = (addresses: readonly string[], ports: readonly Port[]): Service => {
    const service = { kind: 'Service', namespace, name, addresses, ports } as const;
    return ttl === undefined ? service : { ...service, ttl };
  };
  if (spec.type === 'ExternalName')
    return { ...serviceOf(NONE, NONE), alias: checked(spec.externalName, 'spec.externalName', parseName) };
  const clusterIps = list(spec.clusterIPs, 'spec.clusterIPs');
  const written = clusterIps.length > 0 ? clusterIps : [spec.clusterIP];
  const addresses =
    written[0] === 'None' ? NONE : written.map((address) => checked(address, 'spec.clusterIP', canonicalIp));
  return serviceOf(addresses, readPorts(spec.ports));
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

function readSlice(
  { namespace, name }: Identity,
  raw: Fields,
  labels: Fields,
  options: SlimOptions,
): EndpointSlice | undefined {
  if (!labels[SERVICE_NAME_LABEL]) return undefined;
  const service = checked(labels[SERVICE_NAME_LABEL], `the label ${SERVICE_NAME_LABEL}`, asLabel);
  const asAddress = raw.addressType === 'FQDN' ? parseName : canonicalIp;
  const endpoints: ReadyEndpoint[] = [];
  for (const item of list(raw.endpoints, 'endpoints')) {
    const endpoint = fields(item, 'an endpoint');
    // Only the condition `ready` counts, and an endpoint without it is ready.
    const ready = fields(endpoint.conditions, 'conditions').ready ?? true;
    if (!(typeof ready === 'boolean' ? ready : checked(ready, 'conditions.ready', asBoolean))) continue;
    const podName = options.endpointPodNames
      ? asLabel(textOf(fields(endpoint.targetRef, 'targetRef').name))
      : undefined;
    const hostname = endpoint.hostname ? checked(endpoint.hostname, 'a hostname', asLabel) : podName;
    for (const written of list(endpoint.addresses, 'addresses')) {
      const address = checked(written, 'an address', asAddress);
      endpoints.push(hostname === undefined ? { address } : { address, hostname });
    }
  }
  // An array that grew by pushing holds room for at least 17 items.
  return { kind: 'EndpointSlice', namespace, name, service, ports: readPorts(raw.ports), endpoints: endpoints.slice() };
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

function readObject(kind: Kind, identity: Identity, raw: Fields, options: SlimOptions): Omit<Slimmed, 'key'> {
  const metadata = fields(raw.metadata, 'metadata');
  const labels = fields(metadata.labels, 'metadata.labels');
  if (kind === 'Namespace') {
    const used = options.namespaceLabels.filter(({ key }) => Object.hasOwn(labels, key));
    const kept = used.length > 0 && { labels: Object.fromEntries(used.map(({ key }) => [key, textOf(labels[key])])) };
    return { object: { kind, ...identity, ...kept } };
  }
  if (!matchesLabels(options.labels, labels)) return { object: undefined };
  if (kind === 'Pod') return { object: readPod(identity, raw, metadata) };
  if (kind === 'EndpointSlice') return { object: readSlice(identity, raw, labels, options) };
  const annotation = fields(metadata.annotations, 'metadata.annotations')[TTL_ANNOTATION];
  const ttl = parseWhole(textOf(annotation).trim(), 0, 0x7fffffff);
  const service = readService(identity, raw, ttl);
  const object = options.externalAddresses ? { ...service, ...readExternal(raw) } : service;
  // A slip in an optional annotation must not take a Service out of DNS.
  if (annotation === undefined || ttl !== undefined) return { object };
  return { object, fault: `its ${TTL_ANNOTATION} annotation is not a whole number of seconds, and is ignored` };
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
    const namespace =
      kind === 'Namespace' ? '' : checked(metadata.namespace || 'default', 'metadata.namespace', asLabel);
    key = keyOf(namespace, name);
    return { key, ...readObject(kind, { namespace, name }, raw, options) };
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return { key, object: undefined, fault: `${error.message}, so it is skipped` };
  }
}
