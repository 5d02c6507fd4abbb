import { messageOf } from '../base/errors.js';
import { FileWatch } from '../base/file-watch.js';
import { plural, quote } from '../base/text.js';
import type { Runtime } from '../telemetry/runtime.js';
import { readManifestFile } from './manifest-file.js';
import { type ClusterObject, KINDS, type Kind } from './objects.js';
import { type SlimOptions, slim } from './slim.js';
import { RecordSource } from './source.js';

const MAX_KINDS_NAMED = 5;

/** Records from `--records`, read again when the file changes. */
export class FileSource extends RecordSource {
  private watch: FileWatch | undefined;
  private brokenSince: number | undefined;

  constructor(
    private readonly path: string,
    private readonly options: SlimOptions,
    runtime: Runtime,
  ) {
    super(runtime);
  }

  get live(): boolean {
    return this.brokenSince === undefined;
  }

  get ageSeconds(): number {
    return this.brokenSince === undefined ? 0 : (this.runtime.clock.now() - this.brokenSince) / 1000;
  }

  async start(): Promise<void> {
    this.watch = new FileWatch(this.runtime.clock, () => this.reload());
    this.watch.add(this.path);
    this.load();
  }

  close(): void {
    this.watch?.close();
  }

  private reload(): void {
    try {
      this.load();
      this.brokenSince = undefined;
    } catch (error) {
      this.brokenSince ??= this.runtime.clock.now();
      this.runtime.log.error(`${messageOf(error)}. The previous records keep serving`);
    }
  }

  private load(): void {
    const { log } = this.runtime;
    const found = new Map<string, Map<string, ClusterObject>>(KINDS.map((kind) => [kind, new Map()]));
    const otherKinds = new Set<string>();
    for (const [index, { kind, value }] of readManifestFile(this.path).entries()) {
      const objects = found.get(kind);
      if (!objects) {
        otherKinds.add(kind);
        continue;
      }
      const slimmed = slim(kind as Kind, value, this.options);
      const { key, object } = slimmed;
      const repeated = key !== undefined && objects.has(key) && { fault: 'it is given twice, and the last one counts' };
      this.reportFault(kind as Kind, { ...slimmed, ...repeated }, `${this.path}: object ${index + 1}: `);
      if (key !== undefined && object) objects.set(key, this.store.intern(key, object));
    }
    for (const kind of KINDS) this.store.replace(kind, found.get(kind) ?? new Map());
    this.state = 'synced';
    this.touch();
    const named = [...otherKinds].slice(0, MAX_KINDS_NAMED).map(quote).join(', ');
    if (named) log.warn(`${this.path}: objects of kind ${named} give no records; these do: ${KINDS.join(', ')}`);
    log.info(`records from ${this.path}: ${plural(this.store.ofKind('Service').size, 'Service')}`);
  }
}
