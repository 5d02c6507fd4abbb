import { messageOf } from '../base/errors.js';
import { FileWatch } from '../base/file-watch.js';
import { serial } from '../base/serial.js';
import { inSlices } from '../base/slices.js';
import { plural } from '../base/text.js';
import type { Runtime } from '../telemetry/runtime.js';
import { type ClusterObject, KINDS, type Kind } from './objects.js';
import { readRecordsFile } from './records-file.js';
import { Replacement } from './replacement.js';
import type { SlimOptions } from './slim.js';
import { RecordSource } from './source.js';

export class FileSource extends RecordSource {
  private watch: FileWatch | undefined;
  private brokenSince: number | undefined;

  constructor(
    private readonly path: string,
    private readonly options: SlimOptions,
    runtime: Runtime,
  ) {
    super(runtime, options);
  }

  get live(): boolean {
    return this.brokenSince === undefined;
  }

  get ageSeconds(): number {
    return this.brokenSince === undefined ? 0 : (this.runtime.clock.now() - this.brokenSince) / 1000;
  }

  start(): Promise<void> {
    this.watch = new FileWatch(this.runtime.clock, () => void this.reload());
    this.watch.add(this.path);
    return this.load();
  }

  close(): void {
    this.watch?.close();
  }

  private async reload(): Promise<void> {
    try {
      await this.load();
      this.brokenSince = undefined;
    } catch (error) {
      this.brokenSince ??= this.runtime.clock.now();
      this.runtime.log.error(`${messageOf(error)}. The previous records keep serving`);
    }
  }

  /** The store is untouched until the whole file has been read. */
  private readonly load = serial(async () => {
    const { store, path, memoryLimit } = this;
    const { log } = this.runtime;
    const newSink = () => {
      const replacements = KINDS.map((kind) => new Replacement(store, kind));
      return {
        replacements,
        add: (kind: Kind, key: string, object: ClusterObject) => replacements[KINDS.indexOf(kind)].add(key, object),
        onFault: this.reportFault.bind(this),
      };
    };
    const { sink, warning } = await readRecordsFile(path, { filter: this.options, memoryLimit, newSink });
    await inSlices(Replacement.apply(sink.replacements));
    this.state = 'synced';
    this.touch();
    if (warning) log.warn(warning);
    log.info(`records from ${path}: ${plural(store.ofKind('Service').size, 'Service')}`);
  });
}
