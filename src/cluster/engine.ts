import { canonicalIp } from '../base/address.js';
import type { KubernetesConfig } from '../config/model.js';
import type { ResourceRecord } from '../wire/message.js';
import {
  addressOfReverseName,
  isValidName,
  isWithinAny,
  labelsBelow,
  type Name,
  REVERSE_ZONES,
  under,
} from '../wire/name.js';
import { MAX_MESSAGE_BYTES, Type } from '../wire/protocol.js';
import { addressRecord, addressType, nameRecord, record, recordData, srvRecord } from '../wire/records.js';
import type { Stamp } from '../wire/stamps.js';
import { endpointLabel, isAlias, type ReadyEndpoint, type Service } from './objects.js';
import { clusterSoa, nameserverOf } from './soa.js';
import type { RecordSource } from './source.js';
import type { RecordStore } from './store.js';
import { addressKey, namespaceKey, serviceKey } from './subjects.js';
import { hasPortsOf, type Target, targetsOf } from './targets.js';

const MIN_ADDRESS_RECORD_BYTES = 16;
/** The size leaves out the zone. An SRV record's target is never compressed. */
const MIN_SRV_RECORD_BYTES = 24;
const SCHEMA_VERSION = '1.1.0';
const SCHEMA_VERSION_TTL = 28800;

/** One question put to the engine, and what was found. */
export class Lookup {
  /** A name that does not exist is NXDOMAIN. One that has no answers and no alias is NODATA. */
  exists = false;
  alias: Name | undefined = undefined;
  readonly answers: ResourceRecord[] = [];
  readonly additional: ResourceRecord[] = [];
  readonly stamps: Stamp[] = [];
  /** How many of a Service's addresses or SRV targets could answer. */
  candidates = 0;
  /** Some candidates were left out, because no message could hold them. */
  isCut = false;

  constructor(
    /** The name and the zone are as the client spelled them, because CoreDNS answers in the client's letter case. */
    readonly name: Name,
    readonly zone: Name,
    readonly type: number,
    public ttl: number,
    /** This share of the candidates, from 0 to 1, comes before the first one to give. */
    private readonly start = 0,
  ) {}

  wants(type: number): boolean {
    return this.type === type || this.type === Type.ANY;
  }

  /**
   * A name with no address that CoreDNS denies must be denied to those who ask for one, although it has other records
   * or names below it. An empty NOERROR would end musl's walk through the search list.
   */
  get seesVacantNames(): boolean {
    return this.type !== Type.A && this.type !== Type.AAAA;
  }

  /** Returns the candidates from the start on, up to one more than a message of such records can hold. */
  select<T>(candidates: readonly T[], minRecordBytes: number): readonly T[] {
    const limit = Math.ceil(MAX_MESSAGE_BYTES / minRecordBytes);
    const first = Math.floor(this.start * candidates.length);
    this.candidates = candidates.length;
    this.isCut = candidates.length > limit;
    if (first === 0 && !this.isCut) return candidates;
    return [...candidates.slice(first, first + limit), ...candidates.slice(0, Math.min(first, limit))].slice(0, limit);
  }
}

/** A name below a Service: the Service's own, or one endpoint's. */
interface Host {
  readonly service: string;
  readonly namespace: string;
  readonly endpoint?: ReadyEndpoint | undefined;
}

const hasHostname = ({ endpoint }: Host): boolean => endpoint?.hostname !== undefined;

function hostName({ service, namespace, endpoint }: Host, zone: Name): Name {
  return under(zone, `${endpoint ? `${endpointLabel(endpoint)}.` : ''}${service}.${namespace}.svc`);
}

/** The Kubernetes DNS specification, with CoreDNS's extensions. docs/internals/conformance.md lists where we differ. */
export class RecordEngine {
  readonly domain: Name;
  private readonly store: RecordStore;

  constructor(
    readonly source: RecordSource,
    readonly config: KubernetesConfig,
    private readonly ownAddresses: () => readonly string[],
  ) {
    this.store = source.store;
    this.domain = config.zones.find((zone) => !isWithinAny(zone, REVERSE_ZONES)) ?? config.zones[0];
  }

  /** `name` and `zone` are in lower case. */
  lookUp(spelledName: Name, name: Name, zone: Name, type: number, start = 0): Lookup {
    const lookup = new Lookup(spelledName, spelledName.slice(-zone.length), type, this.config.ttl, start);
    if (name === zone) this.apex(lookup);
    else if (isWithinAny(name, REVERSE_ZONES)) this.reverse(lookup, name);
    else this.forward(lookup, labelsBelow(name, zone));
    return lookup;
  }

  /** The namespace of the running Pod at this address. Needs `pods verified`. */
  namespaceOfPod(address: string): string | undefined {
    const namespaces = new Set(
      this.store.holdersOf(address).flatMap(({ kind, namespace }) => (kind === 'Pod' ? [namespace] : [])),
    );
    // Host-network pods of several namespaces share an address, and we cannot tell which is asking.
    return namespaces.size === 1 ? [...namespaces][0] : undefined;
  }

