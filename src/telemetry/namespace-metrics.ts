import type { Answer } from '../wire/answer.js';
import type { Pod, Query } from '../wire/query.js';
import type { Reading } from './metrics.js';
import type { Observer } from './observer.js';
import type { Runtime } from './runtime.js';

class Counts {
  queries = 0;
  failures = 0;
  /** The number of queries at the last sweep. */
  swept = -1;
}

const MAX_NAMESPACES = 256;
/** A namespace that has not asked between two sweeps gives up its series. */
const SWEEP_MS = 1_800_000;
/** No namespace can have these names. */
const UNNAMED = '(unknown)';
const OVERFLOW = '(other)';

/** Counts queries and failures by the namespace of the pod that asks. */
export class NamespaceMetrics implements Observer {
  private readonly counts = new Map<string, Counts>();
  private sweptAt: number;
  /** Queries come in runs from one pod, which need the map only once. */
  private lastPod: Pod | undefined = undefined;
  private lastCounts: Counts | undefined = undefined;

  constructor({ metrics, clock }: Runtime) {
    this.sweptAt = clock.now();
    // Prometheus gives the label `namespace` to the agent's own.
    const read = (field: 'queries' | 'failures') => (): Reading[] => {
      this.sweepIfDue(clock.now());
      return Array.from(this.counts, ([namespace, counts]) => [{ client_namespace: namespace }, counts[field]]);
    };
    metrics.computed('neardns_namespace_queries_total', 'Queries, by the namespace that asks.', read('queries'));
    metrics.computed(
      'neardns_namespace_failures_total',
      'Replies other than NOERROR and NXDOMAIN, by the namespace that asks.',
      read('failures'),
    );
  }

  observe(query: Query, answer: Answer): void {
    const { pod } = query;
    if (pod !== this.lastPod || !this.lastCounts) {
      const namespace = pod?.namespace ?? UNNAMED;
      this.lastCounts = this.counts.get(namespace) ?? this.add(namespace);
      this.lastPod = pod;
    }
    const counts = this.lastCounts;
    counts.queries++;
    if (!answer.conclusive) counts.failures++;
  }

  private add(namespace: string): Counts {
    const label = this.counts.size < MAX_NAMESPACES || namespace === UNNAMED ? namespace : OVERFLOW;
    const counts = this.counts.get(label) ?? new Counts();
    this.counts.set(label, counts);
    return counts;
  }

  private sweepIfDue(now: number): void {
    if (now - this.sweptAt < SWEEP_MS) return;
    this.sweptAt = now;
    this.lastCounts = undefined;
    for (const [namespace, counts] of this.counts) {
      if (counts.queries === counts.swept) this.counts.delete(namespace);
      counts.swept = counts.queries;
    }
  }
}
