import { LRUCache } from 'lru-cache';
import { isLoopback, localAddresses } from '../../base/address.js';
import type { Log } from '../../base/log.js';
import { memoize } from '../../base/memoize.js';
import type { Pod, Query } from '../../wire/query.js';
import type { Rules } from './rules.js';

/** The filters that apply to one client. */
export interface View {
  /** No other view has this number, which is above 0. */
  readonly number: number;
  readonly rules: readonly Rules[];
  /** Those of the rules that have `seeNamespaces`. */
  readonly hiding: readonly Rules[];
  readonly namespace: string | undefined;
}

/** An unknown address has the node's own addresses read again no more often than this. */
const ADDRESSES_MAX_AGE_MS = 1000;

/** The pods of a namespace share a view, and a node has fewer pods than this. */
const MAX_VIEWS = 1024;

let viewCount = 0;

const viewOf = (rules: readonly Rules[], namespace?: string): View => ({
  number: ++viewCount,
  rules,
  hiding: rules.filter(({ sees }) => sees),
  namespace,
});

/** Tells which filters apply to a query. */
export class Clients {
  readonly everyone: View;
  /** A client without a pod name may be in any namespace, so it must pass the filters of them all. */
  private readonly unnamed: View;
  private readonly viewOfNamespace: (namespace: string) => View;
  /** Queries come in runs from one pod, which need the map only once. */
  private lastPod: Pod | undefined = undefined;
  lastView: View;
  private nodeAddresses = new Set<string>();
  private addressesReadAt = Number.NEGATIVE_INFINITY;

  /** @param listeners The system does not list the addresses of a link that has no carrier, as ours may be. */
  constructor(
    all: readonly Rules[],
    private readonly listeners: readonly string[],
    private readonly log: Log,
  ) {
    this.everyone = viewOf(all.filter(({ filter }) => !filter.namespaces));
    this.unnamed = viewOf(all.filter(({ filter }) => !filter.namespaces || !filter.failOpen));
    this.lastView = this.everyone;
    const compute = (namespace: string): View => {
      const rules = all.filter(({ appliesTo }) => appliesTo(namespace));
      return rules.length === this.everyone.rules.length ? this.everyone : viewOf(rules, namespace);
    };
    this.viewOfNamespace = memoize<string, View>(compute, new LRUCache({ max: MAX_VIEWS }));
  }

  viewOf(query: Query): View {
    const { pod } = query;
    if (!pod) return this.viewOfAddress(query);
    if (pod !== this.lastPod) this.lastView = this.viewOfNamespace(pod.namespace);
    this.lastPod = pod;
    return this.lastView;
  }

  private viewOfAddress({ client, receivedAt }: Query): View {
    const { everyone, unnamed } = this;
    if (unnamed.rules.length === everyone.rules.length) return everyone;
    const { address } = client;
    if (!this.nodeAddresses.has(address) && receivedAt - this.addressesReadAt >= ADDRESSES_MAX_AGE_MS) {
      this.nodeAddresses = new Set([...this.listeners, ...localAddresses()]);
      this.addressesReadAt = receivedAt;
    }
    if (this.nodeAddresses.has(address) || isLoopback(address)) return everyone;
    const warning = () =>
      `${address} is neither the node nor a known pod, so the filters of all namespaces apply to it`;
    this.log.limited('WARNING', 'unnamed clients', warning);
    return unnamed;
  }
}
