import { within } from '../base/clock.js';
import { load, type SavedFormat, save } from '../base/saved-file.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import type { SourceItem } from '../config/sources.js';
import type { Runtime } from '../telemetry/runtime.js';

// The files themselves are kept, not the model made from them: any later release can read what this one could.

const FORMAT: SavedFormat = { kind: 'configuration', version: 1 };

function saveLastGood(path: string, items: readonly SourceItem[], wallNow: number): Promise<void> {
  return save(path, FORMAT, wallNow, items);
}

function revive(item: unknown): SourceItem {
  const [kind, path, content] = Array.isArray(item) ? item : [];
  if (kind === 'file' && typeof path === 'string' && typeof content === 'string') return [kind, path, content];
  if (kind === 'directory' && typeof path === 'string' && Array.isArray(content))
    return [kind, path, content.map(String)];
  throw new Error('it is damaged');
}

export function loadLastGood(path: string): Promise<{ savedAt: number; items: SourceItem[] } | undefined> {
  return load(path, FORMAT, revive);
}

/** A disk that takes longer does not hold up the reload, and the save goes on in the background. */
const MAX_WAIT_MS = 250;

export class LastGoodFile {
  private items: readonly SourceItem[] = [];
  readonly saver = new Saver(
    {
      what: 'the configuration',
      path: this.path,
      bytesPerSecond: () => SAVED_BYTES_PER_SECOND.configuration,
      write: () => saveLastGood(this.path, this.items, this.runtime.clock.wallNow()),
    },
    this.runtime,
  );

  constructor(
    readonly path: string,
    private readonly runtime: Runtime,
  ) {}

  async keep(items: readonly SourceItem[]): Promise<void> {
    this.items = items;
    this.saver.changed();
    if (this.saver.hasRoom) await within(this.runtime.clock, MAX_WAIT_MS, this.saver.flush());
  }
}