  /** The name of the running Pod at this address, if it has the address to itself. Needs `pods verified`. */
  nameOfPod(address: string): string | undefined {
    const pods = this.store.holdersOf(address).filter(({ kind }) => kind === 'Pod');
    return pods.length === 1 ? pods[0].name : undefined;
  }

  /** The Services of which this server is an endpoint. */
  ownServices(): Service[] {
    const hosts = this.ownAddresses().flatMap((address) => this.hostsAt(address));
    return [...new Set(hosts.flatMap(({ namespace, service }) => this.store.service(namespace, service) ?? []))];
  }

  private apex(lookup: Lookup): void {
    lookup.exists = true;
    if (lookup.wants(Type.SOA)) lookup.answers.push(clusterSoa(lookup.zone, lookup.ttl, this.source.serial));
    if (lookup.type !== Type.NS) return;
    const zone = isWithinAny(lookup.zone.toLowerCase(), REVERSE_ZONES) ? this.domain : lookup.zone;
    for (const [name, addresses] of this.nameservers(zone)) {
      lookup.answers.push(nameRecord(lookup.name, Type.NS, lookup.ttl, name));
      lookup.additional.push(...addresses.map((address) => addressRecord(name, lookup.ttl, address)));
    }
  }

  /** The Services that lead to this server. An engine inside an agent is behind none, and names kube-dns. */
  private nameservers(zone: Name): Map<Name, readonly string[]> {
    const own = this.ownAddresses();
    const found = new Map<Name, readonly string[]>();
    for (const address of own) {
      for (const host of this.hostsAt(address)) {
        const clusterIps = this.store.service(host.namespace, host.service)?.addresses ?? [];
        if (clusterIps.length > 0) found.set(hostName({ ...host, endpoint: undefined }, zone), clusterIps);
        else found.set(hostName(host, zone), [address]);
      }
    }
    if (found.size > 0) return found;
    const kubeDns = this.store.service('kube-system', 'kube-dns')?.addresses ?? [];
    return kubeDns.length > 0
      ? found.set(hostName({ service: 'kube-dns', namespace: 'kube-system' }, zone), kubeDns)
      : found.set(nameserverOf(zone), own);
  }

  private forward(lookup: Lookup, labels: string[]): void {
    const kind = labels.pop();
    if (kind === 'svc' || kind === 'pod') {
      const namespace = labels.pop();
      if (namespace === undefined) lookup.exists = true;
      else if (kind === 'pod') this.pod(lookup, namespace, labels);
      else this.service(lookup, namespace, labels);
    } else if (kind === 'dns-version' && labels.length === 0) {
      lookup.exists = lookup.seesVacantNames;
      if (lookup.wants(Type.TXT))
        lookup.answers.push(record(lookup.name, Type.TXT, SCHEMA_VERSION_TTL, recordData(Type.TXT, SCHEMA_VERSION)));
    } else if (kind === 'dns') {
      lookup.exists = labels.length === 0 ? lookup.seesVacantNames : labels.join('.') === 'ns';
      if (labels.length > 0 && lookup.exists) addAddresses(lookup, [...this.nameservers(lookup.zone).values()].flat());
    }
  }

  private enterNamespace(lookup: Lookup, namespace: string): boolean {
    lookup.stamps.push(this.store.digests.stamp(namespaceKey(namespace)));
    return this.store.hasNamespace(namespace) && this.store.isExposed(namespace);
  }

  private service(lookup: Lookup, namespace: string, prefix: string[]): void {
    const name = prefix.pop();
    if (prefix.length > 2 || !this.enterNamespace(lookup, namespace)) return;
    if (name === undefined) {
      lookup.exists = true;
      return;
    }
    lookup.stamps.push(this.store.digests.stamp(serviceKey(namespace, name)));
    const service = this.store.service(namespace, name);
    if (!service) return;
    lookup.ttl = Math.min(lookup.ttl, service.ttl ?? lookup.ttl);
    if (service.alias !== undefined) {
      lookup.exists = prefix.length === 0;
      if (lookup.exists) lookup.alias = service.alias;
      return;
    }
    if (prefix.length === 0 && this.lacksWantedAddresses(lookup, service)) {
      lookup.exists = true;
      return;
    }
    const all = targetsOf(this.store, this.config, service, prefix);
    const targets = all.some(({ address }) => isAlias(address)) ? all.filter(({ address }) => !isAlias(address)) : all;
    const mayBeProtocol = prefix.length === 1 && lookup.seesVacantNames;
    lookup.exists = all.length > 0 || (mayBeProtocol && hasPortsOf(this.store, this.config, service, prefix[0]));
    // A name can be an alias for only one other, and then for nothing else.
    if (targets.length === 0) lookup.alias = all.map(({ address }) => address).sort()[0];
    else if (lookup.type === Type.SRV)
      addServices(lookup, targets, (endpoint) => hostName({ service: name, namespace, endpoint }, lookup.zone));
    else
      addAddresses(
        lookup,
        targets.map(({ address }) => address),
      );
  }

