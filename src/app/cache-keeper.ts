import { join } from 'node:path';
import type { Cancel } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { serial } from '../base/serial.js';
import { plural } from '../base/text.js';
import { askAgent } from '../server/admin-client.js';
import { restoreCache, saveCache } from '../stages/cache/saved-cache.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Assembly } from './assembly.js';
import type { Settings } from './settings.js';

const MIN_PERIOD_MS = 15_000;
/** A large cache is saved less often, which holds the writes to about 100 KB a second. */
const PERIOD_MS_PER_ENTRY = 2;
const HANDOVER_TIMEOUT_MS = 1000;

/** Saves the cache now and then, and loads it at start. Any failure is a warning. */
export class CacheKeeper {
  private readonly path: string;
  private savedRevision = 0;
  private failing = false;
  private stopTimer: Cancel | undefined;

  constructor(
    private readonly assembly: Assembly,
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {
    this.path = join(settings.stateDir, `${settings.role}-cache.jsonl`);
  }

  async restore(): Promise<void> {
    const { store, scopes } = this.assembly;
    const { log, clock } = this.runtime;
    // In a rolling update the old agent is still running, and its cache is newer than its file.
    await askAgent({ stateDir: this.settings.stateDir, timeoutMs: HANDOVER_TIMEOUT_MS }, { command: 'save' }).catch(
      () => undefined,
    );
    try {
      const { kept, dropped } = await restoreCache(this.path, store, scopes, clock);
      if (kept + dropped > 0)
        log.info(
          `restored ${plural(kept, 'cache entry', 'cache entries')}; dropped ${dropped} whose zone or destination has changed`,
        );
    } catch (error) {
      log.warn(`ignoring the cache saved in ${this.path}: ${messageOf(error)}`);
    }
    this.savedRevision = store.revision;
    this.schedule();
  }

  readonly save = serial(async () => {
    const { store } = this.assembly;
    const { revision } = store;
    if (revision === this.savedRevision) return;
    try {
      await saveCache(this.path, store, this.runtime.clock);
      this.savedRevision = revision;
      this.failing = false;
    } catch (error) {
      this.runtime.metrics.counter('neardns_cache_save_errors_total', 'Failed attempts to save the cache.').value++;
      if (!this.failing) this.runtime.log.warn(`cannot save the cache in ${this.path}: ${messageOf(error)}`);
      this.failing = true;
    }
  });

  close(): Promise<void> {
    this.stopTimer?.();
    return this.save();
  }

  private schedule(): void {
    const periodMs = Math.max(MIN_PERIOD_MS, this.assembly.store.size * PERIOD_MS_PER_ENTRY);
    this.stopTimer = this.runtime.clock.after(periodMs, () => {
      this.schedule();
      void this.save();
    });
  }
}
