import { delimiter } from 'node:path';
import { localAddresses } from '../base/address.js';
import { dataDigest } from '../base/digest.js';
import { readPieces, readText, UnreadableFile } from '../base/files.js';
import { memoize } from '../base/memoize.js';
import { type Facts, FileSnapshot } from '../config/facts.js';
import { MAX_HOSTS_BYTES } from '../config/hosts-file.js';
import type { ApiAccess, Config } from '../config/model.js';
import { findFile, MAX_CONFIG_BYTES, realSources, replayedSources, type SourceItem } from '../config/sources.js';
import { apiAccessesOf } from '../plan/records.js';
import type { Settings } from '../plan/settings.js';

interface FactOptions {
  /** The watcher is told of each file whose changes matter, before the file is read. */
  readonly watch?: (path: string) => void;
  /** The keeper is given each file that is to be kept with the last good configuration. */
  readonly keep?: (item: SourceItem) => void;
  /** These kept copies are read in place of the files on disk. */
  readonly copies?: readonly SourceItem[];
}

function snapshotOfFault(error: unknown): FileSnapshot {
  if (!(error instanceof UnreadableFile)) throw error;
  return new FileSnapshot(error.path, '', error.reason);
}

function snapshotOf(path: string, maxBytes: number, { copies = [] }: FactOptions): FileSnapshot {
  try {
    return new FileSnapshot(path, findFile(copies, path) ?? readText(path, maxBytes));
  } catch (error) {
    return snapshotOfFault(error);
  }
}

/** Hosts files may be large, so they are read ahead, a piece at a time. */
async function readHostsFiles({ zones }: Config, { watch }: FactOptions): Promise<Map<string, FileSnapshot>> {
  const files = new Map<string, FileSnapshot>();
  for (const { hosts } of zones) {
    if (hosts?.file === undefined) continue;
    const { file, reload } = hosts;
    if (reload) watch?.(file);
    if (files.has(file)) continue;
    files.set(file, await FileSnapshot.ofPieces(file, readPieces(file, MAX_HOSTS_BYTES)).catch(snapshotOfFault));
  }
  return files;
}

/** An API server that cannot be identified is left out. Opening its source then fails, and gives the reason. */
async function identifyApiServers(
  accesses: readonly ApiAccess[],
  { watch }: FactOptions,
): Promise<Map<string, string>> {
  const identities = new Map<string, string>();
  for (const [key, access] of new Map(accesses.map((access) => [dataDigest(access), access]))) {
    for (const path of access.kubeconfig?.split(delimiter) ?? []) watch?.(path);
    const { identifyApiServer } = await import('../kube/identity.js');
    await identifyApiServer(access).then(
      (identity) => identities.set(key, identity),
      () => undefined,
    );
  }
  return identities;
}

/** The facts of this machine. Each is read when it is first asked for, and then stays as it was. */
export async function readFacts(config: Config, settings: Settings, options: FactOptions = {}): Promise<Facts> {
  const apiServers = await identifyApiServers(apiAccessesOf(config, settings), options);
  const files = await readHostsFiles(config, options);
  /** Any caller may ask for a copy, whoever read the file first. This set keeps a file from being copied twice. */
  const offered = new Set<string>();
  const listings = new Map<string, string[]>();
  return {
    addresses: memoize<string | undefined, string[]>(localAddresses),
    apiServer: (access) => apiServers.get(dataDigest(access)) ?? 'unknown',
    list(directory, { keepCopy = false } = {}) {
      options.watch?.(directory);
      const copies = keepCopy ? options.copies : undefined;
      const names =
        listings.get(directory) ?? (copies ? replayedSources(copies, realSources) : realSources).list(directory);
      if (keepCopy && !listings.has(directory)) options.keep?.(['directory', directory, names]);
      listings.set(directory, names);
      return names;
    },
    file(path, { maxBytes = MAX_CONFIG_BYTES, watch = true, keepCopy = false } = {}) {
      if (watch) options.watch?.(path);
      const snapshot = files.get(path) ?? snapshotOf(path, maxBytes, options);
      files.set(path, snapshot);
      if (!keepCopy || offered.has(path)) return snapshot;
      offered.add(path);
      // One file may hold both a certificate and its key, and a key must never be copied.
      if (snapshot.fault === undefined && !snapshot.text.includes('PRIVATE KEY'))
        options.keep?.(['file', path, snapshot.text]);
      return snapshot;
    },
  };
}
