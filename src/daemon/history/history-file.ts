import { stat, utimes } from 'node:fs/promises';
import { messageOf } from '../../base/errors.js';
import { type Fields, isFields } from '../../base/fields.js';
import { restore, type SavedFormat, save } from '../../base/saved-file.js';
import { Saver } from '../../base/saver.js';
import { isEvent, isSum } from '../../history/entries.js';
import type { History } from '../../history/history.js';
import type { Runtime } from '../../telemetry/runtime.js';

interface HistoryFileOptions {
  readonly path: string;
  readonly format: SavedFormat;
  readonly bytesPerSecond: number;
  /** The first item of the file holds what the next agent needs to go on. The others are sums and events. */
  state(): object;
}

interface Restored {
  readonly state: Fields;
  /** The last agent was still alive at this time. */
  readonly aliveAt: number;
}

const SAVE_DELAY_MS = 1000;

/** The saved copy of a history. Any failure is a warning. */
export class HistoryFile {
  readonly saver: Saver;
  private inode: number | undefined;

  constructor(
    private readonly history: History,
    private readonly options: HistoryFileOptions,
    private readonly runtime: Runtime,
  ) {
    const { path, format, bytesPerSecond } = options;
    const write = () => this.write();
    this.saver = new Saver(
      { what: `the ${format.kind}`, path, delayMs: SAVE_DELAY_MS, bytesPerSecond: () => bytesPerSecond, write },
      runtime,
    );
  }

  /** Adds the saved entries to the history. Returns undefined if there is no usable file. */
  async restore(): Promise<Restored | undefined> {
    const { path, format } = this.options;
    try {
      return await restore(path, format, async ({ savedAt }, batches) => {
        let state: Fields | undefined;
        for await (const batch of batches) {
          state ??= batch.find(isFields);
          this.history.add({ lookups: batch.filter(isSum), events: batch.filter(isEvent) });
        }
        return { state: state ?? {}, aliveAt: Math.max(savedAt, Math.round((await stat(path)).mtimeMs)) };
      });
    } catch (error) {
      this.runtime.log.warn(`ignoring the ${format.kind} saved in ${path}: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** Sets the file's time, from which the next agent learns when this one was killed. It costs far less than a save. */
  async touch(): Promise<void> {
    const { path } = this.options;
    const now = new Date(this.runtime.clock.wallNow());
    // An agent that overlapped with this one has replaced the file as it stopped.
    if ((await stat(path).catch(() => undefined))?.ino !== this.inode) this.saver.changed();
    await utimes(path, now, now).catch(() => undefined);
  }

  private async write(): Promise<void> {
    const { path, format, state } = this.options;
    const { lookups, events } = this.history.select();
    await save(path, format, this.runtime.clock.wallNow(), [state(), ...events, ...lookups]);
    this.inode = (await stat(path)).ino;
    await this.touch();
  }
}
