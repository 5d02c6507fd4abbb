import { load, type SavedFormat, save } from '../base/saved-file.js';
import type { SourceItem } from '../config/sources.js';

// The files themselves are kept, not the model made from them: any later release can read what this one could.

const FORMAT: SavedFormat = { kind: 'configuration', version: 1 };

export function saveLastGood(path: string, items: readonly SourceItem[], wallNow: number): Promise<void> {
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
