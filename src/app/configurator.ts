import { join } from 'node:path';
import { fingerprint } from '../base/digest.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { FileWatch } from '../base/file-watch.js';
import { serial } from '../base/serial.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import { type Loaded, loadBuiltInAgentConfig } from '../config/load.js';
import type { Config, Mode } from '../config/model.js';
import { realSources, recordingSources, replayedSources, type SourceItem } from '../config/sources.js';
import type { Cell } from '../telemetry/metrics.js';
import { type Runtime, reportPanic } from '../telemetry/runtime.js';
import { loadLastGood, saveLastGood } from './last-good.js';
import type { Settings } from './settings.js';

const LOG_LEVELS = { warning: 'WARNING', notice: 'INFO' } as const;

/** Reads the configuration, follows its files, and keeps the last good one through bad edits and restarts. */
export class Configurator {
  hash = '';
  /** Why the files on disk are not what is serving. */
  rejection: string | undefined;
  usingSaved = false;
  private watch: FileWatch | undefined;
  private closed = false;
  private started: Promise<void> | undefined;
  private readonly failures: Cell;
  private readonly savedPath: string;

  /** @param activate Must throw, and leave the old configuration serving, if it cannot serve the new one. */
  constructor(
    private readonly settings: Settings,
    private readonly activate: (config: Config) => Promise<void>,
    private readonly runtime: Runtime,
  ) {
    const { metrics } = runtime;
    this.savedPath = join(settings.stateDir, `${settings.role}-configuration.jsonl`);
    this.failures = metrics.counter('coredns_reload_failed_total', 'Configurations that were refused.');
    metrics.computed('coredns_reload_version_info', 'The hash of the configuration that is serving.', () => [
      [{ hash: 'sha256', value: this.hash }, 1],
    ]);
    metrics.computed(
      'neardns_config_rejected',
      '1 while the configuration on disk is refused and an earlier one serves.',
      () => Number(this.rejection !== undefined),
    );
  }

  /** Throws if there is nothing that can be served. */
  async start(): Promise<void> {
    if (this.settings.origin.file !== undefined)
      this.watch = new FileWatch(this.runtime.clock, () => void this.reload());
    this.started = this.useFirst();
    await this.started;
  }

  private async useFirst(): Promise<void> {
    const { loaded, items } = await this.read();
    if (loaded.config) {
      await this.use(loaded.config, items);
      return;
    }
    const faults = errorsOf(loaded);
    const saved = await this.readSaved();
    const standIn = saved?.config ?? (await this.idleConfig(loaded.mode));
    if (!standIn) throw new OperatorError(faults.join('\n'));
    this.reject(
      faults,
      saved
        ? `SERVING THE LAST GOOD CONFIGURATION, saved ${new Date(saved.savedAt).toISOString()}`
        : 'its mode asks for nothing to be served',
    );
    await this.activate(standIn);
    this.hash = fingerprint(standIn);
    this.usingSaved = saved !== undefined;
  }

  /** A file in `Preferred` or `Disabled` is there to be reported on. Its faults must not cause a crash loop. */
  private async idleConfig(mode: Mode | undefined): Promise<Config | undefined> {
    if (mode === undefined || mode === 'Required' || this.settings.role !== 'agent') return undefined;
    const { config } = await loadBuiltInAgentConfig(this.settings.clusterDomain);
    return config && { ...config, mode };
  }

  /** Never rejects. */
  readonly reload = serial(async () => {
    await Promise.allSettled([this.started]);
    if (this.closed || this.hash === '') return;
    try {
      const { loaded, items } = await this.read();
      if (!loaded.config) this.reject(errorsOf(loaded));
      else if (await this.use(loaded.config, items))
        this.runtime.log.info(`reloaded the configuration: ${this.hash.slice(0, 12)}`);
    } catch (error) {
      if (!(error instanceof OperatorError)) reportPanic(this.runtime, error);
      this.reject([messageOf(error)]);
    }
  });

  /** Resolves once no reload is under way. */
  close(): Promise<void> {
    this.closed = true;
    this.watch?.close();
    return this.reload();
  }

  private async read(): Promise<{ loaded: Loaded; items: SourceItem[] }> {
    const items: SourceItem[] = [];
    this.watch?.clear();
    const loaded = await this.settings.origin.load(
      recordingSources(realSources, items, (path) => this.watch?.add(path)),
    );
    for (const diagnostic of loaded.diagnostics) {
      if (diagnostic.severity !== 'error')
        this.runtime.log.write(LOG_LEVELS[diagnostic.severity], formatDiagnostic(diagnostic));
    }
    return { loaded, items };
  }

  /** Tells whether anything has changed. */
  private async use(config: Config, items: readonly SourceItem[]): Promise<boolean> {
    const { log, clock } = this.runtime;
    const hash = fingerprint(config);
    const changed = hash !== this.hash || this.rejection !== undefined;
    if (hash !== this.hash) await this.activate(config);
    this.hash = hash;
    this.rejection = undefined;
    this.usingSaved = false;
    if (changed && items.length > 0) {
      await saveLastGood(this.savedPath, items, clock.wallNow()).catch((error) =>
        log.warn(`cannot save the configuration in ${this.savedPath}: ${messageOf(error)}`),
      );
    }
    return changed;
  }

  private reject(faults: readonly string[], consequence = 'the last good one keeps serving'): void {
    this.failures.value++;
    this.rejection = faults.join('\n');
    for (const fault of faults) this.runtime.log.error(fault);
    this.runtime.log.error(`the configuration is refused; ${consequence}`);
  }

  private async readSaved(): Promise<{ config: Config; savedAt: number } | undefined> {
    try {
      const saved = await loadLastGood(this.savedPath);
      // It is replayed under today's path, so what was saved for another file is not found.
      const loaded = saved && (await this.settings.origin.load(replayedSources(saved.items, realSources)));
      return loaded?.config && saved && { config: loaded.config, savedAt: saved.savedAt };
    } catch (error) {
      this.runtime.log.warn(`ignoring the configuration saved in ${this.savedPath}: ${messageOf(error)}`);
      return undefined;
    }
  }
}

function errorsOf({ diagnostics }: Loaded): string[] {
  return diagnostics.filter(({ severity }) => severity === 'error').map(formatDiagnostic);
}
