import { pushTo } from '../../base/lists.js';
import { PATHS } from '../../cluster/api-source.js';
import { type ClusterObject, type EndpointSlice, endpointLabel, isAlias, type Service } from '../../cluster/objects.js';
import { readRecordsFile } from '../../cluster/records-file.js';
import { SCHEMAS } from '../../cluster/schemas.js';
import { slim, UNFILTERED } from '../../cluster/slim.js';
import type { ClusterReader } from '../../kube/cluster-reader.js';
import { type Name, OUTSIDE_NAME, reverseName, under } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';
import { addressType } from '../../wire/records.js';
import { ABSENT_LABEL, type Found, type NamedType } from './questions.js';

const SAMPLES_OF_KIND = 100;

export async function readClusterObjects(reader: ClusterReader): Promise<ClusterObject[]> {
  const objects: ClusterObject[] = [];
  for (const kind of ['Service', 'EndpointSlice'] as const) {
    for await (const item of reader.each(PATHS[kind], undefined, { schema: SCHEMAS[kind], mayBeStale: true })) {
      const { object } = slim(kind, item, UNFILTERED);
      if (object) objects.push(object);
    }
  }
  return objects;
}

export async function readFileObjects(path: string): Promise<ClusterObject[]> {
  const newSink = () => {
    const objects: ClusterObject[] = [];
    return { objects, add: (_: string, __: string, object: ClusterObject) => objects.push(object), onFault() {} };
  };
  return (await readRecordsFile(path, { filter: UNFILTERED, memoryLimit: undefined, newSink })).sink.objects;
}

function spread<Item>(items: readonly Item[]): Item[] {
  const count = Math.min(items.length, SAMPLES_OF_KIND);
  return Array.from({ length: count }, (_, index) => items[Math.floor((index * items.length) / count)]);
}

/** Every cluster has these, so they are asked even where its objects cannot be read. */
const usualQuestions = (domain: Name): NamedType[] => [
  { name: under(domain, 'kubernetes.default.svc'), type: Type.A },
  { name: under(domain, 'kubernetes.default.svc'), type: Type.AAAA },
  { name: under(domain, `${ABSENT_LABEL}.default.svc`), type: Type.A },
  { name: under(domain, `kubernetes.${ABSENT_LABEL}.svc`), type: Type.A },
  { name: under(domain, 'dns-version'), type: Type.TXT },
  { name: domain, type: Type.SOA },
  { name: OUTSIDE_NAME, type: Type.A },
];

/** Asks for every Service's address, and for an even sample of each other kind of record. */
export function recordQuestions(objects: readonly ClusterObject[], domain: Name): Pick<Found, 'services' | 'records'> {
  const services: NamedType[] = [];
  const kinds = new Map<string, NamedType[]>();
  const sample = (kind: string, name: Name, type: number): void => pushTo(kinds, `${kind} ${type}`, { name, type });

  const addService = ({ name, namespace, addresses, alias, ports }: Service): void => {
    const own = under(domain, `${name}.${namespace}.svc`);
    const kind = alias ? 'alias' : addresses.length > 0 ? 'service' : 'headless';
    services.push({ name: own, type: addresses.length > 0 ? addressType(addresses[0]) : Type.A });
    for (const type of [Type.A, Type.AAAA, alias ? Type.CNAME : Type.SRV]) sample(kind, own, type);
    for (const port of alias ? [] : ports.filter((each) => each.name !== ''))
      sample(`${kind} port`, `_${port.name}._${port.protocol}.${own}`, Type.SRV);
    for (const address of addresses) sample('service', reverseName(address), Type.PTR);
    sample('absent', under(domain, `${ABSENT_LABEL}.${namespace}.svc`), Type.A);
  };
  const addSlice = ({ service, namespace, endpoints }: EndpointSlice): void => {
    for (const endpoint of endpoints.filter(({ address }) => !isAlias(address)).slice(0, 2)) {
      const { address, hostname } = endpoint;
      const kind = hostname ? 'hostname' : 'endpoint';
      sample(kind, under(domain, `${endpointLabel(endpoint)}.${service}.${namespace}.svc`), addressType(address));
      sample(kind, reverseName(address), Type.PTR);
      sample('pod', under(domain, `${endpointLabel({ address })}.${namespace}.pod`), addressType(address));
    }
  };
  for (const object of objects) {
    if (object.kind === 'Service') addService(object);
    else if (object.kind === 'EndpointSlice') addSlice(object);
  }
  return { services, records: [...usualQuestions(domain), ...[...kinds.values()].flatMap(spread)] };
}
