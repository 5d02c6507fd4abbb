import type { ExternalConfig } from '../config/model.js';
import { addressOfReverseName, isValidName, labelsBelow, type Name, under } from '../wire/name.js';
import { Type } from '../wire/protocol.js';
import { addressRecord, nameRecord } from '../wire/records.js';
import { addAddresses, addServices, Lookup, type RecordEngine } from './engine.js';
import { endpointLabel, isAlias, type ReadyEndpoint, type Service } from './objects.js';
import { soaRecord } from './soa.js';
import { selectPorts, type Target, targetsOf } from './targets.js';

/** The names `SERVICE.NAMESPACE.ZONE`, which stand for the addresses that Services have outside the cluster. */
export class ExternalRecords {
  constructor(
    private readonly engine: RecordEngine,
    private readonly config: ExternalConfig,
  ) {}

  soa(zone: Name) {
    const { ttl, apex } = this.config;
    const names = { server: this.nameserver(zone), mailbox: under(zone, `hostmaster.${apex}`) };
    return soaRecord(zone, names, ttl, this.engine.source.serial);
  }

  /** `name` and `zone` are in lower case. */
  lookUp(spelledName: Name, name: Name, zone: Name, type: number): Lookup {
    const lookup = new Lookup(spelledName, zone, type, this.config.ttl);
    const address = addressOfReverseName(name);
    if (name === zone) this.apex(lookup);
    else if (address) this.reverse(lookup, address);
    else if (name === this.nameserver(zone)) {
      lookup.exists = true;
      addAddresses(lookup, this.ownAddresses());
    } else if (name === under(zone, this.config.apex)) lookup.exists = true;
    else this.service(lookup, labelsBelow(name, zone));
    return lookup;
  }

  private nameserver(zone: Name): Name {
    return under(zone, `ns1.${this.config.apex}`);
  }

  /** The outside addresses of the Services that lead to this server. */
  private ownAddresses(): string[] {
    const addresses = this.engine.ownServices().flatMap(({ external = [] }) => external);
    return addresses.filter((address) => !isAlias(address));
  }

  private apex(lookup: Lookup): void {
    const { name, zone, ttl, type } = lookup;
    lookup.exists = true;
    if (type === Type.SOA) lookup.answers.push(this.soa(zone));
    if (type !== Type.NS) return;
    lookup.answers.push(nameRecord(name, Type.NS, ttl, this.nameserver(zone)));
    lookup.additional.push(...this.ownAddresses().map((ip) => addressRecord(this.nameserver(zone), ttl, ip)));
  }

  private reverse(lookup: Lookup, address: string): void {
    const { store } = this.engine.source;
    const services = store.exposedAt(address).filter(({ namespace }) => store.isExposed(namespace));
    lookup.exists = services.length > 0;
    for (const { name, namespace } of lookup.wants(Type.PTR) ? services : []) {
      const target = under(this.config.zones[0], `${name}.${namespace}`);
      if (isValidName(target)) lookup.answers.push(nameRecord(lookup.name, Type.PTR, lookup.ttl, target));
    }
  }

  private service(lookup: Lookup, labels: string[]): void {
    const { store } = this.engine.source;
    const [namespace = '', name] = [labels.pop(), labels.pop()];
    if (labels.length > 2 || !store.hasNamespace(namespace) || !store.isExposed(namespace)) return;
    const service = name === undefined ? undefined : store.service(namespace, name);
    const all = service ? this.targetsOf(service, labels) : [];
    const targets = all.filter(({ address }) => !isAlias(address));
    const nameOf = (endpoint: ReadyEndpoint | undefined): Name =>
      under(lookup.zone, `${endpoint ? `${endpointLabel(endpoint)}.` : ''}${name}.${namespace}`);
    lookup.exists = name === undefined || all.length > 0;
    // A load balancer that has only a host name can be an SRV target, or else the one target of an alias.
    if (lookup.type === Type.SRV) addServices(lookup, all, nameOf);
    else if (targets.length === 0) lookup.alias = all.at(0)?.address;
    else
      addAddresses(
        lookup,
        targets.map(({ address }) => address),
      );
  }

  private targetsOf(service: Service, prefix: readonly string[]): Target[] {
    const { source, config } = this.engine;
    const { external = [], addresses, ports } = service;
    if (external.length === 0 && this.config.headless && (addresses.length === 0 || prefix.length === 1))
      return targetsOf(source.store, config, service, prefix);
    const selected = selectPorts(ports, prefix);
    return external.flatMap((address) => selected.map((port) => ({ address, port: port?.port, endpoint: undefined })));
  }
}
