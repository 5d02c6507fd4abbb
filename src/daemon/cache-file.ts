import { join } from 'node:path';
import { messageOf } from '../base/errors.js';
import { memoryLimit } from '../base/limits.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import { cacheFile } from '../base/state-files.js';
import { plural } from '../base/text.js';
import type { Settings } from '../plan/settings.js';
import { restoreCache, type SavedZone, saveCache } from '../stages/cache/saved-cache.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Applier } from './apply.js';
import { savedCacheBytes } from './memory.js';

const SAVE_DELAY_MS = 15_000;

/** The saved cache, which is loaded at start and then saved as it changes. Any failure is a warning. */
export class CacheFile {
  private readonly path = join(this.settings.stateDir, cacheFile(this.settings.role));
  readonly saver = new Saver(
    {
      what: 'the cache',
      path: this.path,
      delayMs: SAVE_DELAY_MS,
      bytesPerSecond: () => SAVED_BYTES_PER_SECOND.cache,
      write: () => this.write(),
      onFailure: () =>
        this.runtime.metrics.counter('neardns_cache_save_errors_total', 'Failed attempts to save the cache.').value++,
    },
    this.runtime,
  );

  constructor(
    private readonly applier: Applier,
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {}

  /** Fills the cache of a plan that is about to serve as the first. */
  async restore(zones: readonly SavedZone[]): Promise<void> {
    const { store, recorder } = this.applier;
    const { log, clock } = this.runtime;
    try {
      const { kept, dropped } = await restoreCache(this.path, store, zones, clock, (query, { config }) =>
        recorder?.trouble.noteResolved(query, config.listener === 'node' ? 'node' : 'cluster'),
      );
      if (kept + dropped > 0)
        log.info(
          `restored ${plural(kept, 'cache entry', 'cache entries')}; dropped ${dropped} whose zone or destination has changed`,
        );
    } catch (error) {
      log.warn(`ignoring the cache saved in ${this.path}: ${messageOf(error)}`);
    }
    store.onChange = () => this.saver.changed();
  }

  private async write(): Promise<void> {
    const { store, serving } = this.applier;
    const maxBytes = await savedCacheBytes(this.settings.stateDir, memoryLimit());
    if (serving) await saveCache(this.path, store, serving.savedZones(), this.runtime.clock, maxBytes);
  }
}
