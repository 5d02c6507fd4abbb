import { quickHash } from '../base/digest.js';
import { Ledger } from './ledger.js';
import {
  type ClusterObject,
  type EndpointSlice,
  type Kind,
  keyOf,
  type Namespace,
  type Pod,
  type Service,
} from './objects.js';
import { addressKey, namespaceKey, serviceKey } from './subjects.js';

export type AddressHolder = Service | EndpointSlice | Pod;

const NONE = [] as const;

/** A map to several values. Most keys have one, which is held without an array. */
class Index<Value extends object> {
  private readonly values = new Map<string, Value | Set<Value>>();

  get(key: string): readonly Value[] {
    const held = this.values.get(key);
    if (!held) return NONE;
    return held instanceof Set ? [...held] : [held];
  }

  update(key: string, value: Value, sign: 1 | -1): void {
    const held = this.values.get(key);
    if (held instanceof Set) {
      if (sign > 0) held.add(value);
      else if (held.delete(value) && held.size === 0) this.values.delete(key);
    } else if (sign < 0) {
      if (held === value) this.values.delete(key);
    } else this.values.set(key, held && held !== value ? new Set([held, value]) : value);
  }
}

/** The cluster's objects, indexed for DNS. A change costs what its object costs, however large the cluster. */
export class RecordStore {
  readonly ledger = new Ledger();
  private readonly objects = {
    Namespace: new Map<string, Namespace>(),
    Service: new Map<string, Service>(),
    EndpointSlice: new Map<string, EndpointSlice>(),
    Pod: new Map<string, Pod>(),
  };
  private readonly slicesByService = new Index<EndpointSlice>();
  private readonly byAddress = new Index<AddressHolder>();
  /** A namespace exists while its own object or a Service says so: a file of records may leave Namespaces out. */
  private readonly namespaceWitnesses = new Map<string, number>();

  hasNamespace(name: string): boolean {
    return this.namespaceWitnesses.has(name);
  }

  namespace(name: string): Namespace | undefined {
    return this.objects.Namespace.get(keyOf('', name));
  }

  service(namespace: string, name: string): Service | undefined {
    return this.objects.Service.get(keyOf(namespace, name));
  }

  slicesOf({ namespace, name }: Service): readonly EndpointSlice[] {
    return this.slicesByService.get(keyOf(namespace, name));
  }

  holdersOf(address: string): readonly AddressHolder[] {
    return this.byAddress.get(address);
  }

  ofKind(kind: Kind): ReadonlyMap<string, ClusterObject> {
    return this.objects[kind];
  }

  /** The stored object if it is the same as this one, so that a relist holds one copy of what has not changed. */
  intern(key: string, object: ClusterObject): ClusterObject {
    const stored = this.objects[object.kind].get(key);
    return stored && (stored === object || JSON.stringify(stored) === JSON.stringify(object)) ? stored : object;
  }

  /** Stores an object, or removes the one under that key. */
  set(kind: Kind, key: string, object: ClusterObject | undefined): void {
    const objects: Map<string, ClusterObject> = this.objects[kind];
    const before = objects.get(key);
    if (before === (object && this.intern(key, object))) return;
    if (object) this.index(object, 1);
    if (before) this.index(before, -1);
    if (object) objects.set(key, object);
    else objects.delete(key);
  }

  /** Makes these the only objects of their kind, between two queries. */
  replace(kind: Kind, objects: ReadonlyMap<string, ClusterObject>): void {
    for (const key of this.objects[kind].keys()) if (!objects.has(key)) this.set(kind, key, undefined);
    for (const [key, object] of objects) this.set(kind, key, object);
  }

  private index(object: ClusterObject, sign: 1 | -1): void {
    const { ledger } = this;
    const { namespace, name } = object;
    const fact = quickHash(JSON.stringify(object));
    const hold = (holder: AddressHolder, address: string, role: string): void => {
      this.byAddress.update(address, holder, sign);
      ledger.count(addressKey(address), quickHash(`${address} ${namespace} ${role}`), sign);
    };
    switch (object.kind) {
      case 'Namespace':
        this.witness(name, sign);
        ledger.count(namespaceKey(name), fact, sign);
        break;
      case 'Service':
        this.witness(namespace, sign);
        ledger.count(serviceKey(namespace, name), fact, sign);
        for (const address of object.addresses) hold(object, address, name);
        break;
      case 'EndpointSlice':
        this.slicesByService.update(keyOf(namespace, object.service), object, sign);
        ledger.count(serviceKey(namespace, object.service), fact, sign);
        for (const endpoint of object.endpoints)
          hold(object, endpoint.address, `${object.service} ${endpoint.hostname}`);
        break;
      case 'Pod':
        hold(object, object.address, '');
    }
  }

  private witness(namespace: string, sign: 1 | -1): void {
    const before = this.namespaceWitnesses.get(namespace) ?? 0;
    if (before + sign === 0) this.namespaceWitnesses.delete(namespace);
    else this.namespaceWitnesses.set(namespace, before + sign);
    if (before === 0 || before + sign === 0) this.ledger.count(namespaceKey(namespace), 1, sign);
  }
}
