import type { Cell, Metrics, Reading } from '../../telemetry/metrics.js';
import { overflowCounter } from '../../telemetry/runtime.js';
import type { CacheScope, CacheStore } from './store.js';

export type CacheCounters = Record<
  | 'requests'
  | 'successHits'
  | 'denialHits'
  | 'misses'
  | 'stale'
  | 'prefetches'
  | 'drops'
  | 'outdated'
  | 'tooManyWaiters',
  Cell
>;

export function cacheCounters(metrics: Metrics, labels: CacheScope['labels']): CacheCounters {
  const hits = (type: string): Cell =>
    metrics.counter('coredns_cache_hits_total', 'Queries answered from the cache.', { ...labels, type });
  return {
    requests: metrics.counter('coredns_cache_requests_total', 'Queries that reached the cache.', labels),
    successHits: hits('success'),
    denialHits: hits('denial'),
    misses: metrics.counter('coredns_cache_misses_total', 'Queries that the cache could not answer.', labels),
    stale: metrics.counter('coredns_cache_served_stale_total', 'Queries answered with an expired entry.', labels),
    prefetches: metrics.counter('coredns_cache_prefetch_total', 'Entries refreshed before they expired.', labels),
    drops: metrics.counter(
      'coredns_cache_drops_total',
      "Replies not stored because they disagree with the cluster's state.",
      labels,
    ),
    outdated: metrics.counter('neardns_cache_invalidations_total', 'Entries dropped because the cluster changed.'),
    tooManyWaiters: overflowCounter(metrics, 'waiting_clients'),
  };
}

export function exportCacheMetrics(metrics: Metrics, store: CacheStore, scopes: () => readonly CacheScope[]): void {
  const byType = (field: 'entries' | 'evictions') => (): Reading[] =>
    scopes().flatMap((scope) =>
      Object.entries(scope[field]).map(([type, count]): Reading => [{ ...scope.labels, type }, count]),
    );
  metrics.computed('coredns_cache_entries', 'Entries held.', byType('entries'));
  metrics.computed('coredns_cache_evictions_total', 'Entries displaced by newer ones.', byType('evictions'));
  metrics.computed('neardns_cache_bytes', 'What the entries of all zones take.', () => store.bytes);
  metrics.computed('neardns_cache_max_bytes', "The cache's budget.", () => store.maxBytes);
}
