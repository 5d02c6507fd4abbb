import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../base/errors.js';
import { load, type SavedFormat, save } from '../../base/saved-file.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../../base/saver.js';
import { failedTrialsFile } from '../../base/state-files.js';
import type { Settings } from '../../plan/settings.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { Question } from '../../wire/message.js';
import { isValidName } from '../../wire/name.js';
import type { FailedTrial } from './trial.js';

const FORMAT: SavedFormat = { kind: 'failed trials', version: 1 };

const isQuestion = ({ name, type, class: kind }: Partial<Question>): boolean =>
  typeof name === 'string' && isValidName(name) && Number.isInteger(type) && Number.isInteger(kind);

function revive(item: unknown): FailedTrial {
  const { zone, servers, before, recent }: FailedTrial = Object(item);
  const hasQuestions = Array.isArray(recent) && recent.map(Object).every(isQuestion);
  if (!hasQuestions || !['records', 'denials'].includes(before)) throw new Error('it is damaged');
  return { zone, servers, before, recent };
}

/** The evidence against a refused edit. It is saved, because a restarted server has neither that nor any recent question. */
export class FailedTrials {
  list: readonly FailedTrial[] = [];
  private readonly path = join(this.settings.stateDir, failedTrialsFile(this.settings.role));
  readonly saver = new Saver(
    {
      what: 'the failed trials',
      path: this.path,
      bytesPerSecond: () => SAVED_BYTES_PER_SECOND.failedTrials,
      write: () => save(this.path, FORMAT, this.runtime.clock.wallNow(), this.list),
    },
    this.runtime,
  );

  constructor(
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {}

  async restore(): Promise<void> {
    try {
      this.list = (await load(this.path, FORMAT, revive))?.items ?? [];
    } catch (error) {
      this.runtime.log.warn(`ignoring the failed trials saved in ${this.path}: ${messageOf(error)}`);
    }
  }

  set(list: readonly FailedTrial[]): void {
    if (isDeepStrictEqual(list, this.list)) return;
    this.list = list;
    this.saver.changed();
  }
}
