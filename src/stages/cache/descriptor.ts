import type { CacheConfig } from '../../config/model.js';
import type { ResourceKind } from '../../resources/resources.js';
import type { StageDescriptor, StageEnv } from '../descriptor.js';
import { cacheStage } from './cache.js';
import { cacheCounters } from './counters.js';
import { Flights } from './flights.js';
import { Outage } from './outage.js';
import { CacheScope } from './store.js';

/** What one zone keeps through reloads while its `cacheId` stays the same. All its listeners share it. */
interface ZoneCache {
  readonly scope: CacheScope;
  readonly flights: Flights;
  readonly outage: Outage;
}

export const zoneCaches: ResourceKind<Pick<CacheScope, 'cacheId' | 'labels'>, ZoneCache, StageEnv> = {
  name: 'zone cache',
  open: ({ cacheId, labels }, { store }) => ({
    scope: new CacheScope(store, cacheId, labels),
    flights: new Flights(),
    outage: new Outage(),
  }),
  close: ({ scope }) => scope.close(),
};

export const cache: StageDescriptor<CacheConfig> = {
  name: 'cache',
  plan: (zone) => (zone.cache ? [zone.cache] : []),
  tuning: ['stale', 'prefetch', 'keepTtl', 'failureSeconds'],
  mayAnswerIn: () => false,
  async build(config, { tx, zone, server, firstServer }) {
    const labels = { server, zones: config.zones.includes('.') ? zone.name : config.zones.join(','), view: '' };
    const { cacheId, stampTable } = zone;
    const { scope, flights, outage } = await tx.use(zoneCaches, {
      cacheId,
      labels: { ...labels, server: firstServer },
    });
    // The stages that set the table are part of the cacheId, so a scope that is serving gets the table that it has.
    scope.table = stampTable;
    zone.scope = scope;
    tx.onCommit(() => {
      outage.forwards = zone.upstreams;
    });
    const counters = cacheCounters(tx.metrics, labels);
    return cacheStage({ config, store: tx.store, scope, flights, outage, counters, clock: tx.clock });
  },
};
