import { createHash } from 'node:crypto';
import type { ApiAccess } from './model.js';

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

  static async ofPieces(path: string, pieces: AsyncIterable<string>): Promise<FileSnapshot> {
    const snapshot = new FileSnapshot(path);
    for await (const piece of pieces) snapshot.append(piece);
    return snapshot;
  }

  get text(): string {
    return this.pieces.join('');
  }

  toJSON(): object {
    return { path: this.path, digest: this.hash.copy().update('"').digest('hex'), fault: this.fault };
  }

  private append(piece: string): void {
    this.pieces.push(piece);
    this.hash.update(JSON.stringify(piece).slice(1, -1));
  }
}

interface FileRequest {
  readonly maxBytes?: number;
  /** A change to the file causes a reload, unless this flag is false. */
  readonly watch?: boolean;
  /** A copy of the file is kept with the last good configuration. Never ask that for a private key. */
  readonly keepCopy?: boolean;
}

/** What a plan depends on beside the configuration and the command line. Asking twice gives the same answer. */
export interface Facts {
  addresses(interfaceName?: string): readonly string[];
  file(path: string, request?: FileRequest): FileSnapshot;
  /** The names in a directory, sorted. There are none if it cannot be read. */
  list(directory: string, request?: FileRequest): string[];
  /** A digest of the API server's URL and certificate authority, which tells one cluster from another. */
  apiServer(access: ApiAccess): string;
}
