import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { loadNodeCacheConfig } from '../../src/config/node-cache.js';
import { replayedSources } from '../../src/config/sources.js';
import { loadLastGood } from '../../src/daemon/last-good.js';
import { serversNow } from '../../src/destinations/destinations.js';
import { compile } from '../../src/plan/compile.js';
import { restoreCache } from '../../src/stages/cache/saved-cache.js';
import { CacheScope, CacheStore } from '../../src/stages/cache/store.js';
import { sourcesOf } from '../support/configs.js';
import { fakeFacts } from '../support/facts.js';
import { readFixture } from '../support/fixtures.js';
import { sharedLab } from '../support/servers.js';
import { World } from '../support/world.js';

// Release 2468990 wrote these files, with one cache entry for each zone. Every later release must open them whole.

const lab = sharedLab();
const SAMPLES = readFixture('saved/samples-v1.jsonl')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

async function replay({ role, configuration }, settings) {
  if (!configuration) return settings.origin.load();
  const { items } = await loadLastGood(lab.file('configuration', configuration));
  const sources = replayedSources(items, { ...sourcesOf({}, { NODE_ADDRESS: '192.0.2.7' }), exists: () => true });
  const options = { clusterDomain: 'cluster.local.', sources };
  const files = { template: '/c/file', kubeDnsDirectory: '/c/kube-dns/', localAddresses: ['169.254.20.10'] };
  return role === 'node-cache' ? loadNodeCacheConfig(files, options) : loadConfig('/c/file', options);
}

test.each(SAMPLES)('what was saved for $title opens whole', async (sample) => {
  const { settings, clock } = new World({
    role: sample.role === 'resolver' ? 'resolver' : 'agent',
    flags: sample.flags,
  });
  const { config } = await replay(sample, settings);
  const zones = [
    ...new Set((await compile(config, settings, fakeFacts())).listeners.flatMap((listener) => listener.zones)),
  ];

  const store = new CacheStore(2 ** 20);
  const savedZones = zones.map((zone) => ({
    scope: new CacheScope(store, zone.cacheId, {}),
    config: zone.config,
    servers: zone.destinations.map(serversNow),
    recordsFile: settings.records,
  }));
  const kept = sample.cache.trim().split('\n').length - 2;
  expect(await restoreCache(lab.file('cache', sample.cache), store, savedZones, clock)).toEqual({ kept, dropped: 0 });

  const sources = zones.flatMap(({ stages }) => stages.flatMap(({ spec }) => spec.records ?? []));
  const formerNames = sources.flatMap(({ formerPaths = [] }) => formerPaths.map((path) => basename(path)));
  // Two clusters that shared one file are the exception: nobody can tell whose records it holds.
  if (sample.title.includes('two-clusters')) expect(formerNames).toEqual([]);
  else expect(formerNames).toEqual(expect.arrayContaining(sample.recordFiles));
});
