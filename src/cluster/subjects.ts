import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { quickHash } from '../base/digest.js';
import { memoize } from '../base/memoize.js';
import { labelsBelow, type Name } from '../wire/name.js';

// A subject is a part of the cluster that answers depend on: a namespace, a Service, or a group of addresses.

/** Addresses are grouped so that a subscriber's table does not grow with the number of pods. */
const ADDRESS_GROUPS = 4096;

export const namespaceKey = (namespace: string): string => `${namespace}/`;
export const serviceKey = (namespace: string, name: string): string => `${namespace}/${name}`;

/** Each key is made once, because a map finds a string that it has seen much faster than a new one. */
const addressKeys = new Array<string>(ADDRESS_GROUPS);

export function addressKey(address: string): string {
  const group = quickHash(address) % ADDRESS_GROUPS;
  addressKeys[group] ??= `/${group}`;
  return addressKeys[group];
}

/** The hash is one-way, so a subscriber learns a name only by guessing it. */
export function subjectOf(key: string): number {
  return Number.parseInt(hash('sha256', key).slice(0, 12), 16);
}

/** Search lists end in the same few labels again and again, and hashing them took 2% of the CPU for a new outside name. */
export const recentSubjectOf = memoize<string, number>(subjectOf, new LRUCache<string, number>({ max: 512 }));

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

/** All tables share one count, so that an entry checked against one is never taken as checked against another. */
export function nextEpoch(): number {
  return ++lastEpoch;
}

/** An answer about a busy subject is served for this long, whatever changes meanwhile. */
export const BUSY_HOLD_MS = 1000;

/** What a cache checks its stamps against: the resolver's own digest table, or an agent's copy of it. */
export interface StampTable {
  /** The epoch grows whenever a digest changes, and when `live` or `mayDeny` does. */
  readonly epoch: number;
  /** Whether the table can be taken for the present state of the cluster. */
  readonly live: boolean;
  /** Whether a name may be denied from the table alone. */
  readonly mayDeny?: boolean;
  digestOf(subject: number): number;
  /** Whether the subject changes so often that fetching its answers after each change would burden the resolver. */
  isBusy?(subject: number): boolean;
}
