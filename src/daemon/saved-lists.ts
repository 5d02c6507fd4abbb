import { join } from 'node:path';
import { messageOf } from '../base/errors.js';
import { groupBy } from '../base/lists.js';
import { load, type SavedFormat, save } from '../base/saved-file.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import { listsFile } from '../base/state-files.js';
import { FileSnapshot } from '../config/files.js';
import type { Settings } from '../plan/settings.js';
import type { List } from '../stages/filter/lists.js';
import type { Runtime } from '../telemetry/runtime.js';

/** Each item is a list's path and the next piece of its text. */
const FORMAT: SavedFormat = { kind: 'lists', version: 1 };

function revive(item: unknown): [path: string, piece: string] {
  const [path, piece] = Array.isArray(item) ? item : [];
  if (typeof path !== 'string' || typeof piece !== 'string') throw new Error('it is damaged');
  return [path, piece];
}

const identityOf = (contents: readonly FileSnapshot[]): string => JSON.stringify(contents);

/** Keeps the last good content of the filters' lists through a restart. Any failure is a warning. */
export class SavedLists {
  readonly saver: Saver;
  private readonly path: string;
  private contents: readonly FileSnapshot[] = [];

  constructor(
    { stateDir, role }: Settings,
    private readonly runtime: Runtime,
  ) {
    const path = join(stateDir, listsFile(role));
    const items = () => this.contents.flatMap((content) => content.pieces.map((piece) => [content.path, piece]));
    const write = () => save(path, FORMAT, runtime.clock.wallNow(), items());
    const bytesPerSecond = () => SAVED_BYTES_PER_SECOND.configuration;
    this.path = path;
    this.saver = new Saver({ what: "the filters' lists", path, bytesPerSecond, write }, runtime);
  }

  async restore(): Promise<readonly FileSnapshot[]> {
    try {
      const { items = [] } = (await load(this.path, FORMAT, revive)) ?? {};
      const restored = groupBy(items, ([path]) => path).map((same) =>
        FileSnapshot.ofPieces(
          same[0][0],
          same.map(([, piece]) => piece),
        ),
      );
      this.contents = await Promise.all(restored);
    } catch (error) {
      this.runtime.log.warn(`ignoring the lists saved in ${this.path}: ${messageOf(error)}`);
    }
    return this.contents;
  }

  set(lists: readonly List[]): void {
    const contents = lists.flatMap(({ content }) => content ?? []);
    if (identityOf(contents) !== identityOf(this.contents)) this.saver.changed();
    this.contents = contents;
  }
}
