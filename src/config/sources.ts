import { existsSync, readdirSync } from 'node:fs';
import { MISSING_FILE, readText, UnreadableFile } from '../base/files.js';
import { MIB } from '../base/units.js';

/** A ConfigMap cannot hold a larger file. */
const MAX_CONFIG_BYTES = MIB;

/** Everything outside the process that a configuration is read from. */
export interface Sources {
  /** Throws UnreadableFile. */
  read(path: string): string;
  /** The names in a directory, sorted; none if it cannot be read. */
  list(directory: string): string[];
  exists(path: string): boolean;
  variable(name: string): string | undefined;
}

export const realSources: Sources = {
  read: (path) => readText(path, MAX_CONFIG_BYTES),
  list(directory) {
    try {
      return readdirSync(directory).sort();
    } catch {
      return [];
    }
  },
  exists: existsSync,
  variable: (name) => process.env[name],
};

/** An item is one file or directory that was read. Together the items let the same configuration be read again. */
export type SourceItem = ['file', string, string] | ['directory', string, string[]];

function findFile(items: readonly SourceItem[], path: string): string | undefined {
  for (const item of items) if (item[0] === 'file' && item[1] === path) return item[2];
  return undefined;
}

/** Reads the recorded files in place of today's, and today's where none was recorded. */
export function withCopies(items: readonly SourceItem[], today: Sources): Sources {
  const copies = replayedSources(items, today);
  const sourceOf = (path: string): Sources => (items.some((item) => item[1] === path) ? copies : today);
  return { ...copies, read: (path) => sourceOf(path).read(path), list: (path) => sourceOf(path).list(path) };
}

/** Reads recorded files again. Variables are today's: they may hold a new Service address, or a secret. */
export function replayedSources(items: readonly SourceItem[], today: Sources): Sources {
  return {
    ...today,
    read(path) {
      const text = findFile(items, path);
      if (text === undefined) throw new UnreadableFile(path, MISSING_FILE);
      return text;
    },
    exists: (path) => items.some((item) => item[1] === path) || today.exists(path),
    list: (directory) =>
      items.flatMap((item) => (item[0] === 'directory' && item[1] === directory ? [item[2]] : []))[0] ?? [],
  };
}
