// Kubernetes objects, cut down to what DNS needs. They are plain data, and saved as they stand.

export interface Port {
  readonly name: string;
  /** The name is in lower case. */
  readonly protocol: string;
  readonly port: number;
}

interface Named {
  /** A Namespace is in no namespace itself, so its field is empty. */
  readonly namespace: string;
  readonly name: string;
}

export interface Namespace extends Named {
  readonly kind: 'Namespace';
  readonly labels?: Readonly<Record<string, string>>;
}

export interface Service extends Named {
  readonly kind: 'Service';
  /** A headless or an ExternalName Service has no addresses. */
  readonly addresses: readonly string[];
  readonly ports: readonly Port[];
  /** An ExternalName's target, with its final dot. */
  readonly alias?: string;
  readonly ttl?: number;
  /** The Service's outside addresses, or its load balancers' names, are kept only for `k8s_external`. */
  readonly external?: readonly string[];
}

export interface ReadyEndpoint {
  /** An IP address or, in an FQDN slice, a name with its final dot. */
  readonly address: string;
  readonly hostname?: string;
}

export interface EndpointSlice extends Named {
  readonly kind: 'EndpointSlice';
  readonly service: string;
  readonly ports: readonly Port[];
  readonly endpoints: readonly ReadyEndpoint[];
}

export interface Pod extends Named {
  readonly kind: 'Pod';
  readonly address: string;
  /** The pod is on the host network, so its address is the node's. */
  readonly onHost?: true;
}

export type ClusterObject = Namespace | Service | EndpointSlice | Pod;
export type Kind = ClusterObject['kind'];
export const KINDS: readonly Kind[] = ['Namespace', 'Service', 'EndpointSlice', 'Pod'];

export function keyOf(namespace: string, name: string): string {
  return `${namespace}/${name}`;
}

export function isAlias(address: string): boolean {
  return address.endsWith('.');
}

/** The label of an endpoint's own name: its hostname, or else its address with dashes. */
export function endpointLabel({ hostname, address }: ReadyEndpoint): string {
  return hostname ?? address.replace(/[.:]/g, '-').replace(/-$/, '-0');
}

// These costs err on the high side of a resolver's peak memory, which docs/internals/scale.md gives for a large file.
const BYTES_PER_OBJECT: Record<Kind, number> = { Namespace: 700, Service: 1000, EndpointSlice: 800, Pod: 650 };
const BYTES_PER_ENDPOINT = 200;

export function costOf(object: ClusterObject): number {
  const endpoints = object.kind === 'EndpointSlice' ? object.endpoints.length : 0;
  return BYTES_PER_OBJECT[object.kind] + BYTES_PER_ENDPOINT * endpoints;
}
