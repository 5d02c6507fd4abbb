import type { KubernetesConfig } from '../config/model.js';
import { endpointLabel, type Port, type ReadyEndpoint, type Service } from './objects.js';
import type { RecordStore } from './store.js';

/** Something that a name stands for: one address, with one of its ports. */
export interface Target {
  readonly address: string;
  /** A target may declare no port. */
  readonly port: number | undefined;
  /** A cluster IP has no endpoint, and goes by the Service's own name. */
  readonly endpoint: ReadyEndpoint | undefined;
}

const PROTOCOLS = ['tcp', 'udp', 'sctp'];
const NO_PORTS = [undefined] as const;

/** As in CoreDNS, the underscores of `_http._tcp` are optional. */
const bare = (label: string): string => (label.startsWith('_') ? label.slice(1) : label);

function addTargets(
  targets: Target[],
  address: string,
  endpoint: ReadyEndpoint | undefined,
  ports: readonly (Port | undefined)[],
): void {
  for (const port of ports) targets.push({ address, port: port?.port, endpoint });
}

/** The declared ports that the labels before a Service's name select: all, or one by name and protocol. */
export function selectPorts(ports: readonly Port[], prefix: readonly string[]): readonly (Port | undefined)[] {
  if (prefix.length < 2) return ports.length > 0 ? ports : NO_PORTS;
  return ports.filter(({ name, protocol }) => name === bare(prefix[0]) && protocol === bare(prefix[1]));
}

/**
 * What a name at or below a Service stands for. `prefix` is what comes before the Service's name: nothing, an
 * endpoint's label, or a port and a protocol.
 */
export function targetsOf(
  store: RecordStore,
  config: KubernetesConfig,
  service: Service,
  prefix: readonly string[],
): Target[] {
  const targets: Target[] = [];
  if (service.addresses.length > 0 && prefix.length !== 1) {
    if (config.ignoreEmptyServices && store.slicesOf(service).every(({ endpoints }) => endpoints.length === 0))
      return targets;
    const ports = selectPorts(service.ports, prefix);
    for (const address of service.addresses) addTargets(targets, address, undefined, ports);
    return targets;
  }
  if (!config.endpoints) return targets;
  const index = prefix.length === 1 ? store.endpointIndexOf(service) : undefined;
  if (index) {
    for (const { slice, endpoint } of index.named(prefix[0]))
      addTargets(targets, endpoint.address, endpoint, selectPorts(slice.ports, prefix));
    return targets;
  }
  for (const slice of store.slicesOf(service)) {
    const ports = selectPorts(slice.ports, prefix);
    for (const endpoint of slice.endpoints) {
      if (prefix.length !== 1 || endpointLabel(endpoint) === prefix[0])
        addTargets(targets, endpoint.address, endpoint, ports);
    }
  }
  return targets;
}

/** Whether a label such as `_tcp` has SRV names below it. */
export function hasPortsOf(store: RecordStore, config: KubernetesConfig, service: Service, label: string): boolean {
  if (!PROTOCOLS.includes(bare(label))) return false;
  const matches = ({ protocol }: Port): boolean => protocol === bare(label);
  if (service.addresses.length > 0)
    return service.ports.some(matches) && targetsOf(store, config, service, []).length > 0;
  const slices = config.endpoints ? store.slicesOf(service) : [];
  return slices.some(({ ports, endpoints }) => endpoints.length > 0 && ports.some(matches));
}