  /** Whether a large headless Service has addresses, but none of the type that is asked for. */
  private lacksWantedAddresses(lookup: Lookup, service: Service): boolean {
    if (service.addresses.length > 0 || !this.config.endpoints || lookup.type === Type.SRV) return false;
    const held = [...(this.store.endpointIndexOf(service)?.counts ?? [])].filter(([, count]) => count > 0);
    return held.length > 0 && !held.some(([type]) => lookup.wants(type));
  }

  private pod(lookup: Lookup, namespace: string, prefix: string[]): void {
    const { pods } = this.config;
    const label = prefix.pop();
    if (pods === 'disabled' || prefix.length > 2 || !this.enterNamespace(lookup, namespace)) return;
    lookup.exists = label === undefined;
    const address = label && (canonicalIp(label.replaceAll('-', '.')) ?? canonicalIp(label.replaceAll('-', ':')));
    if (!address) return;
    if (pods === 'verified') {
      lookup.stamps.push(this.store.digests.stamp(addressKey(address)));
      if (!this.store.holdersOf(address).some((holder) => holder.kind === 'Pod' && holder.namespace === namespace))
        return;
    }
    lookup.exists = true;
    addAddresses(lookup, [address]);
  }

  /** The names of an address. A cluster IP's own name wins over those that it has as an endpoint. */
  private hostsAt(address: string): Host[] {
    const holders = this.store.holdersOf(address).filter(({ namespace }) => this.store.isExposed(namespace));
    const services = holders.filter(({ kind }) => kind === 'Service');
    if (services.length > 0) return services.map(({ name, namespace }) => ({ service: name, namespace }));
    return holders.flatMap((holder) => {
      if (holder.kind !== 'EndpointSlice') return [];
      const endpoints = holder.endpoints.filter((endpoint) => endpoint.address === address);
      return endpoints.map((endpoint) => ({ service: holder.service, namespace: holder.namespace, endpoint }));
    });
  }

  private reverse(lookup: Lookup, name: Name): void {
    const address = addressOfReverseName(name);
    if (!address) return;
    lookup.stamps.push(this.store.digests.stamp(addressKey(address)));
    // Clients take the first name, so a pod's own hostname comes before those made from its address.
    const hosts = this.hostsAt(address).sort((a, b) => Number(hasHostname(b)) - Number(hasHostname(a)));
    lookup.exists = hosts.length > 0;
    for (const { namespace, service } of hosts) {
      lookup.ttl = Math.min(lookup.ttl, this.store.service(namespace, service)?.ttl ?? lookup.ttl);
    }
    if (!lookup.wants(Type.PTR)) return;
    for (const target of new Set(hosts.map((host) => hostName(host, this.domain)))) {
      if (isValidName(target)) lookup.answers.push(nameRecord(lookup.name, Type.PTR, lookup.ttl, target));
    }
  }
}

export function addAddresses(lookup: Lookup, addresses: readonly string[]): void {
  const wanted = addresses.filter((address) => lookup.wants(addressType(address)));
  for (const address of lookup.select(wanted.length > 1 ? [...new Set(wanted)] : wanted, MIN_ADDRESS_RECORD_BYTES))
    lookup.answers.push(addressRecord(lookup.name, lookup.ttl, address));
}

/** A longer name may be too long for DNS, which takes a slower test to tell. */
const SURELY_VALID_LENGTH = 250;

export function addServices(
  lookup: Lookup,
  targets: readonly Target[],
  nameOf: (endpoint: ReadyEndpoint | undefined) => Name,
): void {
  // CoreDNS shares out the weight before it drops duplicates.
  const weight = Math.max(1, Math.floor(100 / targets.length));
  const usable = targets.filter(({ port }) => port !== undefined);
  const seen = new Set<string>();
  const isNew = (key: string): boolean => seen.size < seen.add(key).size;
  for (const { address, port, endpoint } of lookup.select(usable, MIN_SRV_RECORD_BYTES + lookup.zone.length)) {
    const target = isAlias(address) ? address : nameOf(endpoint);
    if (port === undefined || (target.length > SURELY_VALID_LENGTH && !isValidName(target))) continue;
    if (isNew(`${target} ${port}`)) lookup.answers.push(srvRecord(lookup.name, lookup.ttl, { weight, port, target }));
    // Answers that were cut leave no room for additional records.
    if (!lookup.isCut && !isAlias(address) && isNew(`${target} ${address}`))
      lookup.additional.push(addressRecord(target, lookup.ttl, address));
  }
}
