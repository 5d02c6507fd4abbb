import { quickHash } from '../base/digest.js';
import { NONE } from '../base/lists.js';
import { matchesLabels } from '../config/label-selector.js';
import type { KubernetesConfig } from '../config/model.js';
import { DigestTable } from './digest-table.js';
import { EndpointIndex } from './endpoint-index.js';
import { MultiMap } from './multi-map.js';
import {
  type ClusterObject,
  costOf,
  type EndpointSlice,
  type Kind,
  keyOf,
  type Namespace,
  type Pod,
  type Service,
} from './objects.js';
import { addressKey, namespaceKey, serviceKey } from './subjects.js';

type AddressHolder = Service | EndpointSlice | Pod;

/** Which namespaces have records. */
export type Exposure = Partial<Pick<KubernetesConfig, 'namespaces' | 'namespaceLabels'>>;

/** Walking this many endpoints costs no more than an index would. */
const MAX_UNINDEXED_ENDPOINTS = 32;
/** A larger Service is indexed as its slices arrive, because indexing it all for one query would hold up others. */
const MAX_INDEXED_ON_DEMAND = 1000;

/** The cluster's objects, indexed for DNS. A change costs what its object costs, however large the cluster. */
export class RecordStore {
  readonly digests = new DigestTable();
  estimatedBytes = 0;
  private readonly objects = {
    Namespace: new Map<string, Namespace>(),
    Service: new Map<string, Service>(),
    EndpointSlice: new Map<string, EndpointSlice>(),
    Pod: new Map<string, Pod>(),
  };
  private readonly slicesByService = new MultiMap<EndpointSlice>();
  private readonly byAddress = new MultiMap<AddressHolder>();
  private readonly byExternalAddress = new MultiMap<Service>();
  private readonly endpointIndexes = new Map<string, EndpointIndex>();
  /** A namespace exists while its own object or a Service says so: a file of records may leave Namespaces out. */
  private readonly namespaceReferences = new Map<string, number>();

  /** Each namespace's objects are listed only if its labels can hide it, because they are then counted anew. */
  private readonly byNamespace = new MultiMap<ClusterObject>();

  constructor(private readonly exposure: Exposure = {}) {}

  isExposed(namespace: string): boolean {
    const { namespaces = NONE, namespaceLabels = NONE } = this.exposure;
    if (namespaces.length > 0 && !namespaces.some((each) => each === namespace)) return false;
    return namespaceLabels.length === 0 || matchesLabels(namespaceLabels, this.namespace(namespace)?.labels ?? {});
  }

  hasNamespace(name: string): boolean {
    return this.namespaceReferences.has(name);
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

  endpointIndexOf({ namespace, name }: Service): EndpointIndex | undefined {
    return this.endpointIndex(keyOf(namespace, name), MAX_UNINDEXED_ENDPOINTS);
  }

  holdersOf(address: string): readonly AddressHolder[] {
    return this.byAddress.get(address);
  }

  /** The Services that have this address outside the cluster. */
  exposedAt(address: string): readonly Service[] {
    return this.byExternalAddress.get(address);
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
    this.estimatedBytes += (object ? costOf(object) : 0) - (before ? costOf(before) : 0);
    const changed = object ?? before;
    if (changed?.kind === 'Namespace')
      this.setNamespace(key, changed.name, object?.kind === 'Namespace' ? object : undefined);
    else {
      if (object) this.index(object, 1);
      if (before) this.index(before, -1);
      if (object) objects.set(key, object);
      else objects.delete(key);
    }
  }

  private index(object: ClusterObject, sign: 1 | -1): void {
    const { namespace } = object;
    if (object.kind === 'Service') {
      this.countReference(namespace, sign);
      for (const address of object.addresses) this.byAddress.update(address, object, sign);
      for (const address of object.external ?? NONE) this.byExternalAddress.update(address, object, sign);
    } else if (object.kind === 'EndpointSlice') {
      this.indexSlice(object, sign);
      for (const { address } of object.endpoints) this.byAddress.update(address, object, sign);
    } else if (object.kind === 'Pod') this.byAddress.update(object.address, object, sign);
    if (this.exposure.namespaceLabels?.length) this.byNamespace.update(namespace, object, sign);
    if (this.isExposed(namespace)) this.count(object, sign);
  }

  /** New labels may hide or expose everything in the namespace. */
  private setNamespace(key: string, name: string, object: Namespace | undefined): void {
    const [before, wasExposed] = [this.objects.Namespace.get(key), this.isExposed(name)];
    if (object) this.countReference(name, 1);
    if (before) this.countReference(name, -1);
    if (object) this.objects.Namespace.set(key, object);
    else this.objects.Namespace.delete(key);
    const isExposed = this.isExposed(name);
    if (object && isExposed) this.count(object, 1);
    if (before && wasExposed) this.count(before, -1);
    if (isExposed === wasExposed) return;
    const sign = isExposed ? 1 : -1;
    if (this.hasNamespace(name)) this.digests.count(namespaceKey(name), 1, sign);
    for (const member of this.byNamespace.get(name)) this.count(member, sign);
  }

  /** Every release must spell a fact in the same way, or a rollout would outdate the agents' entries. */
  private count(object: ClusterObject, sign: 1 | -1): void {
    const { digests } = this;
    const { namespace, name } = object;
    const hold = (address: string, role: string): void =>
      digests.count(addressKey(address), quickHash(address, role), sign);
    const fact = object.kind === 'Pod' ? 0 : quickHash(JSON.stringify(object));
    switch (object.kind) {
      case 'Namespace':
        digests.count(namespaceKey(name), fact, sign);
        break;
      case 'Service':
        digests.count(serviceKey(namespace, name), fact, sign);
        for (const address of object.addresses) hold(address, ` ${namespace} ${name}`);
        break;
      case 'EndpointSlice': {
        digests.count(serviceKey(namespace, object.service), fact, sign);
        const roleOf = (hostname?: string): string => ` ${namespace} ${object.service} ${hostname}`;
        const unnamed = roleOf();
        for (const { address, hostname } of object.endpoints)
          hold(address, hostname === undefined ? unnamed : roleOf(hostname));
        break;
      }
      case 'Pod':
        hold(object.address, ` ${namespace} `);
    }
  }

  private indexSlice(slice: EndpointSlice, sign: 1 | -1): void {
    const key = keyOf(slice.namespace, slice.service);
    this.endpointIndex(key, MAX_INDEXED_ON_DEMAND)?.update(slice, sign);
    this.slicesByService.update(key, slice, sign);
    if (sign < 0 && this.slicesByService.get(key).length === 0) this.endpointIndexes.delete(key);
  }

  /** Returns a Service's index, and first makes it if the Service has more than `threshold` endpoints. */
  private endpointIndex(key: string, threshold: number): EndpointIndex | undefined {
    const known = this.endpointIndexes.get(key);
    if (known) return known;
    const slices = this.slicesByService.get(key);
    if (slices.reduce((sum, { endpoints }) => sum + endpoints.length, 0) <= threshold) return undefined;
    const index = new EndpointIndex();
    for (const slice of slices) index.update(slice, 1);
    this.endpointIndexes.set(key, index);
    return index;
  }

  private countReference(namespace: string, sign: 1 | -1): void {
    const before = this.namespaceReferences.get(namespace) ?? 0;
    if (before + sign === 0) this.namespaceReferences.delete(namespace);
    else this.namespaceReferences.set(namespace, before + sign);
    if ((before === 0 || before + sign === 0) && this.isExposed(namespace))
      this.digests.count(namespaceKey(namespace), 1, sign);
  }
}
