import { statSync } from 'node:fs';
import { type Clock, Timer } from './clock.js';
import { codeOf } from './errors.js';

const POLL_MS = 500;
/** A file must look the same for this long, so that one being written in place is not read half done. */
const SETTLE_MS = 100;

function signature(path: string): string {
  try {
    const stat = statSync(path, { throwIfNoEntry: false });
    if (stat && !stat.isFile() && !stat.isDirectory()) return 'stream';
    return stat ? `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}` : 'absent';
  } catch (error) {
    return codeOf(error) ?? 'unreadable';
  }
}

/**
 * Reports changes to files and directories. It polls through symbolic links, because inotify loses a file when a
 * ConfigMap volume swaps `..data`, and cannot watch one that does not exist yet.
 */
export class FileWatch {
  private readonly seen = new Map<string, string>();
  private readonly polling = new Timer(this.clock);
  private closed = false;
  private readonly settling = new Timer(this.clock);

  constructor(
    private readonly clock: Clock,
    private readonly onChange: () => void,
  ) {}

  /** Call this before reading the file, so that no change falls between the two. */
  add(path: string): void {
    if (this.closed) return;
    this.polling.repeat(POLL_MS, () => this.poll());
    if (!this.seen.has(path)) this.seen.set(path, signature(path));
  }

  clear(): void {
    this.seen.clear();
  }

  close(): void {
    this.closed = true;
    this.polling.clear();
    this.settling.clear();
  }

  private poll(): void {
    if (!this.settling.isSet && this.refresh()) this.settle();
  }

  private settle(): void {
    this.settling.set(SETTLE_MS, () => {
      if (this.refresh()) this.settle();
      else this.onChange();
    });
  }

  private refresh(): boolean {
    let changed = false;
    for (const [path, before] of this.seen) {
      const current = signature(path);
      if (current !== before) {
        this.seen.set(path, current);
        changed = true;
      }
    }
    return changed;
  }
}
