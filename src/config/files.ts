import { createHash } from 'node:crypto';
import { MISSING_FILE, readPieces, UnreadableFile } from '../base/files.js';
import { MAX_HOSTS_BYTES } from './hosts-file.js';
import { realSources, type SourceItem, type Sources } from './sources.js';

/** A file as it was at one moment. Its JSON holds only a digest, so that keys stay short and hold no secret. */
export class FileSnapshot {
  /** The text, in the pieces in which it was read. Joining those of a large file would hold up queries. */
  readonly pieces: string[] = [];
  /** Saved caches are named after this digest, which is that of the text as a JSON string. */
  private readonly hash = createHash('sha256').update('"');

  constructor(
    readonly path: string,
    text = '',
    /** Why the file could not be read. The text is then empty. */
    readonly fault?: string,
  ) {
    this.append(text);
  }

  static async ofPieces(path: string, pieces: AsyncIterable<string> | Iterable<string>): Promise<FileSnapshot> {
    const snapshot = new FileSnapshot(path);
    for await (const piece of pieces) snapshot.append(piece);
    return snapshot;
  }

  get text(): string {
    return this.pieces.join('');
  }

  get length(): number {
    return this.pieces.reduce((sum, { length }) => sum + length, 0);
  }

  /** The digest is the `fingerprint` of the text. */
  get digest(): string {
    return this.hash.copy().update('"').digest('hex');
  }

  toJSON(): object {
    return { path: this.path, digest: this.digest, fault: this.fault };
  }

  private append(piece: string): void {
    this.pieces.push(piece);
    this.hash.update(JSON.stringify(piece).slice(1, -1));
  }
}

function snapshotOfFault(error: unknown): FileSnapshot {
  if (!(error instanceof UnreadableFile)) throw error;
  return new FileSnapshot(error.path, '', error.reason);
}

/** What a reading has seen of the files that it watches. A file that was looked for in vain has no digest. */
export interface Seen {
  readonly files: { path: string; digest?: string }[];
  readonly directories: { path: string; names: string[] }[];
}

/**
 * The one reader of a configuration's files. It reads each file once, so the loader and the compiler see the same text.
 * A reader of another reader learns what one job has read.
 */
export class Files implements Sources {
  private readonly snapshots = new Map<string, FileSnapshot>();
  private readonly largeFiles = new Map<string, FileSnapshot>();
  private readonly listings = new Map<string, string[]>();
  private readonly absent = new Set<string>();
  private readonly unwatched = new Set<string>();

  /** The files of records that have been read, as they are served. */
  readonly lasting = new Map<string, FileSnapshot>();
  /** Each remark names a file of records that is served as it was. */
  readonly notices: string[] = [];

  /**
   * @param beforeReading A watch must begin before the read, so that no change falls between the two.
   * @param earlier The `lasting` files of the plan that is serving.
   */
  constructor(
    private readonly sources: Sources = realSources,
    private readonly beforeReading?: (path: string) => void,
    private readonly earlier?: ReadonlyMap<string, FileSnapshot>,
  ) {}

  /** What has been read so far, without the large files of `readAhead`. */
  get items(): SourceItem[] {
    const files = [...this.snapshots.values()].filter(({ fault }) => fault === undefined);
    return [
      ...files.map(({ path, text }): SourceItem => ['file', path, text]),
      ...Array.from(this.listings, ([path, names]): SourceItem => ['directory', path, names]),
    ];
  }

  get seen(): Seen {
    const read = [...this.snapshots.values(), ...this.largeFiles.values()].filter(
      ({ path }) => !this.unwatched.has(path),
    );
    const missing = new Set([
      ...this.absent,
      ...read.flatMap(({ path, fault }) => (fault === MISSING_FILE ? path : [])),
    ]);
    return {
      files: [
        ...read.flatMap(({ path, digest, fault }) => (fault === undefined ? { path, digest } : [])),
        ...Array.from(missing, (path) => ({ path })),
      ],
      // A ConfigMap volume holds `..data` and its like beside the real files.
      directories: Array.from(this.listings, ([path, names]) => ({
        path,
        names: names.filter((name) => !name.startsWith('..')),
      })),
    };
  }

  snapshot(path: string): FileSnapshot {
    const known = this.largeFiles.get(path) ?? this.snapshots.get(path);
    if (known) return known;
    this.beforeReading?.(path);
    try {
      this.snapshots.set(path, new FileSnapshot(path, this.sources.read(path)));
    } catch (error) {
      this.snapshots.set(path, snapshotOfFault(error));
    }
    return this.snapshot(path);
  }

  /** As in CoreDNS, a hosts or zone file that can no longer be read keeps the content that it last had. */
  lastingSnapshot(path: string): FileSnapshot {
    const known = this.lasting.get(path);
    if (known) return known;
    const present = this.snapshot(path);
    const kept = this.keep(path, present.fault === undefined);
    if (kept && kept !== present)
      this.notices.push(`cannot read ${path}: ${present.fault}. Its last content keeps serving`);
    return kept ?? present;
  }

  /** Returns the content that is to last: the present one if it is good, and otherwise the one that is served. */
  keep(path: string, isGood: boolean): FileSnapshot | undefined {
    const kept = isGood ? this.snapshot(path) : this.earlier?.get(path);
    if (kept) this.lasting.set(path, kept);
    return kept;
  }

  /** A hosts file or a list may be large, so it is read a piece at a time, before `snapshot` is asked for it. */
  async readAhead(path: string, isWatched: boolean, maxBytes = MAX_HOSTS_BYTES): Promise<void> {
    if (isWatched) this.beforeReading?.(path);
    else this.unwatched.add(path);
    if (this.largeFiles.has(path)) return;
    const present = await FileSnapshot.ofPieces(path, readPieces(path, maxBytes)).catch(snapshotOfFault);
    // An unchanged file keeps its snapshot, and with it whatever has been parsed from that.
    const earlier = this.earlier?.get(path);
    this.largeFiles.set(path, present.fault === undefined && earlier?.digest === present.digest ? earlier : present);
  }

  readonly read = (path: string): string => {
    const { text, fault } = this.snapshot(path);
    if (fault !== undefined) throw new UnreadableFile(path, fault);
    return text;
  };

  readonly list = (directory: string): string[] => {
    this.beforeReading?.(directory);
    const names = this.listings.get(directory) ?? this.sources.list(directory);
    this.listings.set(directory, names);
    return names;
  };

  readonly exists = (path: string): boolean => {
    // Only the file's arrival matters here. Its content is watched by whoever reads it.
    if (!this.sources.exists(path)) this.beforeReading?.(path);
    const exists = this.sources.exists(path);
    if (!exists) this.absent.add(path);
    return exists;
  };

  readonly variable = (name: string): string | undefined => this.sources.variable(name);
}
