import { createHash } from 'node:crypto';
import { quickHash } from '../base/digest.js';
import { labelsBelow, type Name } from '../wire/name.js';

// A subject is a part of the cluster that answers depend on: a namespace, a Service, or a group of addresses.

/** Addresses are grouped so that a subscriber's table does not grow with the number of pods. */
const ADDRESS_GROUPS = 4096;

export const namespaceKey = (namespace: string): string => `${namespace}/`;
export const serviceKey = (namespace: string, name: string): string => `${namespace}/${name}`;
export const addressKey = (address: string): string => `/${quickHash(address) % ADDRESS_GROUPS}`;

/** A one-way hash: a subscriber learns a name only by guessing it. */
export function subjectOf(key: string): number {
  return createHash('sha256').update(key).digest().readUIntBE(0, 6);
}

/** The subjects that must all exist for a name in the cluster domain to exist; 'never' if it cannot in any cluster. */
export function prerequisitesOf(name: Name, domain: Name): string[] | 'never' {
  const [kind, namespace, service] = labelsBelow(name, domain).reverse();
  if (kind === undefined || kind === 'dns' || kind === 'dns-version') return [];
  if (kind !== 'svc' && kind !== 'pod') return 'never';
  if (namespace === undefined) return [];
  return kind === 'svc' && service !== undefined
    ? [namespaceKey(namespace), serviceKey(namespace, service)]
    : [namespaceKey(namespace)];
}

let lastEpoch = 0;

/** One count for all tables, so that an entry checked against one is never taken as checked against another. */
export function nextEpoch(): number {
  return ++lastEpoch;
}

/** What a cache checks its stamps against: the resolver's own ledger, or an agent's copy of it. */
export interface StampTable {
  /** Grows whenever a digest changes, and when `live` or `mayDeny` does. */
  readonly epoch: number;
  /** Whether the table can be taken for the present state of the cluster. */
  readonly live: boolean;
  /** Whether a name may be denied from the table alone. */
  readonly mayDeny?: boolean;
  digestOf(subject: number): number;
}
