import { type Clock, Timer } from './clock.js';
import { codeOf, messageOf } from './errors.js';
import { sizeOf } from './files.js';
import type { Log } from './log.js';
import { serial } from './serial.js';
import { KIB } from './units.js';

/** Each kind of saved file has a share of the disk. With the touches of the history they come to about 1,020 MiB a day. */
export const SAVED_BYTES_PER_SECOND = {
  records: 6 * KIB,
  cache: 4 * KIB,
  configuration: KIB / 2,
  clusterDns: KIB / 4,
  history: (3 * KIB) / 4,
  audit: KIB / 4,
  failedTrials: KIB / 16,
} as const;

/** Small files may be saved several times in a row before any has to wait. */
const BURST_BYTES = 512 * KIB;
/** Replacing a file also writes its last block whole, its directory and the file system's journal. */
const OVERHEAD_BYTES = 16 * KIB;
/** A full disk is not filled again more often than this. */
const RETRY_MS = 60_000;

interface SaverOptions {
  /** The log names the file's content by this phrase, such as "the cache". */
  readonly what: string;
  readonly path: string;
  /** Changes are gathered for this long. */
  readonly delayMs?: number;
  bytesPerSecond(): number;
  write(): Promise<unknown>;
  onFailure?(): void;
}

/** Saves one file after its state has changed, within its share of the disk. A failure is only a warning. */
export class Saver {
  private isUnsaved = false;
  private nextAt = Number.NEGATIVE_INFINITY;
  private lastFault: string | undefined;
  private closed = false;
  private readonly timer = new Timer(this.runtime.clock);

  constructor(
    private readonly options: SaverOptions,
    private readonly runtime: { readonly clock: Clock; readonly log: Log },
  ) {}

  /** The file has room in its share, so it may be written now. */
  get hasRoom(): boolean {
    return this.runtime.clock.now() >= this.nextAt;
  }

  changed(): void {
    this.isUnsaved = true;
    if (this.closed || this.timer.isSet) return;
    const waitMs = Math.max(this.options.delayMs ?? 0, this.nextAt - this.runtime.clock.now());
    // A save that was under way when the timer was set may since have used up the room.
    this.timer.set(waitMs, () => (this.hasRoom ? void this.flush() : this.changed()));
  }

  /** Writes what is unsaved, without waiting for its turn. It never rejects. */
  readonly flush = serial(async () => {
    if (!this.isUnsaved) return;
    const { options } = this;
    const { clock, log } = this.runtime;
    this.isUnsaved = false;
    this.timer.clear();
    try {
      await options.write();
      const msPerByte = 1000 / options.bytesPerSecond();
      const earliest = clock.now() - BURST_BYTES * msPerByte;
      this.nextAt = Math.max(this.nextAt, earliest) + (sizeOf(options.path) + OVERHEAD_BYTES) * msPerByte;
      this.lastFault = undefined;
    } catch (error) {
      // A system error's message names the temporary file, which differs each time.
      const fault = codeOf(error) ?? messageOf(error);
      if (fault !== this.lastFault) log.warn(`cannot save ${options.what} in ${options.path}: ${messageOf(error)}`);
      this.lastFault = fault;
      options.onFailure?.();
      this.nextAt = Math.max(this.nextAt, clock.now() + RETRY_MS);
      this.changed();
    }
  });

  /** From now on, only `flush` writes. */
  close(): void {
    this.closed = true;
    this.timer.clear();
  }
}
